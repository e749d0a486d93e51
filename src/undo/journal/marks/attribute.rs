//! Which of a scan's changes are the commands', and which the user's.
//!
//! A change is the turn's if a command touched that path, or renamed a folder above it. What the
//! user makes or renames, and a command then deletes, comes back as the user had it. A file that
//! both wrote is split at the user's save:
//!
//! ```text
//! snapshot   a command   the user   a command      the turn's changes
//! A          A → B       B → C      C → D          A → B, C → D
//! ```

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Found, Mark, Marks, Version};
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files::Handle;
use crate::problem::Problem;
use crate::undo::entry::{self, Change, Class, Entry, Kind, Role};
use crate::undo::journal::preimages::PreImages;
use crate::undo::snapshot::compare::{self, Displaced, Snapshot};
use crate::undo::store::{BlobStore, content_hash};

impl Marks {
    /// Parts the changes into the commands' and the rest.
    pub fn attribute(
        &self,
        mut changes: Vec<Change>,
        before: Snapshot,
        after: Snapshot,
        preimages: &PreImages,
    ) -> Result<(Vec<Change>, Vec<Change>), Problem> {
        let renamed = self.renamed_by_user(&changes, before)?;
        // What the user saved and a command then took away differs in neither snapshot.
        let listed: HashSet<&PathBuf> = changes.iter().map(|change| &change.path).collect();
        let mut unseen = Vec::new();
        for (path, mark) in &self.paths {
            let is_users = matches!(mark.found, Some(Found::Copy(..)))
                || !mark.saves.is_empty()
                || renamed.contains_key(path);
            if is_users && !listed.contains(path) && !is_in_gap(path, before)? {
                let before = before.get(path)?;
                let after = after.get(path)?;
                unseen.push(Change { path: path.clone(), before, after, role: Role::Plain });
            }
        }
        changes.extend(unseen);
        let inode = |entry: Option<Entry>| entry.map(|entry| entry.stamp.inode);
        let mut moved = HashSet::new();
        for path in &self.moves {
            moved.extend(
                (inode(before.get(path)?) != inode(after.get(path)?)).then_some(path.as_path()),
            );
        }
        let origins =
            if moved.is_empty() { Displaced::new() } else { compare::displaced(before, after)? };
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for seen in changes {
            let mut change = seen.clone();
            let path = &seen.path;
            let is_written = seen
                .after
                .is_some_and(|new| self.written.contains(&new.stamp.inode) && !new.is_dir());
            let is_claimed = |claim: &PathBuf| {
                path.starts_with(claim) || (claim.starts_with(path) && seen.before.is_none())
            };
            if let Some(mark) =
                self.paths.get(path).filter(|_| !self.claimed.iter().any(is_claimed))
            {
                change.before = renamed.get(path).copied().or(change.before);
                self.narrow(&mut change, mark, before, preimages)?;
                let earlier = split_at_saves(&mut change, mark, before.blobs)?;
                theirs.extend((!earlier.is_empty()).then(|| seen.clone()));
                ours.extend(earlier.into_iter().filter(Change::differs));
            } else if self.claimed.iter().any(is_claimed) {
                if let Some(mark) = self.paths.get(path).filter(|mark| !mark.is_new) {
                    change.before = found(mark, &seen, before)?;
                }
            } else if path.ancestors().any(|folder| moved.contains(folder)) {
                if !is_written {
                    change.after = as_moved(&seen, &origins, before, after)?;
                }
            } else if !(is_written && inode(seen.before) == inode(seen.after)) {
                theirs.push(seen);
                continue;
            }
            if !entry::same(change.after.as_ref(), seen.after.as_ref()) {
                theirs.push(seen);
            }
            ours.extend(change.differs().then_some(change));
        }
        Ok((ours, theirs))
    }

    /// The files that a command found under a name which the user had given them, as the snapshot has them.
    fn renamed_by_user(
        &self,
        changes: &[Change],
        before: Snapshot,
    ) -> Result<HashMap<&PathBuf, Entry>, Problem> {
        let untouched = changes.iter().filter(|change| !self.paths.contains_key(&change.path));
        let olds: HashMap<_, Entry> = untouched
            .filter_map(|change| change.before)
            .map(|old| (old.stamp.of_content(), old))
            .collect();
        let mut renamed = HashMap::new();
        for (path, mark) in &self.paths {
            if let Some(Found::Known(stamp)) = mark.found
                && let Some(old) = olds.get(&stamp.of_content())
                && before.get(path)?.is_none_or(|there| there.stamp.inode != stamp.inode)
                && !is_in_gap(path, before)?
            {
                renamed.insert(path, *old);
            }
        }
        Ok(renamed)
    }

    /// Takes out what the user did to the file before the first touch, and after the last.
    fn narrow(
        &self,
        change: &mut Change,
        mark: &Mark,
        before: Snapshot,
        preimages: &PreImages,
    ) -> Result<(), Problem> {
        change.before = found(mark, change, before)?;
        let Some(left) = &mark.left else { return Ok(()) };
        let is_as_left = left.as_ref().zip(change.after).is_some_and(|(left, now)| {
            (content_hash(&left.bytes), left.mode) == (now.hash, now.mode)
        });
        let has_other_name = || {
            Handle::open(&preimages.host, &change.path)
                .is_ok_and(|now| now.metadata.is_file() && now.metadata.nlink() > 1)
        };
        if is_as_left || !is_plain(change) || has_other_name() || self.is_below_move(&change.path) {
            return Ok(());
        }
        change.after = match left {
            Some(left) => stored(left, change, before.blobs)?.or(change.after),
            None => None,
        };
        Ok(())
    }
}

fn is_plain(change: &Change) -> bool {
    let mut sides = [change.before, change.after].into_iter().flatten();
    sides.all(|entry| entry.kind == Kind::File && !entry.belongs_to_git())
}

/// An entry for a version of the change's file; `None` if it holds a stored secret.
fn stored(version: &Version, change: &Change, blobs: &BlobStore) -> Result<Option<Entry>, Problem> {
    let like = Entry { mode: version.mode, ..template(change) };
    Ok(blobs.put_file(&version.bytes[..], u64::MAX)?.map(|content| like.holding(content)))
}

/// What a version of the change's file is like, but for its content.
fn template(change: &Change) -> Entry {
    let made_up = Entry::new(Kind::File, Class::Work, 0, [0; 32], Stamp::default());
    change.before.or(change.after).unwrap_or(made_up)
}

/// Leaves in `change` what the command did after the user's last save, and gives what it did before each.
fn split_at_saves(
    change: &mut Change,
    mark: &Mark,
    blobs: &BlobStore,
) -> Result<Vec<Change>, Problem> {
    let mut earlier = Vec::new();
    let is_plain = is_plain(change);
    for save in mark.saves.iter().filter(|_| is_plain) {
        let over = save.over.as_ref().map(|over| stored(over, change, blobs)).transpose()?;
        if let (Some(saved), false) = (stored(&save.saved, change, blobs)?, over == Some(None)) {
            earlier.push(Change { after: over.flatten(), ..change.clone() });
            change.before = Some(saved);
        }
    }
    Ok(earlier)
}

/// Whether the snapshot cannot say what was at this path.
fn is_in_gap(path: &Path, snapshot: Snapshot) -> Result<bool, Problem> {
    for folder in path.ancestors().skip(1) {
        if let Some(nearest) = snapshot.get(folder)? {
            return Ok(!nearest.is_held());
        }
    }
    Ok(true)
}

fn found(mark: &Mark, change: &Change, before: Snapshot) -> Result<Option<Entry>, Problem> {
    Ok(match (&mark.found, change.before) {
        (Some(Found::Nothing), Some(old)) if !old.is_dir() => None,
        (Some(Found::Copy(place, mode, attributes)), old) => {
            let blobs = before.blobs;
            let copy = File::open(place).or_warn().map(|copy| blobs.take_in(copy)).transpose()?;
            let Some(content) = copy.flatten() else { return Ok(old) };
            let attributes = blobs.put_attributes(attributes.clone())?;
            Some(Entry { mode: *mode, attributes, ..template(change) }.holding(content))
        }
        (_, old) => old,
    })
}

/// What the rename of a folder above it put at the change's path, whatever the user has made of it since.
fn as_moved(
    change: &Change,
    origins: &Displaced,
    before: Snapshot,
    after: Snapshot,
) -> Result<Option<Entry>, Problem> {
    let Some(new) = change.after else { return Ok(None) };
    if origins.get(&new.stamp.inode).is_some_and(|(old, _)| entry::same(Some(old), Some(&new))) {
        return Ok(Some(new));
    }
    for folder in change.path.ancestors().skip(1) {
        let origin = after
            .get(folder)?
            .and_then(|entry| origins.get(&entry.stamp.inode))
            .filter(|(old, _)| old.is_dir());
        if let (Some((_, origin)), Ok(rest)) = (origin, change.path.strip_prefix(folder)) {
            return before.get(&origin.join(rest));
        }
    }
    Ok(Some(new))
}
