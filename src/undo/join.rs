//! Joins the changes of calls, so that each path has one change from the first call's start to the last one's end.
//!
//! Two changes join only if the second starts where the first ended. Otherwise the user came in
//! between, and undo must merge around that edit:
//!
//! ```text
//! call 1    call 2    the user    call 3      joined
//! A → B     B → C     C → D       D → E       A → C, D → E
//! ```

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::entry::{self, Change, Class, Role};
use super::git::{self, refs};
use super::store::BlobStore;
use crate::problem::Problem;

#[derive(Default)]
struct Joined {
    changes: Vec<Change>,
    /// Where each path's newest change is. An anchor shares its path with its git folder.
    newest: HashMap<(PathBuf, bool), usize>,
}

/// `changes` are in the order in which they were made.
pub fn by_path(blobs: &BlobStore, mut changes: Vec<Change>) -> Result<Vec<Change>, Problem> {
    git::choose_view_of_reftables(&mut changes);
    drop_repeated_anchors(&mut changes);
    let mut joined = Joined::default();
    let breaks = breaks(&changes);
    for (at, change) in changes.into_iter().enumerate() {
        let git_dir = breaks.contains(&at).then(|| change.path.clone());
        if change.role == Role::Repository && change.before.is_none() {
            joined.unpack_deleted_refs(blobs, &change.path)?;
        }
        joined.add(change);
        git_dir.into_iter().for_each(|git_dir| joined.end_at_anchor(&git_dir));
    }
    let mut changes = joined.changes;
    // A repository that the turn made and deleted leaves nothing to undo. Only the deletion lists its
    // objects, and they would otherwise come back.
    let came_and_went = |it: &&Change| it.role == Role::Repository && it.either().is_none();
    let passing: Vec<PathBuf> =
        changes.iter().filter(came_and_went).map(|it| it.path.clone()).collect();
    changes.retain(|change| {
        (change.differs() || change.role == Role::Anchor)
            && !passing.iter().any(|git_dir| change.path.starts_with(git_dir))
    });
    Ok(changes)
}

/// A call lists a worktree's anchor for the worktree, and again for its repository.
fn drop_repeated_anchors(changes: &mut Vec<Change>) {
    let mut last = HashMap::new();
    changes.retain(|change| {
        let sides = (change.before, change.after);
        change.role != Role::Anchor || last.insert(change.path.clone(), sides) != Some(sides)
    });
}

/// The places of the anchors after which somebody else moved `HEAD`, before a later call.
fn breaks(changes: &[Change]) -> HashSet<usize> {
    let mut last: HashMap<&Path, usize> = HashMap::new();
    let anchors = changes.iter().enumerate().filter(|(_, change)| change.role == Role::Anchor);
    let broken = anchors.filter_map(|(at, anchor)| {
        let earlier = last.insert(&anchor.path, at)?;
        (changes[earlier].after != anchor.before).then_some(earlier)
    });
    broken.collect()
}

impl Joined {
    /// Joins nothing later in this repository to what has come so far, and puts its anchor between the two.
    fn end_at_anchor(&mut self, git_dir: &Path) {
        let anchor = self.newest(git_dir, true).cloned();
        self.changes.extend(anchor);
        self.newest.retain(|(path, _), _| !path.starts_with(git::reader::common_dir(git_dir)));
    }

    fn newest(&mut self, path: &Path, is_anchor: bool) -> Option<&mut Change> {
        self.changes.get_mut(*self.newest.get(&(path.to_owned(), is_anchor))?)
    }

    fn add(&mut self, change: Change) {
        let is_anchor = change.role == Role::Anchor;
        let goes_on = |earlier: &&mut Change| {
            earlier.role != Role::Arrival
                && change.role != Role::Arrival
                && entry::same(earlier.after.as_ref(), change.before.as_ref())
        };
        if let Some(earlier) = self.newest(&change.path, is_anchor).filter(goes_on) {
            earlier.after = change.after;
            // A deleted repository's ref is a plain file, while the ref that takes its place may be packed.
            if matches!(change.role, Role::Ref(_)) {
                earlier.role = change.role;
            }
        } else {
            self.newest.insert((change.path.clone(), is_anchor), self.changes.len());
            self.changes.push(change);
        }
    }

    /// For a repository that is made where the turn has deleted one. A deletion lists `packed-refs` as a
    /// file, and all else lists each ref by itself. So the old refs are listed that way too, or undo
    /// would take the new refs out and never put the old ones back.
    fn unpack_deleted_refs(&mut self, blobs: &BlobStore, git_dir: &Path) -> Result<(), Problem> {
        let deleted =
            self.newest(&git_dir.join("packed-refs"), false).filter(|it| it.after.is_none());
        let Some(deleted) = deleted else { return Ok(()) };
        let Some(packed) = deleted.before.map(|entry| blobs.read(&entry)).transpose()?.flatten()
        else {
            return Ok(());
        };
        deleted.before = None;
        for (name, value) in refs::unpack(&packed) {
            let path = git_dir.join(name);
            // A loose ref beats the packed one.
            if self.newest(&path, false).is_none_or(|it| it.after.is_some()) {
                let before = Some(blobs.put_bytes(&value, Class::Git, refs::REF_MODE)?);
                self.add(Change { path, before, after: None, role: Role::Ref(git_dir.to_owned()) });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change is `PATH BEFORE>AFTER`, where a side is a content or empty for no file. In a
    /// content, `:` is a space and `,` a line's end. A last word gives a role other than `Plain`.
    fn change(blobs: &BlobStore, line: &str) -> Change {
        let mut words = line.split(' ');
        let path = words.next().unwrap().into();
        let (before, after) = words.next().unwrap().split_once('>').unwrap();
        let entry = |text: &str| {
            let bytes = format!("{}\n", text.replace(':', " ").replace(',', "\n"));
            (!text.is_empty())
                .then(|| blobs.put_bytes(bytes.as_bytes(), Class::Git, refs::REF_MODE).unwrap())
        };
        let role = match words.next() {
            None => Role::Plain,
            Some("anchor") => Role::Anchor,
            Some("arrival") => Role::Arrival,
            Some("repository") => Role::Repository,
            Some("ref") => Role::Ref(".git".into()),
            Some("table") => Role::Table(".git".into()),
            Some("control") => Role::Control(".git".into()),
            Some(other) => panic!("no role is called {other}"),
        };
        Change { path, before: entry(before), after: entry(after), role }
    }

    #[track_caller]
    fn check(made: &[&str], joined: &[&str]) {
        let data = tempfile::tempdir().unwrap();
        let blobs = BlobStore::open(data.path(), Default::default(), Default::default()).unwrap();
        let changes =
            |lines: &[&str]| Vec::from_iter(lines.iter().map(|line| change(&blobs, line)));
        assert_eq!(by_path(&blobs, changes(made)).unwrap(), changes(joined));
    }

    #[test]
    fn a_paths_changes_become_one() {
        check(&["a 1>2", "b >1", "a 2>3", "b 1>2"], &["a 1>3", "b >2"]);
        check(&["a 1>", "a >2"], &["a 1>2"]);
        check(&["a 1>2", "a 2>1", "b >1", "b 1>"], &[]);
    }

    #[test]
    fn the_users_edit_between_two_calls_keeps_them_apart() {
        check(&["a 1>2", "a U>3", "a 3>4"], &["a 1>2", "a U>4"]);
        check(&["a >1", "a >2"], &["a >1", "a >2"]);
    }

    #[test]
    fn a_file_of_which_undo_has_no_other_copy_is_never_joined_away() {
        check(&["a >1 arrival", "a 1>"], &["a >1 arrival", "a 1>"]);
    }

    #[test]
    fn a_repository_that_came_and_went_leaves_nothing() {
        check(
            &[".git >d repository", "a 1>2", ".git d> repository", ".git/objects/x 1>"],
            &["a 1>2"],
        );
    }

    #[test]
    fn an_anchor_is_kept_once_even_if_head_has_not_moved() {
        check(&[".git 1>1 anchor"], &[".git 1>1 anchor"]);
        check(&[".git 1>2 anchor", ".git 1>2 anchor", ".git 2>3 anchor"], &[".git 1>3 anchor"]);
    }

    #[test]
    fn nothing_in_a_repository_is_joined_across_the_users_move_of_head() {
        check(
            &[
                ".git/refs/x 1>2 ref",
                "a 1>2",
                ".git 1>2 anchor",
                ".git/refs/x 2>3 ref",
                "a 2>3",
                ".git U>3 anchor",
            ],
            &[
                ".git/refs/x 1>2 ref",
                "a 1>3",
                ".git 1>2 anchor",
                ".git 1>2 anchor",
                ".git/refs/x 2>3 ref",
                ".git U>3 anchor",
            ],
        );
    }

    #[test]
    fn the_packed_refs_of_a_replaced_repository_are_listed_one_by_one() {
        check(
            &[
                ".git d> repository",
                ".git/packed-refs 1:refs/a,2:refs/b>",
                ".git/refs/b loose>",
                ".git >d repository",
                ".git/refs/a >3 ref",
            ],
            &[".git/refs/b loose>", ".git/refs/a 1>3 ref"],
        );
    }

    #[test]
    fn a_reftable_counts_by_its_refs_unless_it_came_or_went_whole() {
        let moved = ".git/reftable/refs/a 1>2 ref";
        check(&[".git/reftable/tables.list 1>2 table", moved], &[moved]);
        check(
            &[".git/reftable/tables.list >2 table", moved],
            &[".git/reftable/tables.list >2 control"],
        );
    }
}
