//! Turns a plan into what a launcher needs to start a command: the tree that it enters, and the
//! confinement that it adds there.

use std::ffi::OsString;
use std::path::Path;

use super::mounts;
use super::namespaces::NamespaceHolder;
use crate::fs::files::{self, Handle};
use crate::planner::Overlays;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::sandbox::jail::wire::{Confinement, EntryOrder, Mount, Proxy, Target};
use crate::sandbox::{jail, journal, process};
use crate::workspace::{Folder, Workspace};

/// The tree for a plan. `pins` come apart from it, since staging changes what lies above them.
pub fn entry(
    plan: &Plan,
    pins: &[&Path],
    overlays: Option<&Overlays>,
    holder: &NamespaceHolder,
    folder: &Folder,
    call: &Path,
) -> EntryOrder {
    let mut mounts = mounts::all(plan, call);
    let swaps = overlays.map(|overlays| swap_in_layers(overlays, &mut mounts, holder));
    EntryOrder {
        swaps: swaps.unwrap_or_default(),
        refreshed: holder.refreshed(),
        pins: pins.iter().map(Into::into).collect(),
        mounts,
        machine_settings: mounts::machine_settings(),
        work: folder.work().into(),
    }
}

/// Fits a call's mounts to the overlays, and gives each layer with the root that it replaces.
fn swap_in_layers(
    overlays: &Overlays,
    mounts: &mut [Mount],
    holder: &NamespaceHolder,
) -> Vec<(OsString, OsString)> {
    for mount in mounts {
        let at = Path::new(&mount.at);
        let (Target::Same(identity), Some(place)) = (mount.target, overlays.place(at)) else {
            continue;
        };
        // In an overlay a file has another identity, and may be missing where the host's is new.
        // One that is in neither place leaves the plan stale.
        if Handle::open(&*holder.root, &place).is_ok() {
            mount.target = Target::Existing;
        } else if files::identity(at) == Some(identity) {
            mount.target = Target::IfExists;
        }
    }
    overlays.layers().into_iter().map(|layer| (layer.merged.into(), layer.root.into())).collect()
}

/// For a sandbox that has the plan's tree.
pub fn confinement(
    plan: &Plan,
    workspace: &Workspace,
    holder: &NamespaceHolder,
    folder: &Folder,
    proxy: Option<Proxy>,
    is_job: bool,
) -> Confinement {
    let limits = workspace.settings.sandbox.limits;
    let regions = |wanted: fn(&Region) -> bool| {
        plan.regions()
            .filter(|(_, region)| wanted(region))
            .map(|(path, _)| path.into())
            .collect::<Vec<OsString>>()
    };
    Confinement {
        writable: [regions(|region| region.access == Access::Write), vec!["/dev/pts".into()]]
            .concat(),
        private: regions(|region| {
            region.access == Access::Write && matches!(region.backing, Backing::Private(_))
        })
        .into_iter()
        .filter(|path| {
            holder.temporary.iter().any(|(known, _)| path == known) || *path == folder.scratch()
        })
        .collect(),
        shared: (holder.temporary.iter().map(|(folder, _)| folder))
            .filter(|folder| plan.within(folder).any(|(_, region)| region.backing == Backing::Host))
            .map(Into::into)
            .collect(),
        sockets: plan.sockets.iter().map(Into::into).collect(),
        processes: limits.processes,
        memory: process::memory_limit_mb(workspace).saturating_mul(1 << 20),
        niceness: jail::niceness() + 10,
        journal: workspace.settings.undo.journal.then(|| journal::order(plan, is_job)),
        masks: regions(|region| {
            region.access.is_hidden() && !region.own && region.presence != Presence::Absent
        }),
        unshared: None,
        proxy,
    }
}
