//! A command to start in the sandbox, as a caller describes it.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Instant;

use super::jail::wire::TerminalOrder;
use crate::net::ExitRequests;
use crate::planner::Scope;
use crate::policy::plan::Plan;
use crate::problem::Problem;

/// What a command is to the conversation.
pub enum Role {
    /// A call, which can ask for hosts and logins as it runs.
    Call(ExitRequests),
    Job,
    /// A job that can ask for hosts, and for nothing else: an MCP server that has to be downloaded.
    Server(ExitRequests),
    /// A job that can ask for all that a call can, and gets its keys: the program of `backstay wrap`.
    Wrapped(ExitRequests),
    /// Backstay's own look at the project, as by a language server. It is a job that reaches no host at all.
    Observer,
    /// No turn is there to judge its exits.
    Alone,
}

impl Role {
    /// Whether it outlives the call that starts it.
    pub fn is_job(&self) -> bool {
        matches!(self, Self::Job | Self::Server(_) | Self::Wrapped(_) | Self::Observer)
    }
}

/// A command to start in the sandbox.
pub struct Launch {
    pub scope: Scope,
    pub invocation: Invocation,
    /// When its call began. A plan that the call has made since need not be made again.
    pub planned_since: Option<Instant>,
    pub role: Role,
    /// Adds the caller's own variables and files to the plan.
    pub adjust: Box<dyn Fn(&mut Plan) + Send>,
}

impl Launch {
    pub fn new(scope: Scope, invocation: Invocation, role: Role) -> Self {
        Self { scope, invocation, planned_since: None, role, adjust: Box::new(|_| {}) }
    }

    /// Also changes the plan in this way, after the earlier ones.
    pub fn adjusting(self, more: impl Fn(&mut Plan) + Send + 'static) -> Self {
        let earlier = self.adjust;
        let adjust = Box::new(move |plan: &mut Plan| {
            earlier(plan);
            more(plan);
        });
        Self { adjust, ..self }
    }

    pub fn is_job(&self) -> bool {
        self.role.is_job()
    }
}

/// The streams of a command that runs only to show that the sandbox starts.
pub fn null_streams() -> Result<[OwnedFd; 3], Problem> {
    let null = || {
        let opened = std::fs::File::open("/dev/null").map(OwnedFd::from);
        opened.map_err(|error| Problem::caused("cannot open /dev/null", &error))
    };
    Ok([null()?, null()?, null()?])
}

/// This variable holds a call's command.
pub const COMMAND_VARIABLE: &str = "BACKSTAY_COMMAND";

/// What to run.
pub struct Invocation {
    pub arguments: Vec<OsString>,
    pub folder: PathBuf,
    pub streams: [OwnedFd; 3],
    /// Its `Process` then has our end of that terminal.
    pub terminal: Option<TerminalOrder>,
}

impl Invocation {
    pub fn new(arguments: Vec<OsString>, folder: PathBuf, streams: [OwnedFd; 3]) -> Self {
        Self { arguments, folder, streams, terminal: None }
    }
}
