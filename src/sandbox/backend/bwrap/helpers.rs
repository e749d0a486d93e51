//! Runs short commands of Backstay's own in the sandbox, and gives the planner the conversation's namespaces.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::namespaces::{NamespaceHolder, again_if_stale};
use super::orders;
use crate::diagnostics::OrLog;
use crate::planner::Namespaces;
use crate::planner::layers::HomeLayer;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Region};
use crate::problem::Problem;
use crate::sandbox::jail::wire::{Failure, Program, Step, Volume};
use crate::sandbox::process::{self, Process};
use crate::workspace::locations::SYSTEM_FOLDERS;
use crate::workspace::{Folder, Workspace};

/// What a helper that succeeded leaves.
pub struct Captured {
    output: Vec<u8>,
    pub had_journal: bool,
}

/// Runs a helper with nothing of the user's writable. `None` if it started, and failed.
pub fn capture(
    mut plan: Plan,
    workspace: &Workspace,
    holder: &NamespaceHolder,
    folder: &Folder,
    arguments: Vec<OsString>,
    input: &[u8],
) -> Result<Option<Captured>, Failure> {
    for root in plan.write_roots().map(Path::to_owned).collect::<Vec<_>>() {
        plan.set(root, Region::new(Access::Read, "a helper only looks"));
    }
    plan.environment.set("PATH", SYSTEM_FOLDERS.join(":"));
    let (reader, invocation) =
        process::piped(arguments, "/".as_ref(), input).step("make a pipe")?;
    let call = folder.for_call();
    let program = || Program {
        confinement: Some(orders::confinement(&plan, workspace, holder, folder, None, false)),
        ..process::program(&invocation, &plan.environment)
    };
    let process = again_if_stale(|| {
        let entry = orders::entry(&plan, &[], None, holder, folder, &call.path);
        Process::start(holder.enter(entry)?, program(), &invocation, None)
    })?;
    let had_journal = process.has_journal();
    Ok(process.collect(reader).map(|output| Captured { output, had_journal }))
}

impl Namespaces for NamespaceHolder {
    fn root(&self) -> &Arc<OwnedFd> {
        &self.root
    }

    fn temporary_folders(&self) -> Vec<(&'static Path, PathBuf)> {
        self.temporary.clone()
    }

    fn home_layer(&self) -> Option<HomeLayer> {
        self.caches.home_layer()
    }

    fn add_caches(&self, plan: &mut Plan, roots: &[&Path], call: &Path) -> io::Result<()> {
        self.caches.add_to(plan, roots, call)
    }

    fn mount_overlay(&self, at: &Path, lower: &Path, layer: &Path) -> Result<(), Problem> {
        self.prepare_one(Volume::Overlay {
            at: at.into(),
            lower: lower.into(),
            layer: layer.into(),
        })
    }

    fn refresh_overlay(&self, at: &Path) -> Result<(), Problem> {
        self.prepare_one(Volume::Refreshed { at: at.into() })
    }

    fn run_helper(
        &self,
        plan: Plan,
        workspace: &Workspace,
        folder: &Folder,
        arguments: Vec<OsString>,
        input: &[u8],
    ) -> Option<Vec<u8>> {
        Some(capture(plan, workspace, self, folder, arguments, input).or_log()??.output)
    }
}
