//! The back ends that Assay's users name and Backstay does not have. Each step gives a plain refusal.

use tokio_util::sync::CancellationToken;

use super::bwrap::Bwrap;
use super::interface::{Backend, Check, Description, Progress};
use crate::config::{BackendName, Settings};
use crate::planner::{Planner, View};
use crate::problem::Problem;
use crate::sandbox::launch::Launch;
use crate::sandbox::process::Process;
use crate::workspace::Workspace;
use crate::workspace::capabilities::Capabilities;

pub struct Unavailable(pub BackendName);

impl Unavailable {
    fn refusal(&self) -> Problem {
        Problem::failed(format!("the {} sandbox is not available", self.0.name()))
            .fix("use --sandbox bwrap or docker, or --sandbox auto, which asks before each command when bwrap cannot run")
    }
}

impl Backend for Unavailable {
    /// The capabilities of the default, so that `status` and `explain` still have a plan to
    /// describe.
    fn capabilities(&self, settings: &Settings) -> Capabilities {
        Bwrap::default().capabilities(settings)
    }

    fn describe(&self, settings: &Settings) -> Description {
        Description { label: self.0.name().into(), ..Bwrap::default().describe(settings) }
    }

    fn launch(&mut self, _: &mut Planner, _: Launch) -> Result<(Process, View), Problem> {
        Err(self.refusal())
    }

    fn fetch(
        &self,
        _: &Workspace,
        _: &CancellationToken,
        _: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<(), Problem> {
        Err(self.refusal())
    }

    fn open(&mut self, _: &mut Planner) -> Result<(), Problem> {
        Err(self.refusal())
    }

    fn requirements(&self, _: &Workspace) -> Vec<Check> {
        vec![Check::new("bubblewrap", Err(self.refusal()))]
    }
}
