//! Private layers that a launch puts over what its plan keeps read-only, so that tools can keep their
//! state: one over the home folder for the conversation, and one over a read-only project for the call.
//!
//! They are no part of the plan that is judged. So a line that names a path in the home folder is still a
//! `write` exit, and the file tools never write to a layer.

use std::io;
use std::path::{Path, PathBuf};

use super::{Site, Standing};
use crate::fs::files::{self, Handle};
use crate::policy::plan::{Access, Backing, Plan, Presence, Region};
use crate::policy::reason::Reason;
use crate::policy::tables::{TABLES, locate};

/// An overlay on the home folder, mounted in the conversation's namespace.
#[derive(Clone)]
pub struct HomeLayer {
    pub home: PathBuf,
    pub mount_point: PathBuf,
    /// Holds what commands have written.
    pub upper: PathBuf,
    /// Holds the folders that stand in for secrets.
    pub stand_ins: PathBuf,
}

impl HomeLayer {
    /// Lays it under the regions that the plan has in the home folder.
    pub fn cover(&self, plan: &mut Plan, site: &Site) -> io::Result<()> {
        let is_plain = |plan: &Plan, path: &Path| {
            let region = plan.enforced_at(path).1;
            region.access == Access::Read && region.backing == Backing::Host
        };
        if !is_plain(plan, &self.home) || site.standing == Standing::Home {
            return Ok(());
        }
        // What has no dot is the user's own work, where a write must fail and not seem to succeed.
        for entry in files::list(&self.home)?.flatten() {
            let (path, has_dot) =
                (entry.path(), entry.file_name().as_encoded_bytes().starts_with(b"."));
            if !has_dot
                && plan.enforced_at(&path).0 != path
                && entry.file_type().is_ok_and(|kind| !kind.is_symlink())
            {
                plan.set(path, Region::new(Access::Read, "it lies outside every write root"));
            }
        }
        let layer = Region::new(Access::Write, Reason::HomeLayer);
        plan.set(&self.home, layer.backed(Backing::Private(self.mount_point.clone())));

        let own_state: Vec<PathBuf> = locate(&TABLES.own_state, &site.dirs, &site.variables)
            .into_iter()
            .map(|(path, _)| path)
            .collect();
        let inner = plan.within(&self.home).map(|(path, region)| (path.to_owned(), region.clone()));
        for (path, region) in inner.collect::<Vec<_>>() {
            let is_in_layer = plan.above(&path).reason == Reason::HomeLayer;
            if let Some(number) = own_state.iter().position(|known| *known == path).filter(|_| {
                plan.above(&path).access == Access::Write && !plan.above(&path).writes_through()
            }) {
                if region.presence == Presence::Absent {
                    plan.remove(&path);
                    continue;
                }
                let stand_in = self.stand_ins.join(number.to_string());
                std::fs::create_dir_all(&stand_in)?;
                let state = Region::new(Access::Write, "it stands in for a secret folder");
                plan.set(path, state.backed(Backing::Private(stand_in)));
            } else if is_in_layer {
                self.give_way(&path);
            }
        }
        Ok(())
    }

    /// Drops what commands left where the real thing is to be seen, or where they must leave nothing:
    /// the path itself, or a link or file in place of a folder above it.
    fn give_way(&self, path: &Path) {
        let Ok(inside) = path.strip_prefix(&self.home) else { return };
        let Ok(upper) = files::open_root().and_then(|root| Handle::open(root, &self.upper)) else {
            return;
        };
        let mut steps = Vec::from_iter(inside.ancestors());
        while let Some(step) = steps.pop() {
            let Ok(found) = Handle::open(&upper, step) else { return };
            if step == inside || !found.metadata.is_dir() {
                let Ok(folder) = Handle::open(&upper, step.parent().unwrap_or(step)) else {
                    return;
                };
                let at = files::proc_path(std::os::fd::AsFd::as_fd(&folder))
                    .join(step.file_name().unwrap_or_default());
                let _ = if found.metadata.is_dir() {
                    std::fs::remove_dir_all(at)
                } else {
                    std::fs::remove_file(at)
                };
                return;
            }
        }
    }

    /// Where the conversation's own version of a path lies, if a command has written one.
    pub fn own_version(&self, path: &Path) -> Option<PathBuf> {
        let place = self.upper.join(path.strip_prefix(&self.home).ok()?);
        let held = Handle::open(files::open_root().ok()?, &place).ok()?;
        (held.metadata.is_file() || path.symlink_metadata().is_err()).then_some(place)
    }
}

/// Lets tools write their caches in the folders that only the mode keeps read-only. The journal refuses any other write.
pub fn cover_read_only_roots(plan: &mut Plan) {
    let roots = plan.regions().filter(|(path, region)| {
        region.reason == Reason::ReadOnlyMode && plan.indexed.iter().any(|root| root == path)
    });
    for root in roots.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        plan.set(root, Region::new(Access::Write, Reason::CacheLayer).backed(Backing::Transient));
    }
}
