//! Stops a program from staging or committing a mask as commands see it: empty, or less its secret values.
//!
//! Git passes over masks because of settings that it finds through its variables. A program that is built
//! on libgit2 or JGit never reads those, and git loses them under `env -i`. All of them write a new index
//! under a lock's name first, so it can be checked before it counts and before any ref moves.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::{BLOCKED, Mediator};
use crate::fs::event::Answer;
use crate::fs::files;
use crate::git::index as git_index;
use crate::workspace::worktree;

const MAX_INDEX: u64 = 1 << 30;

impl Mediator {
    /// `lock` is an index that is about to be installed, or the lock of a ref that is about to move.
    pub fn check_staged(&mut self, lock: &Path) -> Answer {
        // The repository may be newer than the plan.
        let around =
            lock.ancestors().find(|folder| folder.ends_with(".git")).and_then(Path::parent);
        let mut emptied = BTreeSet::new();
        for top in self.plan.repositories.iter().map(PathBuf::as_path).chain(around) {
            let Some(git_dir) = worktree::git_dir(top) else { continue };
            let staged = match git_index::is_lock(lock) {
                true if lock.parent() == Some(&git_dir) => lock.to_owned(),
                // `git commit --all` moves the ref first, and installs its index afterwards.
                false if lock.starts_with(worktree::common_dir(&git_dir)) => {
                    git_dir.join("index.lock")
                }
                _ => continue,
            };
            let new = self.masks_in(&staged, top);
            if !new.is_empty() {
                // A placeholder may have been committed empty long ago.
                let changed = &new - &self.masks_in(&git_dir.join("index"), top);
                emptied.extend(changed.into_iter().map(|(path, _)| path));
            }
        }
        let answer = if emptied.is_empty() { Answer::NotMediated } else { BLOCKED };
        self.kept_from_commit.extend(emptied);
        answer
    }

    /// The masks that this index stages as commands see them, each with its object's id.
    fn masks_in(&self, index: &Path, top: &Path) -> BTreeSet<(PathBuf, Vec<u8>)> {
        let index = files::read_up_to(index, MAX_INDEX).unwrap_or_default();
        let entries = git_index::entries(&index).into_iter().flatten();
        let has_redacted = self.plan.within(top).any(|(_, region)| region.is_redacted_mask());
        let mask_of = |entry: git_index::IndexEntry| {
            let is_empty = entry.is_empty_file();
            let path = top.join(OsString::from_vec(entry.path));
            let region = self.plan.at(&path).1;
            let is_mask = region.is_redacted_mask() || (is_empty && region.access.is_hidden());
            (is_mask && path.metadata().is_ok_and(|real| real.len() > 0))
                .then(|| (path, entry.id.to_vec()))
        };
        entries.filter(|entry| has_redacted || entry.is_empty_file()).filter_map(mask_of).collect()
    }
}
