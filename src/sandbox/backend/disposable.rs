//! What the `local` back end does differently in the `disposable` profile: commands are held to the
//! process and memory limits, and get none of the providers' keys.

use nix::sys::prctl;

use crate::model;
use crate::policy::environment::Variables;
use crate::problem::Problem;
use crate::sandbox::jail::sys;
use crate::sandbox::jail::wire::TreeLimits;
use crate::sandbox::process::memory_limit_mb;
use crate::workspace::Workspace;

/// Keeps commands from reading the key in Backstay's `/proc` entry, and keeps what outlives Backstay from
/// holding a pipe of its caller's open.
pub fn shield_backstay() -> Result<(), Problem> {
    prctl::set_dumpable(false)
        .and_then(|()| sys::close_others_on_exec())
        .map_err(|error| Problem::caused("cannot keep Backstay apart from commands", &error))
}

/// The container's other variables are meant for the task, so they pass.
pub fn environment(workspace: &Workspace) -> Variables {
    let keys = model::secret_variables().chain(["BACKSTAY_API_KEY"]);
    workspace.variables.clone().without(keys, &workspace.settings.sandbox)
}

pub fn limits(workspace: &Workspace) -> TreeLimits {
    TreeLimits {
        processes: workspace.settings.sandbox.limits.processes,
        memory: memory_limit_mb(workspace).saturating_mul(1 << 20),
    }
}
