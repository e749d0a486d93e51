//! Keeps a running sandbox whole. When the host replaces a file by rename, the kernel drops the
//! mount that masked it; so each is looked at often, and mounted again.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use super::mounts;
use super::namespaces::NamespaceHolder;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Identity};
use crate::planner::{Planner, Scope};
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Region};
use crate::problem::Problem;
use crate::sandbox::jail::wire::{Mount, Order, Target};
use crate::sandbox::journal::mediator::Opening;
use crate::sandbox::process::launcher::Launcher;

/// A running command's mount namespace, and what must stay mounted in it.
pub struct Watched {
    namespace: OwnedFd,
    fault: Weak<OnceLock<String>>,
    scope: Scope,
    /// A job also gets the masks that appear while it runs. A call may be making those files itself.
    pub is_job: bool,
    generation: u64,
    /// The floors whose loss the guard knows of, so that it is no fault.
    may_vanish: BTreeSet<PathBuf>,
    /// What was at each protected path when it was last mounted, and whether that is a floor.
    protected: BTreeMap<PathBuf, (Option<Identity>, bool)>,
    /// The plan as the command started. What is closed to it, or lies directly in a closed folder,
    /// rests on no file of the host.
    plan: Plan,
}

impl Watched {
    pub fn new(
        namespace: OwnedFd,
        fault: &Arc<OnceLock<String>>,
        plan: &Plan,
        scope: Scope,
        is_job: bool,
        generation: u64,
    ) -> Self {
        let matters = |path: &Path, access, identity: Option<Identity>| match access {
            Access::Write | Access::Read => identity.is_some() && plan.at(path).1.shields(),
            _ if plan.is_in_closed(path) => false,
            Access::Floor => {
                identity.is_some()
                    && (plan.above(path).writes_real_files() || plan.at(path).1.is_redacted_floor())
            }
            _ => true,
        };
        let protected = plan
            .regions()
            .filter(|(path, region)| matters(path, region.access, region.presence.identity()))
            .map(|(path, region)| {
                (path.to_owned(), (region.presence.identity(), region.access == Access::Floor))
            })
            .collect();
        Self {
            namespace,
            fault: Arc::downgrade(fault),
            scope,
            is_job,
            generation,
            may_vanish: BTreeSet::new(),
            plan: plan.clone(),
            protected,
        }
    }

    /// Whether it still runs, and has this path open or something below it.
    pub fn has_open(&self, path: &Path) -> bool {
        self.is_running() && self.plan.leads_to_open(path)
    }

    pub fn is_running(&self) -> bool {
        self.fault.strong_count() > 0
    }

    pub fn is_writing_job(&self) -> bool {
        self.is_job && self.is_running() && self.plan.write_roots().next().is_some()
    }

    pub fn is_of(&self, fault: &Weak<OnceLock<String>>) -> bool {
        self.fault.ptr_eq(fault)
    }

    pub fn let_vanish(&mut self, floor: &Path) {
        self.may_vanish.insert(floor.to_owned());
    }

    /// From here on, the guard answers for this floor.
    pub fn open_floor(
        &mut self,
        floor: &Path,
        opening: Opening,
        planner: &mut Planner,
        holder: &NamespaceHolder,
    ) -> Result<(), Problem> {
        self.protected.retain(|path, (_, is_floor)| !(*is_floor && path.starts_with(floor)));
        if opening == Opening::MayVanish {
            return Ok(());
        }
        let call = planner.folder.for_call();
        let mut plan = planner.real_view(&self.scope, Some(holder), &call.path)?.plan;
        let lifted: Vec<PathBuf> = plan
            .within(floor)
            .filter(|(path, _)| plan.liftable(path).is_some())
            .map(|(path, _)| path.to_owned())
            .collect();
        lifted.iter().for_each(|path| plan.remove(path));
        plan.set(floor, Region::new(Access::Write, Reason::Granted));
        // The new mount hides those below it, so they are made again.
        let mounts = plan
            .within(floor)
            .filter_map(|(path, region)| mounts::one(&plan, path, region, &call.path));
        self.mount(mounts.collect(), planner, holder)
    }

    /// A job has no mount on a floor that appeared after its start, and the guard is about to let one pass.
    pub fn protect_new_floors(&mut self, planner: &mut Planner, holder: Option<&NamespaceHolder>) {
        let call = planner.folder.for_call();
        let Some(view) =
            planner.real_view(&self.scope, holder.map(|it| it as _), &call.path).or_warn()
        else {
            return;
        };
        for (path, region) in view.plan.regions() {
            let is_new = region.reason != Reason::GitControl
                && !self.protected.contains_key(path)
                && !self.may_vanish.contains(path);
            if is_new && view.plan.liftable(path) == Some(path) {
                self.protected.insert(path.to_owned(), (None, true));
                self.let_vanish(path);
            }
        }
        self.look(planner, holder);
    }

    fn mount(
        &self,
        mounts: Vec<Mount>,
        planner: &Planner,
        holder: &NamespaceHolder,
    ) -> Result<(), Problem> {
        let launcher = Launcher::start()?;
        let namespaces = [holder.namespaces(), vec![self.namespace.as_fd()]].concat();
        let order = Order::Protect {
            work: planner.folder.work().into(),
            mounts,
            refreshed: holder.refreshed(),
        };
        launcher.order(&order, &namespaces)?;
        launcher.hear()?;
        Ok(())
    }

    /// Mends what has fallen away, or else stops the process.
    pub fn look(&mut self, planner: &mut Planner, holder: Option<&NamespaceHolder>) {
        for (path, (known, is_floor)) in &mut self.protected {
            let may_vanish =
                || *is_floor && path.ancestors().any(|above| self.may_vanish.contains(above));
            if !self.may_vanish.is_empty() && may_vanish() && files::identity(path).is_none() {
                *known = None;
            }
        }
        let replaced = self.protected.iter().any(|(path, (known, is_floor))| {
            let found = files::identity(path);
            found != *known && (found.is_some() || (*is_floor && self.is_job))
        });
        if !(replaced || (self.is_job && self.generation != planner.index.generation)) {
            return;
        }
        // An editor may be in the middle of saving, so one failure is not yet a fault.
        let mended = self.mend(planner, holder).or_else(|problem| {
            tracing::debug!("mending a sandbox is tried again: {problem}");
            std::thread::sleep(std::time::Duration::from_millis(20));
            self.mend(planner, holder)
        });
        if let (Err(why), Some(fault)) = (mended, self.fault.upgrade()) {
            fault.get_or_init(|| why.message);
        }
    }

    fn mend(
        &mut self,
        planner: &mut Planner,
        holder: Option<&NamespaceHolder>,
    ) -> Result<(), Problem> {
        let holder = holder.ok_or_else(|| Problem::failed("the sandbox's settings changed"))?;
        let call = planner.folder.for_call();
        let plan = planner.real_view(&self.scope, Some(holder), &call.path)?.plan;
        self.generation = planner.index.generation;
        let mut lost = self.protected.iter().filter(|(path, (known, is_floor))| {
            self.is_job
                && *is_floor
                && known.is_some()
                && !path.ancestors().any(|above| self.may_vanish.contains(above))
                && files::identity(path).is_none()
                && !is_of_removed_worktree(path)
        });
        if let Some((path, _)) = lost.next() {
            return Err(Problem::failed(format!(
                "{} was removed, and could no longer be kept read-only",
                planner.workspace.show(path)
            )));
        }
        let mut mounts: Vec<Mount> = Vec::new();
        let mut covered: Option<&Path> = None;
        for (path, region) in plan.regions().filter(|(path, _)| !self.plan.is_in_closed(path)) {
            let known = self.protected.get(path).map(|(identity, _)| *identity);
            let fell = region.shields()
                && region.presence.identity().is_some_and(|identity| match known {
                    Some(known) => known != Some(identity),
                    None => self.is_job && region.access != Access::Floor,
                });
            // A new mount hides those below it, so they are made again too.
            let is_below = covered.is_some_and(|folder| path.starts_with(folder));
            // On overlays, a write root's mount would be the real one.
            if (fell || is_below) && !(self.plan.is_overlaid && region.writes_through()) {
                covered = covered.filter(|_| is_below).or(Some(path));
                mounts.extend(mounts::one(&plan, path, region, &call.path).map(|mount| {
                    match mount.target {
                        // A mask that moved with its folder is already there, in place of the file.
                        Target::Same(_) => Mount { target: Target::Existing, ..mount },
                        _ => mount,
                    }
                }));
            }
        }
        if !mounts.is_empty() {
            let mended: Vec<PathBuf> = mounts.iter().map(|mount| mount.at.clone().into()).collect();
            self.mount(mounts, planner, holder).map_err(|why| {
                Problem::failed(format!("a mask or floor fell away: {}", why.message))
            })?;
            for (path, region) in
                mended.iter().map(|path| plan.at(path)).filter(|(_, region)| region.shields())
            {
                self.protected.insert(
                    path.to_owned(),
                    (region.presence.identity(), region.access == Access::Floor),
                );
            }
        }
        // What the plan no longer protects needs no more looks.
        self.protected.retain(|path, _| plan.at(path).0 == path || files::identity(path).is_none());
        Ok(())
    }
}

/// Whether this floor lay in the git folder of a worktree that is gone. A command can make such a folder anyway.
fn is_of_removed_worktree(floor: &Path) -> bool {
    floor.parent().is_some_and(|folder| {
        folder.parent().is_some_and(|all| all.ends_with("worktrees")) && !folder.exists()
    })
}
