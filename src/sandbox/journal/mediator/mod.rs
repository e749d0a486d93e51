//! Lets git change a floor while a command runs, so that a checkout or a merge is never half done.
//!
//! A floor is a read-only mount, and the journal holds each system call that would change one. For
//! git, a write has the floor lifted in that command's sandbox. A removal or a rename is carried
//! out here, since the kernel refuses both for a mount point. Either way the floor's contents are
//! noted first, and the guard afterwards takes back whatever the command authored.
//!
//! Git's own config is never lifted: `config` checks each new version before it is installed.
//! `staging` does the same for an index that may hold a mask.
//!
//! Start at `Mediator::rule`. A program that opens a floor to read and write, as a formatter does,
//! gets it to read, and fails only when it writes.
//!
//! A staged copy would not do for git, which writes in place and reads back.

mod config;
mod staging;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::fcntl::renameat;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::fs::event::{Answer, Asker, FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::policy::exit::{Exit, Grant};
use crate::policy::names;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Presence};
use crate::problem::Problem;
use crate::protocol::ExitKind;
use crate::sandbox::evidence::activity::{Activity, read_contents};
use crate::sync::lock;
use crate::workspace::{Workspace, repository, worktree};

const BLOCKED: Answer = Answer::Fails(Errno::EROFS);
const HOOKS: &str = "git runs hooks with your full rights";

/// How far a floor is opened in a running sandbox.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    /// The floor may be removed or replaced by Backstay, which is then no fault.
    MayVanish,
    Writable,
}

/// Has the worker open a floor in this command's sandbox.
pub type Lift = Box<dyn Fn(&Path, Opening) -> Result<(), Problem> + Send>;

pub struct Mediator {
    plan: Plan,
    workspace: Arc<Workspace>,
    activity: Arc<Mutex<Activity>>,
    lift: Lift,
    writable: BTreeSet<PathBuf>,
    /// The floors that are gone, and their mounts with them. What takes their place is the guard's to check.
    removed: BTreeSet<PathBuf>,
    /// The masks that git wanted to replace, and that were left as they are.
    pub spared: BTreeSet<PathBuf>,
    /// The masks that a program was stopped from staging as empty files.
    pub kept_from_commit: BTreeSet<PathBuf>,
    /// One answer covers all that a hook manager does in this command.
    hooks_exit: Option<Exit>,
}

/// What becomes of a held system call.
pub enum Ruling {
    Answer(Answer),
    /// Ask for this exit, and then come again with the answer among `allowed`.
    Needs(Box<Exit>),
}

/// Has undo keep what a change is about to destroy. False if it cannot.
pub type Keep<'a> = &'a dyn Fn(&Path, FsAction) -> bool;

/// What a ruling may draw on.
pub struct Means<'a> {
    pub keep: Keep<'a>,
    pub allowed: &'a dyn Fn(&Exit) -> bool,
}

/// Husky fills the floor around its folder of hooks too.
fn managers_folder(hooks: &Path) -> &Path {
    hooks.ancestors().find(|folder| folder.ends_with(".husky")).unwrap_or(hooks)
}

/// The command hears only the number of the error, so the log gets the rest.
fn failure(error: &io::Error) -> Answer {
    tracing::debug!("a change to a floor failed: {error}");
    Answer::Fails(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw))
}

impl Mediator {
    pub fn new(
        plan: Plan,
        workspace: Arc<Workspace>,
        activity: Arc<Mutex<Activity>>,
        lift: Lift,
    ) -> Self {
        Self {
            plan,
            workspace,
            activity,
            lift,
            writable: BTreeSet::new(),
            removed: BTreeSet::new(),
            spared: BTreeSet::new(),
            kept_from_commit: BTreeSet::new(),
            hooks_exit: None,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn rule(&mut self, touch: &FsEvent, means: &Means) -> Ruling {
        let path = touch.path.as_path();
        let is_git = touch.asker == Some(Asker::Git);
        if touch.asker == Some(Asker::BlindToMasks) {
            return Ruling::Answer(self.check_staged(path));
        }
        if self.plan.spared.contains(path) {
            return Ruling::Answer(self.spare(touch, is_git));
        }
        let ends: Vec<&Path> = match &touch.act {
            FsAction::Move(to) => vec![path, to],
            _ => vec![path],
        };
        if self.is_in_place_of_removed(&ends) {
            return Ruling::Answer(
                self.carry_out(touch, means.keep).unwrap_or_else(|error| failure(&error)),
            );
        }
        if let FsAction::Move(to) = &touch.act
            && self.plan.is_git_config(to)
        {
            return self.configure(path, to, means);
        }
        if is_git && touch.act == FsAction::Mode && self.plan.is_git_config(path) {
            return Ruling::Answer(flip_execute_bit(path).map_or(BLOCKED, |()| Answer::Done));
        }
        let floors: Vec<&Path> =
            ends.iter().copied().filter(|end| self.plan.liftable(end).is_some()).collect();
        let refusal = if floors.is_empty() { Answer::NotMediated } else { BLOCKED };
        if let Some(hooks) =
            floors.iter().find_map(|end| self.hooks_being_installed(end, touch, means))
        {
            let exit = self.hooks_exit(&hooks);
            if !(means.allowed)(&exit) {
                return Ruling::Needs(Box::new(exit));
            }
            if let Err(error) = self.accept(hooks) {
                return Ruling::Answer(failure(&error));
            }
        }
        if !ends.iter().all(|end| self.may_change(end, touch, is_git)) {
            return Ruling::Answer(refusal);
        }
        Ruling::Answer(self.carry_out(touch, means.keep).unwrap_or_else(|error| failure(&error)))
    }

    /// Whether the change only concerns a repository that is made where another was removed, as by
    /// `rm -rf a && git clone URL a`.
    fn is_in_place_of_removed(&self, ends: &[&Path]) -> bool {
        let is_removed = |end: &Path| {
            self.is_in_git_folder(end)
                && self.plan.liftable(end).is_some_and(|floor| self.removed.contains(floor))
        };
        let is_ordinary = |end: &Path| {
            self.plan.enforced_at(end).1.writes_through()
                && self.plan.within(end).next().is_none()
                && !files::identity(end).is_some_and(|identity| self.plan.hides(identity))
                && !self.plan.links().contains(end)
        };
        ends.iter().any(|end| is_removed(end))
            && ends.iter().all(|end| is_removed(end) || is_ordinary(end))
    }

    /// Git takes a tracked mask for modified, and would put its own version back in a stash or a
    /// reset. It is let to think that it has, since stopping there would leave the rest half done.
    fn spare(&mut self, touch: &FsEvent, is_git: bool) -> Answer {
        if !(is_git && matches!(touch.act, FsAction::Remove | FsAction::Create)) {
            return BLOCKED;
        }
        self.spared.insert(touch.path.clone());
        Answer::Done
    }

    /// The folder of hooks in which this change would install one.
    fn hooks_being_installed(
        &self,
        path: &Path,
        touch: &FsEvent,
        means: &Means,
    ) -> Option<PathBuf> {
        let (start, region) = self.plan.enforced_at(path);
        let is_hooks = region.reason == Reason::GitControl && start != path && start.is_dir();
        let is_allowed = self.hooks_exit.as_ref().is_some_and(means.allowed);
        let is_checkout = touch.asker == Some(Asker::Git) && !self.is_in_git_folder(path);
        let is_removal = touch.act == FsAction::Remove && self.is_in_nested_repository(path);
        match () {
            () if is_checkout || is_removal || self.is_accepted(path) => None,
            () if is_hooks && (is_allowed || !names::is_generated_hooks(path)) => {
                Some(start.to_owned())
            }
            // A hook manager's own folder, in which it has yet to generate the hooks.
            () if !is_hooks && names::is_generated_hooks(path) => Some(start.to_owned()),
            () => None,
        }
    }

    /// One answer covers a hook manager's folder and git's own.
    fn hooks_exit(&mut self, hooks: &Path) -> Exit {
        let is_covered = |exit: &Exit| {
            matches!(&exit.grant, Grant::Hooks(first) if managers_folder(first) == managers_folder(hooks))
                || hooks.ends_with(".git/hooks")
        };
        let exit = self.hooks_exit.take().filter(is_covered).unwrap_or_else(|| {
            let exit = Exit::new(ExitKind::Persistence, Grant::Hooks(hooks.to_owned()));
            exit.for_user("only you can let hooks be installed").because(HOOKS)
        });
        self.hooks_exit.insert(exit).clone()
    }

    /// Lets the command write a floor that the user has allowed. It is lifted at once, since a
    /// program that has entered it first would stay on the read-only mount.
    fn accept(&mut self, floor: PathBuf) -> io::Result<()> {
        if self.plan.liftable(&floor).is_some() {
            self.open_floors(&floor, Opening::Writable)?;
        }
        lock(&self.activity).accepted.push(floor);
        Ok(())
    }

    fn is_accepted(&self, path: &Path) -> bool {
        lock(&self.activity).accepted.iter().any(|floor| path.starts_with(floor))
    }

    fn is_in_git_folder(&self, path: &Path) -> bool {
        repository::is_in_git_folder(path, &self.workspace)
    }

    /// Whether `path` belongs to a clone, a submodule's checkout or a worktree other than the project's own.
    fn is_in_nested_repository(&self, path: &Path) -> bool {
        let project = &self.workspace.project.path;
        let own = worktree::worktree_of(project).and_then(worktree::git_dir);
        let is_in_own = |own: &PathBuf| {
            path.starts_with(worktree::common_dir(own)) && self.is_in_git_folder(path)
        };
        if let Some(own) = own.filter(is_in_own) {
            let is_another_in = |folder: PathBuf| {
                path.starts_with(&folder) && !(own.starts_with(&folder) && path.starts_with(&own))
            };
            let common = worktree::common_dir(&own);
            return ["worktrees", "modules"].iter().any(|name| is_another_in(common.join(name)));
        }
        // By the plan, since the removal may have begun with the `.git` itself.
        self.plan.repositories.iter().any(|top| path.starts_with(top) && !project.starts_with(top))
    }

    /// Whether this end of a change may be made, along with all that is protected below it.
    fn may_change(&self, end: &Path, touch: &FsEvent, is_git: bool) -> bool {
        let is_removal = touch.act == FsAction::Remove;
        let may_lift = |path: &Path| {
            let is_nested = self.is_in_nested_repository(path);
            self.plan.liftable(path).is_some()
                && (self.is_accepted(path)
                    || names::is_generated_hooks(path)
                    || (is_nested && is_removal)
                    || (is_git && !self.is_in_git_folder(path))
                    // Git rewrites this file when it moves a worktree or a submodule.
                    || (is_git && is_nested && path.ends_with(".git")))
        };
        let is_free = |path: &Path| self.plan.enforced_at(path).1.writes_through();
        let is_pin_that_may_go = is_git
            || (is_removal && self.is_in_nested_repository(end))
            || (is_removal && end.is_dir() && !end.is_symlink());
        let protected_below = self.plan.within(end).filter(|(path, region)| {
            *path != end
                && !is_removal
                && matches!(region.presence, Presence::Fixed(_) | Presence::Made)
        });
        let moves_link_to_fixed = self.plan.links().iter().any(|link| {
            link.starts_with(end)
                && self.plan.liftable(link).is_none()
                && self.plan.floor_by_name(link).is_none()
        });
        let is_masked = files::identity(end).is_some_and(|identity| self.plan.hides(identity));
        (may_lift(end) || (is_free(end) && (is_pin_that_may_go || !self.plan.pins().contains(end))))
            && !is_masked
            && !moves_link_to_fixed
            && self.plan.write_roots().all(|root| !root.starts_with(end))
            && protected_below
                .into_iter()
                .all(|(path, region)| region.access == Access::Floor && may_lift(path))
    }

    fn carry_out(&mut self, touch: &FsEvent, keep: Keep) -> io::Result<Answer> {
        let path = touch.path.as_path();
        let root = files::open_root()?;
        let in_folder = |path: &Path| -> io::Result<(Handle, PathBuf)> {
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::EBUSY)?;
            Ok((Handle::open(&root, folder)?.without_link()?, name.into()))
        };
        let kept =
            |path: &Path, act: FsAction| if keep(path, act) { Ok(()) } else { Err(Errno::EPERM) };
        match &touch.act {
            FsAction::Remove => {
                let (folder, name) = in_folder(path)?;
                let is_dir = Handle::open(&folder, &name)?.metadata.is_dir();
                if is_dir && folders::list(path)?.next().is_some() {
                    return Err(Errno::ENOTEMPTY.into());
                }
                self.open_floors(path, Opening::MayVanish)?;
                kept(path, FsAction::Remove)?;
                let how =
                    if is_dir { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir };
                unlinkat(folder, &name, how)?;
                // Hooks that were allowed may be removed too, but the project's own config never is.
                if self.is_in_nested_repository(path) {
                    self.removed.insert(path.to_owned());
                }
                Ok(Answer::Done)
            }
            FsAction::Move(to) => {
                let root_of =
                    |path: &Path| self.plan.write_roots().find(|root| path.starts_with(root));
                if root_of(path) != root_of(to) {
                    return Err(Errno::EXDEV.into());
                }
                // The floors in a folder take their mounts along, to where git could no longer be let in.
                let takes_floors = self.plan.liftable(path).is_none();
                self.open_floors(
                    path,
                    if takes_floors { Opening::Writable } else { Opening::MayVanish },
                )?;
                self.open_floors(to, Opening::MayVanish)?;
                kept(
                    to,
                    if to.symlink_metadata().is_ok() { FsAction::Remove } else { FsAction::Create },
                )?;
                kept(path, touch.act.clone())?;
                let (source, old) = in_folder(path)?;
                let (target, new) = in_folder(to)?;
                renameat(source, &old, target, &new)?;
                Ok(Answer::Done)
            }
            act => {
                self.open_floors(path, Opening::Writable)?;
                kept(path, act.clone())?;
                Ok(Answer::GoOn)
            }
        }
    }

    /// Opens the floor around `path`, or else those below it, and first notes what they hold.
    fn open_floors(&mut self, path: &Path, opening: Opening) -> io::Result<()> {
        let below = self.plan.within(path).filter_map(|(below, _)| self.plan.liftable(below));
        let links =
            self.plan.links().iter().map(PathBuf::as_path).filter(|link| link.starts_with(path));
        let floors: BTreeSet<&Path> = match self.plan.liftable(path) {
            Some(floor) => [floor].into(),
            None => below.chain(links).collect(),
        };
        for floor in floors {
            let is_new = !lock(&self.activity).lifted.contains_key(floor);
            if is_new {
                let contents = Arc::new(read_contents(floor, &self.plan));
                lock(&self.activity).lifted.insert(floor.to_owned(), contents);
            }
            // One that was removed took its mount along.
            let is_mounted = files::identity(floor)
                .is_some_and(|it| Some(it) == self.plan.at(floor).1.presence.identity());
            if opening == Opening::Writable && is_mounted && !self.writable.contains(floor) {
                (self.lift)(floor, Opening::Writable).map_err(io::Error::other)?;
                self.writable.insert(floor.to_owned());
            } else if is_new {
                (self.lift)(floor, Opening::MayVanish).map_err(io::Error::other)?;
            }
        }
        Ok(())
    }
}

/// `git init` flips this bit twice, to learn whether the disk keeps it. A refusal would switch `core.fileMode` off.
fn flip_execute_bit(config: &Path) -> io::Result<()> {
    let held = Handle::at(config)?;
    held.reader()?
        .set_permissions(PermissionsExt::from_mode(held.metadata.permissions().mode() ^ 0o100))
}
