//! A copy-on-write layer over each write root, for a rehearsal or for a task that runs beside others. The
//! plan stays the real one, so masks and floors lie where they always do; only what stands behind its
//! paths is swapped.
//!
//! The layers lie in the data folder. What a killed Backstay leaves there goes at a later start, once it
//! is a minute old.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::namespaces::Namespaces;
use crate::fs::Stamp;
use crate::fs::ctime::coarse_now;
use crate::fs::files::{self, Handle};
use crate::policy::exit::{Exit, Grant};
use crate::policy::plan::Plan;
use crate::policy::region::{Presence, Region};
use crate::problem::Problem;
use crate::sync::lock;
use crate::workspace::{Folder, Workspace};

/// `State::seen` keeps this much of a file.
const MAX_SEEN: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OverlayUse {
    Rehearsal,
    Task,
}

impl OverlayUse {
    /// Whether a call on the layers can have this grant. Any other would change or expose a real file, or act on one.
    pub fn takes(self, grant: &Grant) -> bool {
        self == Self::Task && matches!(grant, Grant::Host(_) | Grant::Open(_) | Grant::Consent(_))
    }
}

impl std::fmt::Display for OverlayUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Rehearsal => "a rehearsal",
            Self::Task => "a task that runs beside others",
        })
    }
}

pub struct Overlays {
    pub used_for: OverlayUse,
    /// The holder that the layers are mounted in.
    pub holder: Arc<OwnedFd>,
    /// When they were made, by the clock that file times come from.
    pub began: i64,
    state: Mutex<State>,
    /// Removing it also unmounts the layers.
    folder: Folder,
}

#[derive(Default)]
pub struct State {
    layers: Vec<Layer>,
    /// An overlay may go on showing a file that the host has removed, so no mask is ever dropped.
    masks: HashMap<PathBuf, Region>,
    /// What stays where it is, and so keeps the folders above it from being copied.
    pub fixed: BTreeSet<PathBuf>,
    /// What the real path held when a call on the layers first touched it.
    touched: HashMap<PathBuf, Option<Stamp>>,
    /// What a task saw of a file as it first touched it, if that had changed since the task's start.
    seen: HashMap<PathBuf, Vec<u8>>,
    limits: Vec<String>,
    /// How many of them a call's result has named.
    limits_told: usize,
    /// The exits that jobs ran into, which no call's result can carry.
    of_jobs: Vec<Exit>,
}

/// The overlay on one write root.
#[derive(Clone)]
pub struct Layer {
    pub root: PathBuf,
    /// Holds what was written, and the kernel's marks for what was removed.
    pub upper: PathBuf,
    /// Where the holder shows the root with the changes.
    pub merged: PathBuf,
}

impl State {
    fn place(&self, path: &Path) -> Option<PathBuf> {
        let within = |layer: &Layer| Some(layer.merged.join(path.strip_prefix(&layer.root).ok()?));
        self.layers.iter().find_map(within)
    }
}

impl Overlays {
    pub fn new(
        used_for: OverlayUse,
        workspace: &Workspace,
        holder: &dyn Namespaces,
    ) -> Result<Self, Problem> {
        Ok(Self {
            used_for,
            holder: holder.root().clone(),
            began: coarse_now(),
            state: Mutex::default(),
            folder: Folder::traceless(&workspace.dirs.data)?,
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Gives each of the plan's write roots a layer.
    pub(super) fn cover(
        &self,
        plan: &mut Plan,
        workspace: &Workspace,
        holder: Option<&dyn Namespaces>,
    ) -> Result<(), Problem> {
        let holder = self.own_holder(holder)?;
        let mut state = self.state();
        let projects = workspace.other_projects.iter().chain([&workspace.project]);
        let possible: BTreeSet<PathBuf> = projects
            .flat_map(|project| project.git_dirs.iter().chain([&project.path]).cloned())
            .chain(workspace.configured_roots()?)
            .collect();
        for root in plan.write_roots() {
            if state.layers.iter().any(|layer| root.starts_with(&layer.root)) {
                continue;
            }
            // The outermost, since a later call may name it, and layers cannot nest.
            let top = possible.iter().find(|top| root.starts_with(top)).ok_or_else(|| {
                Problem::failed(format!(
                    "{} cannot open {}",
                    self.used_for,
                    workspace.dirs.show(root)
                ))
            })?;
            let layer = self.mount(top, state.layers.len(), holder).map_err(|why| {
                Problem::failed(format!("cannot rehearse, since {} takes no overlay: {why}", workspace.dirs.show(top)))
                    .fix("it must hold no mount point, and Backstay's data folder must lie on a disk such as ext4, xfs or btrfs (XDG_DATA_HOME moves it)")
            })?;
            state.layers.push(layer);
        }
        for (path, region) in &state.masks {
            let is_shown = || {
                state.place(path).is_some_and(|place| Handle::open(&*self.holder, &place).is_ok())
            };
            if !plan.enforced_at(path).1.access.is_hidden()
                && files::identity(path).is_none()
                && is_shown()
            {
                plan.protect(path.clone(), region.clone());
            }
        }
        for (path, region) in plan.regions() {
            let is_covered = state.layers.iter().any(|layer| path.starts_with(&layer.root));
            if is_covered && region.access.is_protected() && region.presence != Presence::Absent {
                state.fixed.insert(path.to_owned());
                if region.access.is_hidden() {
                    state.masks.insert(path.to_owned(), region.clone());
                }
            }
        }
        state.fixed.extend(plan.links().iter().cloned());
        plan.is_overlaid = true;
        plan.is_rehearsal = self.used_for == OverlayUse::Rehearsal;
        Ok(())
    }

    fn own_holder<'a>(
        &self,
        holder: Option<&'a dyn Namespaces>,
    ) -> Result<&'a dyn Namespaces, Problem> {
        holder.filter(|holder| Arc::ptr_eq(holder.root(), &self.holder)).ok_or_else(|| {
            Problem::failed(format!("the sandbox of {} has ended", self.used_for))
                .fix("start it again")
        })
    }

    /// Makes the layers show the real files as they are now, where they have no version of their own.
    pub fn refresh(&self, holder: Option<&dyn Namespaces>) -> Result<(), Problem> {
        let holder = self.own_holder(holder)?;
        self.layers().iter().try_for_each(|layer| holder.refresh_overlay(&layer.merged))
    }

    fn mount(&self, root: &Path, number: usize, holder: &dyn Namespaces) -> Result<Layer, Problem> {
        let layer = self.folder.layers().join(number.to_string());
        let upper = layer.join("upper");
        let merged = layer.join("merged");
        // The overlay's top folder takes its mode from the layer.
        (fs::create_dir_all(&upper).and_then(|()| fs::create_dir_all(&merged)))
            .and_then(|()| fs::set_permissions(&upper, root.metadata()?.permissions()))
            .map_err(|error| Problem::failed(error.to_string()))?;
        holder.mount_overlay(&merged, root, &layer)?;
        Ok(Layer { root: root.to_owned(), upper, merged })
    }

    /// Where the holder shows a path, if a layer covers it.
    pub fn place(&self, path: &Path) -> Option<PathBuf> {
        self.state().place(path)
    }

    pub fn layers(&self) -> Vec<Layer> {
        self.state().layers.clone()
    }

    pub fn touch(&self, path: &Path) {
        if self.has_touched(path) {
            return;
        }
        let real = path.symlink_metadata().ok();
        let is_newer = real.as_ref().is_some_and(|it| files::changed_at(it) >= self.began);
        let is_task = self.used_for == OverlayUse::Task;
        let seen = (is_task && is_newer).then(|| self.read_through_layers(path)).flatten();
        let mut state = self.state();
        state.touched.entry(path.to_owned()).or_insert(real.as_ref().map(Stamp::of));
        state.seen.extend(seen.map(|bytes| (path.to_owned(), bytes)));
    }

    fn read_through_layers(&self, path: &Path) -> Option<Vec<u8>> {
        let file = Handle::open(&*self.holder, &self.place(path)?).ok()?;
        let mut bytes = Vec::new();
        file.reader().ok()?.take(MAX_SEEN).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// What a task saw of a file as it first touched it, if another had changed that file by then.
    pub fn take_seen(&self, path: &Path) -> Option<Vec<u8>> {
        self.state().seen.remove(path)
    }

    /// Whether the real path, which holds `now`, has changed since the layers were made.
    pub fn is_outdated(&self, path: &Path, now: Option<&fs::Metadata>) -> bool {
        let stamp = now.map(Stamp::of);
        stamp.is_some_and(|stamp| stamp.changed > self.began)
            || self.state().touched.get(path).is_some_and(|then| *then != stamp)
    }

    pub fn has_touched(&self, path: &Path) -> bool {
        self.state().touched.contains_key(path)
    }

    pub fn note_exits_of_job(&self, exits: Vec<Exit>) {
        self.state().of_jobs.extend(exits);
    }

    pub fn exits_of_jobs(&self) -> Vec<Exit> {
        self.state().of_jobs.clone()
    }

    /// What failed only because of the layers.
    pub fn limits(&self) -> Vec<String> {
        self.state().limits.clone()
    }

    /// The limits that no call's result has named yet.
    pub fn untold_limits(&self) -> Vec<String> {
        let state = &mut *self.state();
        let told = std::mem::replace(&mut state.limits_told, state.limits.len());
        state.limits[told..].to_vec()
    }

    pub fn note_limit(&self, limit: String) {
        let limits = &mut self.state().limits;
        if limits.len() < 20 && !limits.contains(&limit) {
            limits.push(limit);
        }
    }
}
