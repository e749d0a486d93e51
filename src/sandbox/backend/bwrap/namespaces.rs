//! A conversation's namespaces: its loopback, its temporary folders and its cache overlays.
//!
//! What holds them is descriptors, and no process. Those cost no memory, and cannot outlive Backstay.

use std::ffi::OsString;
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::caches::Caches;
use crate::problem::Problem;
use crate::sandbox::egress::ports::Ports;
use crate::sandbox::jail::wire::{EntryOrder, Failure, FailureKind, Order, Report, Step, Volume};
use crate::sandbox::process::launcher::{self, Launcher};
use crate::workspace::locations::TEMPORARY;
use crate::workspace::{Folder, Workspace};

/// How often a launch is tried while files or mounts move under it.
pub const ATTEMPTS: usize = 4;

/// Tries a launch up to `ATTEMPTS` times, while it fails only because something moved.
pub fn again_if_stale<T>(mut launch: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    for _ in 1..ATTEMPTS {
        match launch() {
            Err(failure) if failure.kind == FailureKind::Stale => {}
            other => return other,
        }
    }
    launch()
}

/// Keeps the namespaces alive by their descriptors, with no process in them.
pub struct NamespaceHolder {
    pub bwrap: PathBuf,
    namespaces: [OwnedFd; 3],
    /// Shows the host's files as the holder does, with its mounts.
    pub root: Arc<OwnedFd>,
    /// Each temporary folder, and the folder that stands in for it.
    pub temporary: Vec<(&'static Path, PathBuf)>,
    pub caches: Caches,
    /// Started when ports are first asked about.
    pub ports: Option<Ports>,
}

impl NamespaceHolder {
    pub fn start(bwrap: PathBuf, workspace: &Workspace, folder: &Folder) -> Result<Self, Failure> {
        let options = ["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "--"];
        // Each of these takes milliseconds to start, so they do it side by side.
        let holding = Launcher::start_within(Command::new(&bwrap).args(options))?;
        let preparing = Launcher::start()?;
        holding.order(&Order::Hold, &[])?;
        let caches = Caches::find(workspace, folder);
        let (mut holding, _, descriptors) = holding.hear()?;
        let [user, network, mounts, root] = <[OwnedFd; 4]>::try_from(descriptors)
            .map_err(|_| "they are missing")
            .step("take the holder's namespaces")?;

        let mut temporary = Vec::new();
        for (index, path) in TEMPORARY.iter().map(Path::new).enumerate() {
            if path.canonicalize().is_ok_and(|real| real == path) {
                let stand_in = folder.live().join(format!("tmp-{index}"));
                fs::create_dir_all(&stand_in).step("make a temporary folder")?;
                temporary.push((path, stand_in));
            }
        }
        let megabytes = workspace.settings.sandbox.limits.tmp_mb;
        let memory: Vec<_> = temporary
            .iter()
            .map(|(_, at)| Volume::Memory {
                at: at.into(),
                megabytes,
                holds_programs: !workspace.settings.sandbox.is_for_python,
            })
            .collect();
        let mut holder = Self {
            bwrap,
            namespaces: [user, network, mounts],
            root: Arc::new(root),
            temporary,
            caches,
            ports: None,
        };
        let failures = holder.mount(preparing, memory)?;
        holding.wait();
        match failures.into_iter().flatten().next() {
            Some(cause) => Err(cause).step("mount the private /tmp"),
            None => Ok(holder),
        }
    }

    pub fn mount_caches_afresh(&mut self) -> Result<(), Failure> {
        self.mount(Launcher::start()?, Vec::new()).map(drop)
    }

    /// Mounts the cache overlays and `others`, whose failures it returns.
    fn mount(
        &mut self,
        launcher: Launcher,
        mut others: Vec<Volume>,
    ) -> Result<Vec<Option<String>>, Failure> {
        let count = others.len();
        others.extend(self.caches.volumes().step("make the cache layers")?);
        let mut failures = self.prepare_by(launcher, others)?;
        self.caches.mounted(failures.split_off(count.min(failures.len())));
        Ok(failures)
    }

    pub fn prepare_one(&self, volume: Volume) -> Result<(), Problem> {
        match self.prepare_by(Launcher::start()?, vec![volume])?.pop() {
            Some(None) => Ok(()),
            failure => Err(Problem::failed(failure.flatten().unwrap_or_default())),
        }
    }

    /// Mounts the volumes, and gives why each failed.
    fn prepare_by(
        &self,
        launcher: Launcher,
        volumes: Vec<Volume>,
    ) -> Result<Vec<Option<String>>, Failure> {
        launcher.order(&Order::Prepare(volumes), &self.namespaces())?;
        let (launcher, report, _) = launcher.hear()?;
        launcher::drop_aside(launcher);
        let Report::Prepared(failures) = report else {
            return Err("it gave another answer").step("prepare the holder");
        };
        Ok(failures)
    }

    /// Starts a sandbox, which then waits for its next order.
    pub fn enter(&self, entry: EntryOrder) -> Result<Launcher, Failure> {
        self.enter_by(Launcher::start()?, entry)
    }

    pub fn enter_by(&self, launcher: Launcher, entry: EntryOrder) -> Result<Launcher, Failure> {
        launcher.order(&Order::Enter(entry), &self.namespaces())?;
        Ok(launcher)
    }

    /// The overlay that each launch refreshes.
    pub fn refreshed(&self) -> Option<OsString> {
        self.caches.home_layer()?.overlay.map(|overlay| overlay.mount_point.into())
    }

    pub fn namespaces(&self) -> Vec<BorrowedFd<'_>> {
        self.namespaces.iter().map(AsFd::as_fd).collect()
    }
}
