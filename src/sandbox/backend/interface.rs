//! What a back end implements. Three methods are required: its capabilities, its words, and a launch.
//! The others have defaults that suit a back end with no state and no mounts.

use std::path::{Path, PathBuf};
use std::sync::{OnceLock, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::config::Settings;
use crate::planner::{Namespaces, Planner, Scope, View};
use crate::problem::Problem;
use crate::protocol::Mode;
use crate::sandbox::egress::ports::Ports;
use crate::sandbox::journal::mediator::Opening;
use crate::sandbox::launch::{Invocation, Launch, Role, null_streams};
use crate::sandbox::process::Process;
use crate::workspace::Workspace;
use crate::workspace::capabilities::Capabilities;
use crate::workspace::locations::bash;

const PROBE_PATIENCE: Duration = Duration::from_secs(60);

/// Only the worker's thread calls the methods that take a `Planner`, since the kernel ends a sandbox
/// with the thread that started it.
pub trait Backend: Send {
    fn capabilities(&self, settings: &Settings) -> Capabilities;

    fn describe(&self, settings: &Settings) -> Description;

    /// Plans the command for its scope, and starts it under that plan.
    fn launch(&mut self, planner: &mut Planner, launch: Launch)
    -> Result<(Process, View), Problem>;

    // Getting ready.

    /// Gets what the first launch would lack, such as an image, or says why there can be none.
    fn fetch(
        &self,
        _: &Workspace,
        _: &CancellationToken,
        _: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<(), Problem> {
        Ok(())
    }

    /// Sets up what all the conversation's commands share, unless that is there.
    fn open(&mut self, _: &mut Planner) -> Result<(), Problem> {
        Ok(())
    }

    /// Proves that a command starts, with one that does nothing. Says whether it had a journal.
    fn probe(&mut self, planner: &mut Planner) -> Result<bool, Problem> {
        let settings = &planner.workspace.settings;
        let name = settings.sandbox.backend.name();
        let scope =
            Scope { read_only: settings.permissions.mode == Mode::Plan, ..Scope::default() };
        let invocation = Invocation::new(
            vec![bash()?.into(), "-c".into(), ":".into()],
            "/".into(),
            null_streams()?,
        );
        let (process, _) = self.launch(planner, Launch::new(scope, invocation, Role::Alone))?;
        let has_journal = process.has_journal();
        match process.wait(None, Some(PROBE_PATIENCE), &CancellationToken::new(), &mut |_| {}).status {
            0 => Ok(has_journal),
            status => Err(Problem::failed(format!("the {name} sandbox cannot start: bash ended with status {status} in it"))
                .fix("`backstay sandbox check` tests it; an image must be for this machine's architecture")),
        }
    }

    /// Lets go of what was set up for the old settings, and does not fit the new ones.
    fn reconfigure(&mut self, _old: &Settings, _new: &Settings) {}

    /// The user and the group that commands run as, where those are not Backstay's own.
    fn owner(&self, _: &Workspace) -> Option<(u32, u32)> {
        None
    }

    /// Why commands cannot write the project although their plan lets them, if that is so.
    fn ownership_warning(&self, workspace: &Workspace) -> Option<String> {
        use std::os::unix::fs::MetadataExt;
        // Root gives up its rights over other users' files in the sandbox.
        let found = workspace.project.path.metadata().ok()?;
        let is_foreign = !crate::fs::files::is_ours(&found) && found.mode() & 0o002 == 0;
        (is_foreign && workspace.capabilities.confines && nix::unistd::geteuid().is_root()).then(|| {
            format!("{} belongs to another user, and root has no rights over it in the sandbox, so commands cannot write it; start Backstay as its owner", workspace.dirs.show(&workspace.project.path))
        })
    }

    // For `backstay sandbox check`.

    /// What the machine must have.
    fn requirements(&self, _: &Workspace) -> Vec<Check> {
        Vec::new()
    }

    /// Whether the machine shows a cause that `sandbox setup` mends. It starts no process, so it only suspects.
    fn may_need_repair(&self, _: &Workspace) -> bool {
        false
    }

    /// Copies into the self-test's settings what only the user's own can tell, such as where a program lies.
    fn lend_settings(&self, _theirs: &Workspace, _: &mut Settings) {}

    /// How a script runs Backstay's binary, where that cannot be shown at a path of our choice.
    fn own_command(&self) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    // For a back end whose commands share namespaces.

    fn namespaces(&self) -> Option<&dyn Namespaces> {
        None
    }

    /// The caches that are private for want of an overlay, and why.
    fn private_caches(&self) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    /// The conversation's servers. `None` unless it has asked about them before, or `starts` is set.
    fn ports(&mut self, _starts: bool) -> Result<Option<&mut Ports>, Problem> {
        Ok(None)
    }

    /// Starts the sandboxes that the next calls are likely to need. A call with no exit has this scope.
    fn start_spares(&mut self, _: &mut Planner, _plain: &Scope) {}

    fn drop_spares(&mut self) {}

    /// Whether a command runs whose mounts can fall away, so that `mend` is due every few milliseconds.
    fn has_mounts_to_mend(&self) -> bool {
        false
    }

    fn mend(&mut self, _: &mut Planner) {}

    /// The running command that `fault` stands for has become a job.
    fn make_job(&mut self, _fault: &Weak<OnceLock<String>>) {}

    /// Makes the floors that have appeared since read-only for running jobs. Says whether any job runs.
    fn protect_new_floors(&mut self, _: &mut Planner) -> bool {
        false
    }

    /// Lifts a floor for the running command that `asker` stands for.
    fn open_floor(
        &mut self,
        _: &mut Planner,
        _asker: &Weak<OnceLock<String>>,
        _floor: &Path,
        _: Opening,
    ) -> Result<(), Problem> {
        Ok(())
    }
}

/// A back end in words.
pub struct Description {
    /// For the footer, such as `bwrap`.
    pub label: String,
    /// For `backstay status`, once a command has started.
    pub ready: String,
    /// For `backstay sandbox check`: what holds a command that has started.
    pub enforced_by: String,
    /// What the model must know beyond the system prompt, a sentence each.
    pub for_model: Vec<String>,
}

/// One row of `backstay sandbox check`.
pub struct Check {
    pub name: String,
    pub result: Result<String, Problem>,
}

impl Check {
    pub fn new(name: &str, result: Result<String, Problem>) -> Self {
        Self { name: name.to_owned(), result }
    }
}

/// How far `Backend::fetch` has come.
pub struct Progress {
    pub percent: u64,
    /// With a bar, for a line that is drawn again and again.
    pub line: String,
}
