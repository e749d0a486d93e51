//! The `local` back end: no sandbox. Commands have the user's full rights, and only the file tools keep
//! to the plan. A command's tree still ends with its call, except in the profile that `disposable` serves.

use super::interface::{Backend, Description};
use super::{disposable, given_files};
use crate::config::Settings;
use crate::planner::{Planner, View};
use crate::problem::Problem;
use crate::sandbox::jail::wire::Guest;
use crate::sandbox::launch::Launch;
use crate::sandbox::process::Process;
use crate::sandbox::process::launcher::Launcher;
use crate::workspace::capabilities::{Capabilities, JobSees, Ports, TemporaryFolder};

pub struct Local;

impl Backend for Local {
    fn capabilities(&self, _: &Settings) -> Capabilities {
        Capabilities {
            confines: false,
            has_supervisor: false,
            // The file tools can.
            covers_paths: true,
            overlays_host: false,
            forces_proxy: false,
            job_sees: JobSees::Variables,
            ports: Ports::OnHost,
            temporary_folder: TemporaryFolder::Hosts,
            image: None,
            writable: None,
            is_optional: false,
        }
    }

    fn describe(&self, settings: &Settings) -> Description {
        let caution = "There is no sandbox: commands run on the user's machine with their full rights, and see secrets. Take care.";
        Description {
            label: "no sandbox".into(),
            ready: "local: no sandbox; commands have your full rights".into(),
            enforced_by: "there is no sandbox: commands have your full rights".into(),
            for_model: Vec::from_iter((!settings.sandbox.is_disposable).then(|| caution.into())),
        }
    }

    fn open(&mut self, planner: &mut Planner) -> Result<(), Problem> {
        if planner.workspace.is_disposable() { disposable::shield_backstay() } else { Ok(()) }
    }

    fn launch(
        &mut self,
        planner: &mut Planner,
        launch: Launch,
    ) -> Result<(Process, View), Problem> {
        let call = planner.folder.for_call();
        let mut view = planner.view(&launch.scope, None, &call.path)?;
        let workspace = view.workspace.clone();
        let is_disposable = workspace.is_disposable();
        view.plan.environment = match is_disposable {
            true => disposable::environment(&workspace),
            false => workspace.variables.outside(),
        };
        view.plan.environment.set("SCRATCH", &view.scratch);
        (launch.adjust)(&mut view.plan);
        let (invocation, given) =
            given_files::write_given_files(&mut view, &launch.invocation, &planner.folder)?;
        let on_open_machine = is_disposable.then(|| disposable::limits(&workspace));
        let guest = Guest { proxy: None, spare_bash: Vec::new(), on_open_machine };
        let mut process =
            Process::guest(Launcher::start()?, &invocation, &view.plan.environment, guest, None)?;
        process.keep(given);
        process.leaves_stragglers = is_disposable;
        Ok((process, view))
    }

    fn probe(&mut self, _: &mut Planner) -> Result<bool, Problem> {
        Ok(false)
    }
}
