//! The parts of a restore that heed the user's work in a git repository, and keep it whole.
//!
//! Loose, packed and reftable refs, split indexes, SHA-1 and SHA-256 are all understood.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::Planner;
use crate::fs::files::Handle;
use crate::fs::folders;
use crate::git::index;
use crate::problem::Problem;
use crate::undo::entry::{Change, Class, Entry, Kind, Role};
use crate::undo::git::objects::{self, Objects};
use crate::undo::git::reader::common_dir;
use crate::undo::git::refs::{self, TABLE_LIST};

pub(super) const WORKED_IN: &str = "you have worked in this repository since";

impl Planner<'_> {
    /// Finds the heads that the user has moved since, and gives a step for each that says where it stands.
    pub(super) fn look_at_heads(&mut self, changes: &[Change]) -> Result<Vec<Change>, Problem> {
        let disk = self.disk;
        let anchors = changes.iter().filter(|change| change.role == Role::Anchor);
        let anchors: BTreeMap<&PathBuf, &Change> = anchors.map(|it| (&it.path, it)).collect();
        let mut steps = Vec::new();
        for (&git_dir, &last) in &anchors {
            let now = disk.anchor(git_dir)?;
            let by_tables = refs::anchor_by_tables(git_dir, &|path| disk.read(path))?;
            if !last.after.is_some_and(|then| [now.hash, by_tables.hash].contains(&then.hash)) {
                self.moved.extend(disk.branch(git_dir)?.into_iter().chain([git_dir.clone()]));
            }
            // A worktree that the user has added since holds on to its branch too.
            let worktrees = git_dir.join("worktrees");
            let listed = Handle::open(&disk.host, &worktrees).and_then(|folder| folder.entries());
            for dir in listed.unwrap_or_default().iter().map(|(name, _)| worktrees.join(name)) {
                if !anchors.contains_key(&dir) {
                    self.moved.extend(disk.branch(&dir)?);
                }
            }
            for lock in ["index.lock", "HEAD.lock", "packed-refs.lock"].map(|it| git_dir.join(it)) {
                if Handle::open(&disk.host, &lock).is_ok()
                    && changes.iter().all(|it| it.path != lock)
                {
                    return Err(Problem::failed(format!(
                        "git is at work: {} exists",
                        lock.display()
                    ))
                    .fix("wait for it, or remove that file if no git is running"));
                }
            }
            steps.push(Change { before: Some(now), after: Some(now), ..last.clone() });
        }
        Ok(steps)
    }

    /// The user moved this `HEAD` between two calls, so the earlier calls' part of it stays. Says
    /// whether all of the repository does, since one of those calls made it.
    pub(super) fn pass_users_move(
        &mut self,
        git_dir: &Path,
        changes: &[Change],
    ) -> Result<bool, Problem> {
        let branch = self.planned_branch(git_dir)?;
        self.moved.extend(branch.into_iter().chain([git_dir.to_owned()]));
        let is_made =
            |it: &Change| it.role == Role::Repository && it.path == git_dir && it.before.is_none();
        let stays = changes.iter().any(is_made);
        if stays {
            self.leave(git_dir, WORKED_IN);
        }
        Ok(stays)
    }

    /// A repository that the turn made goes whole, unless the user has worked in it.
    pub(super) fn remove_repository(&mut self, git_dir: &Path) -> Result<(), Problem> {
        let goes = |path: &Path| self.slots.get(path).is_some_and(|slot| slot.after.is_none());
        let inside: Vec<PathBuf> =
            folders::walk(git_dir).flatten().map(|entry| entry.path()).collect();
        let packed = self.disk.read(&git_dir.join("packed-refs"))?.unwrap_or_default();
        let loose = inside
            .iter()
            .filter(|path| {
                (["refs", TABLE_LIST, "hooks", "info/exclude", "worktrees", "index"]
                    .iter()
                    .any(|part| path.starts_with(git_dir.join(part))))
                    && !path.is_dir()
            })
            .cloned();
        let mut state = loose.chain(
            refs::unpack(&packed)
                .into_keys()
                .map(|name| git_dir.join(name))
                .filter(|_| !goes(&git_dir.join("packed-refs"))),
        );
        let is_untouched = state.all(|path| goes(&path))
            && !self.left.iter().any(|left| left.path.starts_with(git_dir));
        if !goes(git_dir) || self.slots[git_dir].before.is_none() {
            return Ok(());
        }
        self.slots.retain(|path, _| !path.starts_with(git_dir) || path == git_dir);
        self.left.retain(|left| !left.path.starts_with(git_dir));
        self.refused.retain(|path| !path.starts_with(git_dir));
        if !is_untouched {
            self.cancel(git_dir);
            self.leave(git_dir, WORKED_IN);
            self.keep_pointers_to(git_dir);
            return Ok(());
        }
        for path in inside {
            let like = Some(Entry::new(Kind::File, Class::Git, 0, [0; 32], Default::default()));
            let role = if path == git_dir.join("index") {
                Role::Index(git_dir.to_owned())
            } else {
                Role::Plain
            };
            let change = Change { path: path.clone(), before: like, after: None, role };
            self.slots.insert(path, Change { before: self.disk.observe(&change)?, ..change });
        }
        Ok(())
    }

    /// A worktree or a submodule finds its git folder by a file, which must stay with it.
    pub(super) fn keep_pointers_to(&mut self, git_dir: &Path) {
        let leads_here = |file: &&PathBuf| {
            file.ends_with(".git")
                && file.parent().and_then(crate::workspace::worktree::git_dir).as_deref()
                    == Some(git_dir)
        };
        for file in self.slots.keys().filter(leads_here).cloned().collect::<Vec<_>>() {
            self.cancel(&file);
        }
    }

    /// Cancels the refs, reflogs and indexes that would lead to objects which git has pruned since.
    pub(super) fn verify_objects(&mut self) -> Result<(), Problem> {
        let blobs = self.disk.blobs;
        let read = |entry| blobs.read_file(entry, u64::MAX).map(Option::unwrap_or_default);
        let mut stores: BTreeMap<PathBuf, Option<Objects>> = BTreeMap::new();
        let mut pruned = Vec::new();
        for slot in self.slots.values().filter(|slot| slot.differs()) {
            let Some(git_dir) = git_dir_if_it_names_objects(slot) else { continue };
            let folder = common_dir(git_dir).join("objects");
            let objects = stores.entry(folder).or_insert_with_key(|folder| {
                let inside = self.slots.range(folder.clone()..);
                let mut inside = inside.take_while(|(path, _)| path.starts_with(folder));
                let gets_objects_back = inside.any(|(_, slot)| slot.differs());
                Objects::open(self.disk, folder).filter(|_| !gets_objects_back)
            });
            let Some(objects) = objects else { continue };
            let now = read(slot.before)?;
            let wanted = read(slot.after)?;
            let is_whole = if let Role::Index(_) = slot.role {
                let staged: HashSet<&[u8]> =
                    index::entries(&now).into_iter().flatten().map(|entry| entry.id).collect();
                index::entries(&wanted).into_iter().flatten().all(|entry| {
                    entry.is_submodule()
                        || entry.is_empty_file()
                        || staged.contains(entry.id)
                        || objects.has(entry.id)
                })
            } else {
                objects::ids_in(&wanted).all(|id| objects.has(&id))
            };
            let is_log = slot
                .path
                .strip_prefix(git_dir)
                .is_ok_and(|name| name.starts_with("logs") || name.starts_with("reftable/logs"));
            pruned.extend((!is_whole).then(|| (slot.path.clone(), is_log)));
        }
        for (path, is_log) in pruned {
            if !is_log {
                self.leave(&path, "git has since pruned what it pointed to");
            }
            self.cancel(&path);
            self.refused.insert(path);
        }
        Ok(())
    }
}

fn git_dir_if_it_names_objects(slot: &Change) -> Option<&Path> {
    match &slot.role {
        Role::Ref(dir) | Role::Index(dir) => Some(dir),
        Role::Control(dir) if slot.path == dir.join("HEAD") => Some(dir),
        Role::Aside => {
            let is_logs = |it: &&Path| it.ends_with("logs") && it.with_file_name("HEAD").is_file();
            slot.path.ancestors().filter(is_logs).last()?.parent()
        }
        _ => None,
    }
}
