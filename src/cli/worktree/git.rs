//! Runs git for `--worktree`. A repository can make git run anything, so each script is a call in the sandbox,
//! under the guard, and a turn that `undo` takes back if it changes the user's files.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::call::{Pending, Runner, Unattended};
use crate::cli::app::App;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::policy::exit::Grant;
use crate::problem::Problem;
use crate::protocol::CallStatus;
use crate::sandbox::{Invocation, Launch, Role, Sandbox, backend};
use crate::tools::{Changes, Context, Failure, Outcome, Tool, Toolbox, Traits, process};
use crate::undo::NewTurn;
use crate::workspace::Workspace;

#[derive(Default)]
pub struct Script {
    /// For bash, which stops at the first command that fails.
    pub text: &'static str,
    pub arguments: Vec<String>,
    pub only_reads: bool,
    /// A folder beyond the checkout that it fills.
    pub fills: Option<PathBuf>,
    /// The title under which `undo` finds it.
    pub turn: Option<String>,
}

/// What a script printed.
pub struct Said {
    pub output: String,
    pub status: Option<i32>,
}

impl Script {
    pub async fn run_in(self, top: &Path, app: &App) -> Result<Said, Problem> {
        let workspace = workspace_for_git(top, app)?;
        let runner = Runner::passing(Sandbox::passing(workspace.clone())?);
        runner.tools.sandbox.open()?;
        let is_turn = self.turn.is_some();
        if let Some(title) = &self.turn {
            runner.tools.undo.announce_turn(NewTurn::new(&workspace, None, title.clone()));
        }
        let notices = Rc::new(RefCell::new(String::new()));
        let heard = notices.clone();
        let client = Unattended::with_notices(workspace.clone(), move |text| {
            *heard.borrow_mut() += &format!("\n{text}")
        });
        let pending = Pending::new("", "git", Default::default(), Ok(Arc::new(self)));
        let ended = runner.run(&pending, &client).await;
        if is_turn {
            runner.with_recorder(move |recorder| recorder.finish_turn(&workspace)).await?;
        }
        let ended = ended.ok_or_else(|| Problem::failed("git did not start"))?;
        let output = ended.result.output.trim_end().to_owned() + &notices.take();
        ended.problem.map_or(Ok(Said { output, status: ended.result.exit_code }), Err)
    }

    /// Gives its output, or fails with that as the cause.
    pub async fn succeed_in(self, top: &Path, app: &App, what: &str) -> Result<String, Problem> {
        let said = self.run_in(top, app).await?;
        match said.status {
            Some(0) => Ok(said.output),
            _ => Err(Problem::failed(format!("cannot {what}: {}", said.output))),
        }
    }
}

/// The whole checkout, on the host: in a container, git would record the container's paths.
fn workspace_for_git(top: &Path, app: &App) -> Result<Workspace, Problem> {
    let mut workspace = app.workspace_at(top)?.0;
    workspace.adopt_folder()?;
    if workspace.capabilities.image.is_some() {
        workspace.settings.sandbox.backend = Default::default();
        workspace.capabilities = backend::capabilities(&workspace.settings);
    }
    // The paths in its output are for the user, and some are read back.
    workspace.settings.workspace.expose_paths = true;
    Ok(workspace)
}

impl Tool for Script {
    fn name(&self) -> &str {
        "git"
    }

    fn title(&self) -> String {
        self.name().to_owned()
    }

    fn traits(&self) -> Traits {
        Traits {
            is_users_own: true,
            is_read_only: self.only_reads,
            is_screened: false,
            changes: Changes::Journaled,
            ..Traits::default()
        }
    }

    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::default())
    }

    fn scope(&self, _: &Toolbox, _: &Context) -> Option<Scope> {
        let grants = self.fills.iter().cloned().map(Grant::Write).collect();
        (!self.only_reads).then(|| Scope { grants, ..Scope::default() })
    }

    fn run(&self, tools: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let workspace = &context.workspace;
        let script = format!("set -eo pipefail\n{}", self.text);
        let words = [&script, "bash"].into_iter().chain(self.arguments.iter().map(String::as_str));
        let (output, streams) = process::streams(None)?;
        let invocation = Invocation::new(
            process::bash(&Vec::from_iter(words))?,
            workspace.folder.clone(),
            streams,
        );
        let scope =
            self.scope(tools, context).unwrap_or(Scope { read_only: true, ..Scope::default() });
        let launch = Launch::new(scope, invocation, Role::Alone).adjusting(|plan| {
            plan.environment.set_unattended();
            plan.environment.set("GIT_OPTIONAL_LOCKS", "0");
        });
        let (process, view) = process::start(&tools.sandbox, &tools.undo, launch, None)?;
        let limit = Duration::from_secs(workspace.settings.sandbox.limits.timeout_s);
        let (output, finished) = process::collect(process, output, limit, &view.scratch, context);
        match finished.cut {
            None => Ok(Outcome {
                exit_code: Some(finished.status),
                ..Outcome::with_status(CallStatus::Ok, output)
            }),
            Some(_) => Ok(process::outcome(output, Vec::new(), finished, workspace)),
        }
    }
}
