//! The `bwrap` back end, and the default. A conversation has user, network and mount namespaces of its own,
//! which bubblewrap makes. Each command joins them, gets further ones with a tree that is mounted from its
//! plan, and runs under Landlock and seccomp.
//!
//! Start at `Bwrap::start` in `launching`. `namespaces` has the *holder*, which keeps the
//! conversation's namespaces alive. `orders` and `mounts` say what the launcher builds, and `watch`
//! keeps that whole while the command runs.

mod caches;
pub mod diagnose;
mod helpers;
mod launching;
mod mounts;
mod namespaces;
mod orders;
mod spare;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::{OnceLock, Weak};

pub use launching::Bwrap;

use super::interface::{Backend, Check, Description};
use super::kernel;
use crate::config::Settings;
use crate::diagnostics::OrLog;
use crate::planner::{Namespaces, Planner, Scope, View};
use crate::problem::Problem;
use crate::sandbox::egress::ports::Ports;
use crate::sandbox::jail;
use crate::sandbox::journal::mediator::Opening;
use crate::sandbox::launch::Launch;
use crate::sandbox::process::{Process, launcher};
use crate::workspace::Workspace;
use crate::workspace::capabilities::{self, Capabilities, JobSees, TemporaryFolder};

impl Backend for Bwrap {
    fn capabilities(&self, _: &Settings) -> Capabilities {
        Capabilities {
            confines: true,
            has_supervisor: true,
            covers_paths: true,
            overlays_host: true,
            forces_proxy: true,
            job_sees: JobSees::Nothing,
            ports: capabilities::Ports::Published,
            temporary_folder: TemporaryFolder::InNamespaces,
            image: None,
            writable: None,
            is_optional: self.is_optional,
        }
    }

    fn describe(&self, _: &Settings) -> Description {
        Description {
            label: "bwrap".into(),
            ready: format!("bwrap, Landlock ABI {} and seccomp: ready", jail::landlock_abi()),
            enforced_by: "namespaces, Landlock and seccomp all apply".into(),
            for_model: Vec::new(),
        }
    }

    fn launch(
        &mut self,
        planner: &mut Planner,
        launch: Launch,
    ) -> Result<(Process, View), Problem> {
        self.cap_layers(planner);
        self.is_measured = false;
        // What a running job could see, this call could read from its output.
        self.mend(planner);
        self.start(planner, launch)
    }

    fn open(&mut self, planner: &mut Planner) -> Result<(), Problem> {
        self.hold(planner)
    }

    fn probe(&mut self, planner: &mut Planner) -> Result<bool, Problem> {
        self.prove(planner)
    }

    fn reconfigure(&mut self, old: &Settings, new: &Settings) {
        let old = &old.sandbox;
        let new = &new.sandbox;
        let fits = old.backend == new.backend
            && old.bwrap == new.bwrap
            && old.caches == new.caches
            && old.cache_mode == new.cache_mode
            && old.limits.tmp_mb == new.limits.tmp_mb;
        self.holder.take_if(|_| !fits);
    }

    fn requirements(&self, workspace: &Workspace) -> Vec<Check> {
        vec![
            Check::new(
                "bubblewrap",
                diagnose::find_bwrap(workspace).map(|path| path.display().to_string()),
            ),
            Check::new("landlock", kernel::check_landlock().map(|abi| format!("ABI {abi}"))),
        ]
    }

    fn may_need_repair(&self, workspace: &Workspace) -> bool {
        diagnose::find_bwrap(workspace).is_err()
            || diagnose::switches_that_are_off().next().is_some()
            || diagnose::apparmor_restricts()
    }

    fn lend_settings(&self, theirs: &Workspace, settings: &mut Settings) {
        let found = diagnose::find_bwrap(theirs).or_log();
        settings.sandbox.bwrap = found.map(|bwrap| bwrap.to_string_lossy().into_owned());
    }

    fn namespaces(&self) -> Option<&dyn Namespaces> {
        self.holder.as_ref().map(|holder| holder as _)
    }

    fn private_caches(&self) -> Vec<(PathBuf, String)> {
        let failures = self.holder.iter().flat_map(|holder| holder.caches.failures());
        failures.map(|(path, why)| (path.to_owned(), why.to_owned())).collect()
    }

    fn ports(&mut self, starts: bool) -> Result<Option<&mut Ports>, Problem> {
        let Some(holder) = &mut self.holder else { return Ok(None) };
        if starts && holder.ports.is_none() {
            holder.ports = Some(Ports::start(&holder.namespaces())?);
        }
        Ok(holder.ports.as_mut())
    }

    fn start_spares(&mut self, planner: &mut Planner, plain: &Scope) {
        if self.holder.is_none() || planner.overlays.is_some() {
            return;
        }
        self.cap_layers(planner);
        for scope in self.spares.lacking(plain) {
            // A failure shows again in the call.
            if let Some(spare) = self.make_spare(planner, scope).or_log() {
                self.spares.add(spare);
            }
        }
    }

    fn drop_spares(&mut self) {
        self.spares.discard();
    }

    fn has_mounts_to_mend(&self) -> bool {
        !self.watched.is_empty()
    }

    fn mend(&mut self, planner: &mut Planner) {
        self.watched.extract_if(.., |it| !it.is_running()).for_each(launcher::drop_aside);
        planner.catch_up();
        for watched in &mut self.watched {
            watched.look(planner, self.holder.as_ref());
        }
    }

    fn make_job(&mut self, fault: &Weak<OnceLock<String>>) {
        self.watched.iter_mut().filter(|it| it.is_of(fault)).for_each(|it| it.is_job = true);
    }

    fn protect_new_floors(&mut self, planner: &mut Planner) -> bool {
        let jobs = self.watched.iter_mut().filter(|watched| watched.is_writing_job());
        jobs.map(|job| job.protect_new_floors(planner, self.holder.as_ref())).count() > 0
    }

    fn open_floor(
        &mut self,
        planner: &mut Planner,
        asker: &Weak<OnceLock<String>>,
        floor: &Path,
        opening: Opening,
    ) -> Result<(), Problem> {
        // To every other command, the floor may vanish.
        self.watched.iter_mut().for_each(|watched| watched.let_vanish(floor));
        match (self.watched.iter_mut().find(|watched| watched.is_of(asker)), &self.holder) {
            (Some(own), Some(holder)) => own.open_floor(floor, opening, planner, holder),
            _ => Ok(()),
        }
    }
}
