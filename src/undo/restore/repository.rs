//! The parts of a restore that keep a git repository whole.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Planner, is_step};
use crate::fs::files;
use crate::policy::git_index;
use crate::problem::Problem;
use crate::undo::entry::{Change, Class, Entry, Kind, Role};
use crate::undo::git_state;
use crate::undo::objects::{self, Objects};

impl Planner<'_> {
    /// A repository that the turn made goes whole, unless the user has worked in it.
    pub(super) fn remove_repository(&mut self, git_dir: &Path) -> Result<(), Problem> {
        let goes = |path: &Path| self.slots.get(path).is_some_and(|slot| slot.after.is_none());
        let inside: Vec<PathBuf> =
            files::walk(git_dir).flatten().map(|entry| entry.path()).collect();
        let packed = self.disk.read(&git_dir.join("packed-refs"))?.unwrap_or_default();
        let loose = inside
            .iter()
            .filter(|path| {
                (["refs", "hooks", "info/exclude", "worktrees", "index"]
                    .iter()
                    .any(|part| path.starts_with(git_dir.join(part))))
                    && !path.is_dir()
            })
            .cloned();
        let mut state = loose.chain(
            git_state::unpack(&packed)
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
        if !is_untouched {
            self.cancel(git_dir);
            self.leave(git_dir, "you have worked in this repository since");
            // A worktree or a submodule finds its git folder by a file, which must stay with it.
            let leads_here = |file: &&PathBuf| {
                file.ends_with(".git")
                    && file.parent().and_then(crate::sandbox::git_dir).as_deref() == Some(git_dir)
            };
            for file in self.slots.keys().filter(leads_here).cloned().collect::<Vec<_>>() {
                self.cancel(&file);
            }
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

    /// Cancels the refs and indexes that would lead to objects which git has pruned since.
    pub(super) fn verify_objects(&mut self) -> Result<(), Problem> {
        let vault = self.disk.vault;
        let read = |entry: Option<Entry>| {
            Ok::<_, Problem>(
                entry
                    .filter(|entry| entry.kind == Kind::File)
                    .map(|entry| vault.read(&entry))
                    .transpose()?
                    .flatten()
                    .unwrap_or_default(),
            )
        };
        let mut pruned = Vec::new();
        for slot in self.slots.values().filter(|slot| is_step(slot)) {
            let git_dir = match &slot.role {
                Role::Ref(dir) | Role::Index(dir) => dir,
                Role::Control(dir) if slot.path == dir.join("HEAD") => dir,
                _ => continue,
            };
            let folder = git_state::common_dir(git_dir).join("objects");
            let gets_objects_back = self
                .slots
                .range(folder.clone()..)
                .take_while(|(path, _)| path.starts_with(&folder))
                .any(|(_, slot)| is_step(slot));
            let Some(objects) = Objects::open(self.disk, &folder).filter(|_| !gets_objects_back)
            else {
                continue;
            };
            let (now, wanted) = (read(slot.before)?, read(slot.after)?);
            let is_whole = if let Role::Index(_) = slot.role {
                let staged: HashSet<&[u8]> =
                    git_index::entries(&now).into_iter().flatten().map(|entry| entry.id).collect();
                let mut entries = git_index::entries(&wanted).into_iter().flatten();
                entries.all(|entry| {
                    entry.is_submodule() || staged.contains(entry.id) || objects.has(entry.id)
                })
            } else {
                objects::id_in(&wanted).is_none_or(|id| objects.has(&id))
            };
            pruned.extend((!is_whole).then(|| slot.path.clone()));
        }
        for path in pruned {
            self.leave(&path, "git has since pruned what it pointed to");
            self.cancel(&path);
        }
        Ok(())
    }
}
