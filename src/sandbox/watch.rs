//! Keeps a running sandbox whole. When the host replaces a file by rename, the kernel drops the
//! mount that masked it; so each is looked at often, and mounted again.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use super::holder::Holder;
use super::launch::Launcher;
use super::launcher::wire::{Mount, Order, Target};
use super::planner::Planner;
use super::{Scope, files, mounts};
use crate::policy::plan::{Access, Identity, Plan};

pub struct Watched {
    namespace: OwnedFd,
    fault: Weak<OnceLock<String>>,
    scope: Scope,
    /// A job also gets the masks that appear while it runs. A call may be making those files itself.
    is_job: bool,
    generation: u64,
    /// What was at each protected path when it was last mounted, and whether that is a floor.
    protected: BTreeMap<PathBuf, (Option<Identity>, bool)>,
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
            Access::Write | Access::Read => false,
            Access::Floor => identity.is_some() && plan.above(path).writes_through(),
            _ => true,
        };
        let protected = plan
            .regions()
            .filter(|(path, region)| matters(path, region.access, region.presence.identity()))
            .map(|(path, region)| {
                (path.to_owned(), (region.presence.identity(), region.access == Access::Floor))
            })
            .collect();
        Self { namespace, fault: Arc::downgrade(fault), scope, is_job, generation, protected }
    }

    pub fn is_running(&self) -> bool {
        self.fault.strong_count() > 0
    }

    /// Mends what has fallen away, or else stops the process.
    pub fn look(&mut self, planner: &mut Planner, holder: Option<&Holder>) {
        let replaced = self.protected.iter().any(|(path, (known, is_floor))| {
            let found = files::identity(path);
            found != *known && (found.is_some() || (*is_floor && self.is_job))
        });
        if !(replaced || (self.is_job && self.generation != planner.index.generation)) {
            return;
        }
        // An editor may be in the middle of saving, so one failure is not yet a fault.
        let mended = self.mend(planner, holder).or_else(|_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            self.mend(planner, holder)
        });
        if let (Err(why), Some(fault)) = (mended, self.fault.upgrade()) {
            let _ = fault.set(why);
        }
    }

    fn mend(&mut self, planner: &mut Planner, holder: Option<&Holder>) -> Result<(), String> {
        let holder = holder.ok_or("the sandbox's settings changed")?;
        let call = planner.folder.for_call();
        let plan = planner
            .view(&self.scope, Some(holder), &call.path)
            .map_err(|problem| problem.message)?
            .plan;
        self.generation = planner.index.generation;
        let mut lost = self.protected.iter().filter(|(path, (_, is_floor))| {
            self.is_job && *is_floor && files::identity(path).is_none()
        });
        if let Some((path, _)) = lost.next() {
            return Err(format!(
                "{} was removed, and could no longer be kept read-only",
                planner.site.show(path)
            ));
        }
        let mut mounts: Vec<Mount> = Vec::new();
        let mut covered: Option<&Path> = None;
        for (path, region) in plan.regions() {
            let known = self.protected.get(path).map(|(identity, _)| *identity);
            let fell = region.access.is_protected()
                && region.presence.identity().is_some_and(|identity| match known {
                    Some(known) => known != Some(identity),
                    None => self.is_job && region.access != Access::Floor,
                });
            // A new mount hides those below it, so they are made again too.
            let is_below = covered.is_some_and(|folder| path.starts_with(folder));
            // In a rehearsal, a write root's mount would be the real one.
            if (fell || is_below) && !(holder.rehearsal.is_some() && region.writes_through()) {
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
            let launcher = Launcher::start().map_err(|failure| failure.message)?;
            let namespaces = [holder.namespaces(), vec![self.namespace.as_fd()]].concat();
            let mended: Vec<PathBuf> = mounts.iter().map(|mount| mount.at.clone().into()).collect();
            let order = Order::Protect { work: planner.folder.work().into(), mounts };
            launcher
                .order(&order, &namespaces)
                .and_then(|()| launcher.hear())
                .map_err(|failure| format!("a mask or floor fell away: {}", failure.message))?;
            for (path, region) in mended
                .iter()
                .map(|path| plan.at(path))
                .filter(|(_, region)| region.access.is_protected())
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
