//! The parts of a restore that keep a repository's refs consistent with each other. `HEAD` is left
//! if its branch cannot come back, and a migration of refs is taken back whole or not at all.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Planner;
use super::repository::WORKED_IN;
use crate::fs::folders;
use crate::problem::Problem;
use crate::undo::entry::{Change, Role};
use crate::undo::git::reader::common_dir;
use crate::undo::git::refs::{REFTABLE, Refs, STASH_LOG, TABLE_LIST, git_dir_of_table_list};

impl Planner<'_> {
    /// The path of the branch that `HEAD` will name.
    pub(super) fn planned_branch(&self, git_dir: &Path) -> Result<Option<PathBuf>, Problem> {
        let planned = |path: &Path| match self.slots.get(path) {
            Some(slot) => slot.after.map_or(Ok(None), |entry| self.disk.blobs.read_if_held(&entry)),
            None => self.disk.read(path),
        };
        let in_reftable = planned(&git_dir.join(REFTABLE).join("HEAD"))?;
        let head = in_reftable.as_deref().map(|head| head.trim_ascii().strip_prefix(b"ref: "));
        Ok(match head {
            Some(name) => {
                name.map(|it| common_dir(git_dir).join(REFTABLE).join(OsStr::from_bytes(it)))
            }
            None => Refs::default().branch(git_dir, &planned)?,
        })
    }

    /// Git cannot have both `a` and `a/b`.
    pub(super) fn verify_ref_names(&mut self) -> Result<(), Problem> {
        let mut coming: BTreeMap<&Path, HashSet<&Path>> = BTreeMap::new();
        for slot in self.slots.values().filter(|it| it.before.is_none() && it.after.is_some()) {
            if let Role::Ref(git_dir) = &slot.role {
                coming.entry(git_dir).or_default().insert(&slot.path);
            }
        }
        let mut clashing: Vec<PathBuf> = Vec::new();
        for (git_dir, coming) in coming {
            let staying = self.staying_refs(git_dir)?;
            let folders: HashSet<&Path> =
                staying.iter().flat_map(|it| it.ancestors().skip(1)).collect();
            let clashes = |path: &&Path| {
                folders.contains(path) || path.ancestors().skip(1).any(|it| staying.contains(it))
            };
            clashing.extend(coming.into_iter().filter(clashes).map(Path::to_owned));
        }
        for path in clashing {
            self.leave(&path, "a ref that you have made since is in its way");
            self.cancel(&path);
        }
        Ok(())
    }

    /// The paths of a repository's refs that no step removes.
    fn staying_refs(&self, git_dir: &Path) -> Result<HashSet<PathBuf>, Problem> {
        let store = self.disk.ref_store(git_dir)?;
        let stored = store.names().into_iter().map(|name| store.path_of(git_dir, name));
        let stored = stored.filter(|path| self.will_be_file(path));
        Ok(stored.chain(self.staying_files(&git_dir.join("refs"))).collect())
    }

    /// Whether a file will be at this path, if one is there now or a step makes one.
    fn will_be_file(&self, path: &Path) -> bool {
        self.slots.get(path).is_none_or(|slot| slot.after.is_some_and(|it| !it.is_dir()))
    }

    /// The files that a folder holds and that no step removes.
    pub(super) fn staying_files(&self, folder: &Path) -> Vec<PathBuf> {
        let inside = folders::walk(folder).flatten().map(|entry| entry.path());
        inside.filter(|path| !path.is_dir() && self.will_be_file(path)).collect()
    }

    /// `HEAD` stays where it is, with its branch and the index, if what it named cannot come back.
    pub(super) fn keep_heads_on_branches(&mut self, changes: &[Change]) -> Result<(), Problem> {
        let anchors = changes.iter().filter(|change| change.role == Role::Anchor);
        for git_dir in anchors.map(|anchor| &anchor.path).collect::<BTreeSet<_>>() {
            let is_left = |path: &Path| self.left.iter().any(|left| left.path == path);
            let head = self.disk.ref_store(git_dir)?.path_of(git_dir, "HEAD".as_ref());
            let lacks_branch = self.planned_branch(git_dir)?.is_some_and(|branch| {
                is_left(&branch) && self.slots.get(&branch).is_some_and(|it| it.after.is_none())
            });
            if (lacks_branch || is_left(&head)) && !self.moved.contains(git_dir) {
                if self.slots.get(&head).is_some_and(Change::differs) {
                    self.leave(&head, "the branch that it named cannot come back");
                }
                let parts =
                    self.disk.branch(git_dir)?.into_iter().chain([head, git_dir.join("index")]);
                parts.for_each(|path| self.cancel(&path));
            }
        }
        Ok(())
    }

    /// Where a reftable is restored as files, as after `git refs migrate`, all of git's state is taken
    /// back or none. Half of it would hide refs.
    pub(super) fn keep_migrations_whole(&mut self, changes: &[Change]) -> Result<(), Problem> {
        let git_dirs: BTreeSet<&Path> =
            changes.iter().filter_map(|it| git_dir_of_table_list(&it.path)).collect();
        for git_dir in git_dirs {
            let is_replaced =
                changes.iter().any(|it| it.role == Role::Repository && it.path == git_dir);
            if !is_replaced && self.would_hide_refs(git_dir)? {
                self.slots.retain(|path, _| !path.starts_with(git_dir));
                self.left.retain(|left| !left.path.starts_with(git_dir));
                self.leave(git_dir, WORKED_IN);
            }
        }
        Ok(())
    }

    fn would_hide_refs(&self, git_dir: &Path) -> Result<bool, Problem> {
        let Some(list) = self.slots.get(&git_dir.join(TABLE_LIST)) else { return Ok(false) };
        let parts = ["HEAD", "config", "refs", REFTABLE].map(|name| git_dir.join(name));
        let mut stopped = self.refused.iter().chain(self.left.iter().map(|left| &left.path));
        let is_stopped = stopped.any(|path| parts.iter().any(|part| path.starts_with(part)));
        let folder = git_dir.join("refs");
        let stub = git_dir.join("refs/heads");
        let planned = self.slots.keys().filter(|path| self.will_be_file(path)).cloned();
        let mut refs = self.staying_refs(git_dir)?.into_iter().chain(planned);
        let has_loose_refs = refs.any(|path| path.starts_with(&folder) && path != stub);
        // A worktree's `HEAD` is in the format of its time.
        let has_worktrees = !self.staying_files(&git_dir.join("worktrees")).is_empty();
        Ok(is_stopped
            || (list.after.is_some() && has_loose_refs)
            || (list.before.is_some() != list.after.is_some() && has_worktrees))
    }

    /// The stash is a ref and a log, and a reftable is a list and its tables. Half of either is damage.
    pub(super) fn keep_parts_together(&mut self) {
        let left = self.left.iter().map(|left| left.path.clone());
        for path in left.chain(self.refused.clone()).collect::<Vec<_>>() {
            let above = |count| path.ancestors().nth(count).unwrap_or(&path);
            if path.ends_with(STASH_LOG) {
                let stash = above(3).join("refs/stash");
                if self.slots.get(&stash).is_some_and(Change::differs) {
                    self.leave(&stash, "you have changed the stash since");
                }
                self.cancel(&stash);
            } else if path.ends_with("refs/stash") {
                self.cancel(&above(2).join(STASH_LOG));
            } else if path.ends_with(TABLE_LIST) {
                let tables = self.slots.iter_mut().filter(|(it, _)| it.starts_with(above(1)));
                tables.for_each(|(_, slot)| slot.after = slot.before);
            }
        }
    }
}
