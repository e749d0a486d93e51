//! A sandbox that is started while the model thinks. It serves only a call whose plan is the one that it was made from.
//!
//! Its confined bash waits for the command on a pipe. A call is planned afresh, and gets the spare only
//! if the plan, the variables, the identity of the working folder and of each mounted file, and the
//! kernel's mount table are as they were. With a variable such as `BASH_ENV` or `LD_PRELOAD`, bash
//! could run code before its call. The spare then waits without bash, and the command travels in a
//! variable.

use std::ffi::OsString;
use std::io::PipeReader;
use std::os::fd::AsFd;

use crate::diagnostics::OrLog;
use crate::fs::files::{self, Identity};
use crate::planner::{Node, View};
use crate::policy::plan::Plan;
use crate::sandbox::jail::wire::{EntryOrder, Order, Program, Source};
use crate::sandbox::launch::{COMMAND_VARIABLE, CuedShell};
use crate::sandbox::process::launcher::Launcher;
use crate::workspace::folder::Leftovers;

/// With a variable that starts like one of these, a shell may run other code as it starts, or stop
/// waiting.
const STARTS_CODE: [&str; 7] =
    ["LD_", "BASH", "ENV=", "SHELLOPTS=", "GCONV_PATH=", "LOCPATH=", "TMOUT="];

/// A sandbox that waits for the next call.
pub struct Spare {
    pub launcher: Launcher,
    pub layout: Layout,
    pub shell: Option<StandingBy>,
    pub call: Leftovers,
}

/// A `CuedShell`, once it runs.
pub struct StandingBy {
    pub output: PipeReader,
    pub start: ShellStart,
}

/// All that a shell's start follows from, but for its script.
#[derive(PartialEq)]
pub struct ShellStart {
    program: Program,
    folder: Option<Identity>,
}

impl ShellStart {
    pub fn of(program: &Program, view: &View) -> Self {
        let mut program = Program { arguments: Vec::new(), ..program.clone() };
        program.environment.retain(|(name, _)| name != COMMAND_VARIABLE);
        let folder = match view.resolve(program.folder.as_ref()).and_then(|it| view.open(&it)) {
            Ok(Node::File(folder)) => Some(folder.identity()),
            _ => None,
        };
        Self { program, folder }
    }
}

impl CuedShell {
    /// `None` if it is not sure to do nothing before its cue, and so was not started.
    pub fn start(self, launcher: &Launcher, program: Program, view: &View) -> Option<StandingBy> {
        let start = ShellStart::of(&program, view);
        let starts_code = |(name, _): &(OsString, _)| {
            let name = format!("{}=", name.display());
            STARTS_CODE.iter().any(|known| name.starts_with(known))
        };
        if start.folder.is_none() || program.environment.iter().any(starts_code) {
            return None;
        }
        let [_, output, errors] = self.invocation.streams.each_ref().map(AsFd::as_fd);
        launcher.channel.send(&Order::StandBy(Box::new(program)), &[output, errors]).or_log()?;
        Some(StandingBy { output: self.output, start })
    }
}

/// All that a sandbox's tree follows from.
pub struct Layout {
    pub entry: EntryOrder,
    /// The plan also tells a file that has appeared from one that was absent, where the mount's
    /// order is the same.
    plan: Plan,
    /// What lies at each path that is mounted from.
    sources: Vec<Option<Identity>>,
}

impl Layout {
    pub fn new(plan: &Plan, entry: EntryOrder) -> Self {
        let sources = entry.mounts.iter().filter_map(|mount| match &mount.source {
            Source::Path(path)
            | Source::Data(path)
            | Source::Overlay { lower: path, .. }
            | Source::OverlayIfPossible { lower: path, .. } => Some(files::identity(path.as_ref())),
            _ => None,
        });
        Self { plan: plan.clone(), sources: sources.collect(), entry }
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.entry == other.entry
            && self.sources == other.sources
            && self.plan.has_paths_of(&other.plan)
    }
}
