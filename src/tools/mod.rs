//! The tools that the model calls. They say which exits a call needs, and run it once that is settled.

mod closed;
mod facts;
mod fetch;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gates;
mod host_losses;
mod install;
mod jobs;
pub mod knowledge;
mod losses;
mod marks;
pub mod mcp;
mod needs;
mod output;
mod outside_run;
mod oversight;
mod pictures;
mod prepare;
mod process;
mod programs;
mod publishing;
pub mod python;
mod rehearsal;
mod request;
mod secrets;
mod shell;
mod shell_outside;
mod shell_script;
mod shell_state;
mod terminal;
mod writable;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

pub use closed::heed_credential;
pub use jobs::JobNews;
pub use losses::{refuse_loss, refuse_unsaved};
pub use oversight::Oversight;
pub use prepare::Explainer;
pub use request::Request;
pub use shell::named_paths;
pub use terminal::Prompt;

use crate::net::Doorman;
use crate::policy::exit::{Exit, Grant};
use crate::problem::Problem;
use crate::protocol::{CallStatus, FileDiff, Image, OutsideRun, Seen};
use crate::sandbox::guard::Quarantined;
use crate::sandbox::{Sandbox, Scope, Site};
use crate::sync::lock;

pub const SPECS: &str = include_str!("../../assets/tools.json");

#[derive(Debug, Default)]
pub struct Outcome {
    pub status: CallStatus,
    /// For the model.
    pub output: String,
    pub images: Vec<Image>,
    /// Our own sentences for the model. They follow the output, whatever screening makes of that.
    pub remarks: Vec<String>,
    /// A few words for the user.
    pub summary: String,
    pub exit_code: Option<i32>,
    /// Where it worked, so that the guides of that folder apply.
    pub folder: Option<PathBuf>,
    pub diffs: Vec<FileDiff>,
    /// The files that a file tool wrote.
    pub edited: Vec<PathBuf>,
    pub blocked: Vec<String>,
    pub quarantined: Vec<Quarantined>,
    /// In a rehearsal: the exits that would have opened what blocked the command.
    pub wanted: Vec<Exit>,
    /// For a contained command: the folders that it could write, and the hosts that it reached.
    pub reach: Option<(Vec<String>, Vec<String>)>,
    /// The hosts that `fetch_url` reached.
    pub fetched_from: Vec<String>,
    pub seen: Seen,
}

impl Outcome {
    pub fn ok(output: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { output: output.into(), summary: summary.into(), ..Self::default() }
    }

    pub fn with_status(status: CallStatus, output: impl Into<String>) -> Self {
        Self { status, output: output.into(), ..Self::default() }
    }

    pub fn interrupted() -> Self {
        Self::with_status(CallStatus::Interrupted, "interrupted by the user before it ran")
    }

    pub fn failed(output: impl Into<String>) -> Self {
        Self::with_status(CallStatus::Failed, output)
    }
}

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        Self::failed(problem.to_string())
    }
}

/// What must be settled before a call runs.
#[derive(Default)]
pub struct Prepared {
    pub exits: Vec<Exit>,
    /// The edits that it would make.
    pub diffs: Vec<FileDiff>,
    /// The programs and scripts that a command names.
    pub programs: Vec<Program>,
    /// Whether some of the line cannot be read, as a script or `make` cannot.
    pub opaque: bool,
    /// For a line that installs packages: what it reaches with no question.
    pub install: Option<install::Allowance>,
    /// It runs code on the host that the command policy cannot read.
    pub is_unchecked: bool,
    /// For a run outside: where it starts, and what an answer for the conversation would cover.
    pub outside_folder: Option<PathBuf>,
    pub outside_run: Option<OutsideRun>,
}

impl Prepared {
    pub fn leaves(&self) -> bool {
        self.exits.iter().any(|exit| exit.grant == Grant::Outside)
    }
}

#[derive(Debug, Clone)]
pub struct Program {
    pub name: String,
    /// Where it really lies, if it is found.
    pub path: Option<PathBuf>,
    /// Whether the sandbox wrote it, or could have.
    pub untrusted: bool,
}

/// What a call runs with.
#[derive(Clone)]
pub struct Context {
    pub site: Arc<Site>,
    pub read_only: bool,
    /// False when there is no sandbox.
    pub contained: bool,
    pub is_rehearsal: bool,
    pub granted: Vec<Exit>,
    /// The grants that later calls get too.
    pub lasting: Vec<Grant>,
    /// False if the reviewer allowed what was granted.
    pub is_users_choice: bool,
    pub install: Option<install::Allowance>,
    pub turn: u32,
    /// The versions of files that the model knows.
    pub seen: Arc<Seen>,
    pub stop: CancellationToken,
    /// Follows `stop` when the user will not wait for a command to clean up.
    pub kill: CancellationToken,
    /// Takes a command's output as it comes.
    pub live: Arc<dyn Fn(String) + Send + Sync>,
    /// Decides the exits that come up while a command runs.
    pub doorman: Doorman,
    /// Takes what a run outside asks on its terminal. `None` with nobody attached.
    pub prompts: Option<tokio::sync::mpsc::UnboundedSender<Prompt>>,
}

impl Context {
    fn scope(&self, named: Vec<PathBuf>) -> Scope {
        Scope {
            read_only: self.read_only,
            named,
            opened: Vec::new(),
            grants: self.granted.iter().map(|exit| exit.grant.clone()).collect(),
        }
    }

    /// The granted folders that the call may remove, and not only fill or empty.
    fn removable(&self) -> Vec<PathBuf> {
        let path = |exit: &Exit| match &exit.grant {
            Grant::Write(path) if exit.takes_folder => Some(path.clone()),
            _ => None,
        };
        self.granted.iter().filter_map(path).collect()
    }
}

/// A conversation's tools. Its methods block.
pub struct Toolbox {
    // Jobs and servers are stopped before their sandbox goes.
    pub jobs: jobs::Jobs,
    pub mcp: mcp::Servers,
    shell: Mutex<shell_state::ShellState>,
    versions: files::seen::Versions,
    fetcher: fetch::Fetcher,
    installs: install::Installs,
    opened: SystemTime,
    pub oversight: Oversight,
    pub sandbox: Sandbox,
}

impl Toolbox {
    pub fn new(sandbox: Sandbox, news: impl Fn(JobNews) + Send + Sync + 'static) -> Self {
        Self {
            jobs: jobs::Jobs::new(Arc::new(news)),
            mcp: mcp::Servers::default(),
            shell: Mutex::default(),
            versions: files::seen::Versions::default(),
            fetcher: fetch::Fetcher::default(),
            installs: install::Installs::default(),
            opened: SystemTime::now(),
            oversight: Oversight::default(),
            sandbox,
        }
    }

    /// Whether anything can write between calls.
    pub fn has_jobs(&self) -> bool {
        self.jobs.running() > 0 || self.mcp.has_writers()
    }

    /// Changes nothing. `Err` ends the call with that outcome.
    pub fn prepare(&self, request: &Request, context: &Context) -> Result<Prepared, Box<Outcome>> {
        let mut prepared = self
            .find_exits(request, context)
            .map_err(|failure| Box::new(Outcome::from(failure)))?;
        if let Some(policy) = &context.site.policy {
            policy.settle(&mut prepared.exits);
        }
        Ok(prepared)
    }

    fn find_exits(&self, request: &Request, context: &Context) -> Result<Prepared, Failure> {
        marks::check_code(request)?;
        let mut prepared = match request {
            Request::Shell(shell) => prepare::prepare(self, shell, context)?,
            Request::Hook(hook) => prepare::hook(hook, context),
            Request::File(file) => files::prepare(&self.sandbox, file, context)?,
            Request::Mcp(call) => {
                let gated = gates::of_mcp(call, &context.site, &self.sandbox)?;
                let exits = gated.into_iter().chain(mcp::call::bar(self, call, context)?).collect();
                Prepared { exits, ..Prepared::default() }
            }
            _ => {
                let gating = gates::gating(request.tool(), &context.site)?;
                let mut exits = Vec::from_iter(gating.exit(gating.of_tool(), None));
                if let Request::Fetch(fetch) = request {
                    exits.extend(self.fetcher.exit(fetch, context));
                }
                Prepared { exits, ..Prepared::default() }
            }
        };
        gates::add_cautions(request, &mut prepared, &context.site)?;
        secrets::prepare(self, request, context, prepared)
    }

    pub fn run(&self, request: &Request, context: &Context) -> Outcome {
        if context.is_rehearsal {
            return self.execute(request, context);
        }
        let folder = lock(&self.shell).folder(&context.site);
        let scope = match request {
            Request::Shell(shell) => shell::scope(shell, &folder, context),
            Request::Hook(hook) => shell::scope(hook, &context.site.folder, context),
            Request::Mcp(call) => mcp::call::scope(self, call),
            _ if request.is_read_only() => return self.execute(request, context),
            Request::File(file) => files::scope(file, context),
            _ => context.scope(Vec::new()),
        };
        if !request.is_read_only() {
            self.outset();
        }
        let has_jobs = || self.has_jobs();
        match self.oversight.around(
            &self.sandbox,
            scope,
            &context.granted,
            &has_jobs,
            &context.stop,
            || match losses::settle_shortfall(self, request, context) {
                Ok(()) => self.execute(request, context),
                Err(why) => {
                    Failure::Refused(format!("refused: undo could not take it back: {why}")).into()
                }
            },
        ) {
            Ok((outcome, aftermath)) => {
                let mut outcome = outcome.unwrap_or_else(Outcome::interrupted);
                if let Request::Shell(shell) = request {
                    let (undo, words) = (&self.oversight.undo, &shell.line.words);
                    outcome.seen =
                        files::seen::named(&context.seen, undo, words, &folder, &outcome.output);
                }
                outcome.seen.extend(files::seen::rewritten(&context.seen, &aftermath.recorded));
                // A file tool knows its own change, also in the private /tmp.
                if outcome.diffs.is_empty() {
                    outcome.diffs = aftermath.recorded.diffs;
                }
                Outcome { quarantined: aftermath.quarantined, ..outcome }
            }
            Err(problem) => problem.into(),
        }
    }

    /// Starts the sandbox of a plain call ahead of need.
    pub fn start_spare(&self, site: Arc<Site>, read_only: bool) {
        let role = crate::sandbox::Role::Call(Doorman::new().0);
        let shell = shell::cued(lock(&self.shell).clone(), site).ok();
        self.sandbox.start_spare(Scope { read_only, ..Scope::default() }, role, shell);
    }

    /// Gives what puts the shell's folder and variables back as they are now.
    pub fn mark_shell(&self) -> impl FnOnce(&Self) + Send + use<> {
        let state = lock(&self.shell).clone();
        move |tools| *lock(&tools.shell) = state
    }

    /// It must be asked for before the conversation's first change.
    fn outset(&self) -> Option<std::time::Duration> {
        self.installs.outset(|| self.sandbox.view(Scope::default()).ok())
    }

    fn execute(&self, request: &Request, context: &Context) -> Outcome {
        let outcome = match request {
            Request::Shell(shell) | Request::Hook(shell) => shell::run(self, shell, context),
            Request::Mcp(call) => mcp::call::run(self, call, context),
            Request::Python(python) => python::run(self, python, context),
            Request::Job(job) => self.jobs.call(job, &context.stop),
            Request::File(file) => files::run(self, file, context),
            Request::Fetch(fetch) => self.fetcher.run(fetch, context),
            Request::Skill(skill) => {
                knowledge::Library { toolbox: self, site: &context.site }.load_skill(&skill.name)
            }
            Request::Plan(_) | Request::Task(_) => {
                Err("the agent runs this tool".to_owned().into())
            }
        };
        outcome.unwrap_or_else(Outcome::from)
    }
}

/// Why a call came to nothing, in words for the model.
#[derive(Debug)]
pub enum Failure {
    Error(String),
    Refused(String),
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Error(why) => Self::failed(why),
            Failure::Refused(why) => Self::with_status(CallStatus::Refused, why),
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Error(problem.to_string())
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Error(why)
    }
}
