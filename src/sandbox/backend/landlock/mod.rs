//! The `landlock` back end: Landlock and seccomp with no namespace, and so with no mounts. It is for
//! machines on which bubblewrap may not make a user namespace.
//!
//! Nothing can be taken out of a folder that Landlock has opened, so it cannot mask a file in the
//! project. Start at `launch` below; `rules` says what is allowed.

mod rules;

use std::path::Path;

use super::interface::{Backend, Check, Description};
use super::{closing, given_files, kernel};
use crate::config::Settings;
use crate::planner::{Planner, View};
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;
use crate::sandbox::egress::{certificates, proxy_setup};
use crate::sandbox::jail;
use crate::sandbox::jail::wire::{Confinement, Journal, Program, Proxy};
use crate::sandbox::journal::{self, hard_links};
use crate::sandbox::launch::Launch;
use crate::sandbox::process::launcher::Launcher;
use crate::sandbox::process::{self, Process};
use crate::workspace::Workspace;
use crate::workspace::capabilities::{Capabilities, JobSees, Ports, TemporaryFolder};

pub struct Landlock;

impl Backend for Landlock {
    fn capabilities(&self, _: &Settings) -> Capabilities {
        Capabilities {
            confines: true,
            has_supervisor: true,
            covers_paths: false,
            overlays_host: false,
            forces_proxy: true,
            job_sees: JobSees::Processes,
            ports: Ports::OnHost,
            temporary_folder: TemporaryFolder::InVariable,
            image: None,
            writable: None,
            is_optional: false,
        }
    }

    fn describe(&self, _: &Settings) -> Description {
        Description {
            label: "landlock: no project masks or floors".into(),
            ready: format!("Landlock ABI {} and seccomp, with no namespaces: ready; `backstay sandbox check` lists what it cannot enforce", jail::landlock_abi()),
            enforced_by: "Landlock and seccomp apply, and no namespace".into(),
            for_model: vec!["/tmp is read-only here; use $TMPDIR. Secrets cannot be opened, and masked files in the project must not be.".into()],
        }
    }

    fn launch(
        &mut self,
        planner: &mut Planner,
        launch: Launch,
    ) -> Result<(Process, View), Problem> {
        let call = planner.folder.for_call();
        let mut view = planner.view(&launch.scope, None, &call.path)?;
        let workspace = view.workspace.clone();
        let folder = &planner.folder;
        rules::redirect(&mut view.plan, &workspace, folder)
            .map_err(|error| Problem::caused("cannot make the private caches", &error))?;
        certificates::show_users(&mut view.plan, &workspace);
        (launch.adjust)(&mut view.plan);
        let (proxy, setup) = proxy_setup::bare_proxy(&mut view, &launch, folder, &call)?;
        let (invocation, given) =
            given_files::write_given_files(&mut view, &launch.invocation, folder)?;
        if journal::is_available(&workspace) {
            hard_links::unshare_granted_files(&view.plan, &workspace)?;
        } else {
            hard_links::unshare_ahead(&view.plan, &workspace)?;
        }
        let (mut plan, placeholders) = rules::in_place(&view.plan, &workspace, folder)?;
        closing::hide_without_mounts(&mut plan);
        let program = Program {
            confinement: Some(confinement(&plan, &workspace, proxy, launch.is_job())),
            ..process::program(&invocation, &plan.environment)
        };
        let mut process = Launcher::start()
            .and_then(|launcher| Process::start(launcher, program, &invocation, Some(setup)))
            .map_err(|failure| failure.within("this command's sandbox did not start"))?;
        process.keep((call, given, placeholders));
        Ok((process, view))
    }

    fn open(&mut self, _: &mut Planner) -> Result<(), Problem> {
        kernel::check_landlock().map(drop)
    }

    fn requirements(&self, _: &Workspace) -> Vec<Check> {
        vec![Check::new("landlock", kernel::check_landlock().map(|abi| format!("ABI {abi}")))]
    }
}

/// `plan` has each folder at its real place.
fn confinement(plan: &Plan, workspace: &Workspace, proxy: Proxy, is_job: bool) -> Confinement {
    let writable =
        || plan.regions().filter(|(path, region)| region.access == Access::Write && path.exists());
    let is_private = |(path, region): &(&Path, &Region)| {
        region.backing != Backing::Host && !path.starts_with("/dev")
    };
    let journal = || Journal { refuses: true, ..journal::order(plan, is_job) };
    Confinement {
        writable: writable().map(|(path, _)| path.into()).collect(),
        private: writable().filter(is_private).map(|(path, _)| path.into()).collect(),
        shared: Vec::new(),
        sockets: plan.sockets.iter().map(Into::into).collect(),
        processes: u64::MAX,
        memory: u64::MAX,
        niceness: jail::niceness() + 10,
        journal: workspace.settings.undo.journal.then(journal),
        masks: Vec::new(),
        unshared: Some(rules::rules(plan)),
        proxy: Some(proxy),
    }
}
