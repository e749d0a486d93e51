//! Turns the differences between two snapshots into changes: git's by their meaning, and arrivals marked as such.

use std::os::unix::fs::MetadataExt;

use super::compare::{Displaced, Snapshot, displaced};
use crate::fs::files;
use crate::problem::Problem;
use crate::undo::entry::{Change, Entry, Kind, Role};
use crate::undo::git;

/// Gives the changes their roles. `since` is when `before` was taken.
pub fn assign(
    changes: Vec<Change>,
    before: Snapshot,
    after: Snapshot,
    since: i64,
) -> Result<Vec<Change>, Problem> {
    let (of_git, mut plain): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|change| change.either().is_some_and(Entry::belongs_to_git));
    if before.entry.is_some_and(|root| root.totals.gaps > 0) {
        mark_arrivals(&mut plain, &displaced(before, after)?, since);
    }
    plain.extend(git::interpret(of_git, before, after)?);
    Ok(plain)
}

/// Finds the files that are new to the snapshot, yet older than it, and were not renamed within it.
fn mark_arrivals(changes: &mut [Change], known: &Displaced, since: i64) {
    for change in changes {
        let Some(new) = change
            .after
            .filter(|new| new.kind != Kind::Folder && !known.contains_key(&new.stamp.inode))
        else {
            continue;
        };
        let Ok(found) = change.path.symlink_metadata() else { continue };
        // Where the file system keeps no time of birth, an old mtime must do.
        let born = Some(files::identity_of(&found).born.cast_signed())
            .filter(|born| *born != 0)
            .unwrap_or(new.stamp.modified);
        if born < since && found.nlink() == 1 && new.is_held() {
            change.role = Role::Arrival;
        }
    }
}
