//! The program of `backstay sandbox run`, as a tool. The user chose it, so it has no exit to decide. Its
//! streams are the caller's own, and what the sandbox has to say goes to stderr.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::relay::Relay;
use crate::call::assess::losses;
use crate::cli::print;
use crate::diagnostics::OrLog;
use crate::fs::observer::FsObserver;
use crate::planner::{Scope, View};
use crate::policy::assessment::Assessment;
use crate::problem::Problem;
use crate::sandbox::blocks::{self, report};
use crate::sandbox::policy_file::Learner;
use crate::sandbox::wanted_exits;
use crate::sandbox::{Cut, Finished, Invocation, Launch, Role, backend};
use crate::sync::lock;
use crate::tools::{Changes, Context, Failure, Outcome, Tool, Toolbox, Traits, process};

/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;

pub struct UsersProgram {
    /// The command as a shell would take it.
    pub line: String,
    pub scope: Scope,
    /// Taken by the one run.
    pub invocation: Mutex<Option<Invocation>>,
    /// Somebody at the terminal can end it themselves, so it has no time limit.
    pub is_attended: bool,
    pub relay: Option<Relay>,
    pub learner: Option<Learner>,
    /// Set once it has run.
    pub finished: Mutex<Option<(Finished, View)>>,
}

impl Tool for UsersProgram {
    fn name(&self) -> &str {
        "sandbox run"
    }

    fn title(&self) -> String {
        self.line.clone()
    }

    fn traits(&self) -> Traits {
        Traits {
            is_users_own: true,
            takes_rules: true,
            is_whole_turn: true,
            is_screened: false,
            changes: Changes::Announced,
            ..Traits::default()
        }
    }

    /// Nobody is there to allow a loss, so one that the line spells out is refused.
    fn assess(&self, tools: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        if !context.is_rehearsal {
            losses::refuse_loss(
                &self.line,
                &tools.sandbox,
                &context.workspace,
                &tools.undo,
                &self.scope,
                &context.stop,
            )?;
        }
        Ok(Assessment::default())
    }

    fn scope(&self, _: &Toolbox, _: &Context) -> Option<Scope> {
        Some(self.scope.clone())
    }

    fn run(&self, tools: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        // A snapshot that could not be put off may have failed, which is said before the command starts.
        print::notes(tools.undo.notices());
        losses::refuse_unsaved(&tools.sandbox, &tools.undo)?;
        let invocation =
            lock(&self.invocation).take().ok_or_else(|| Problem::failed("it has run already"))?;
        let mut launch = Launch::new(self.scope.clone(), invocation, Role::Alone);
        launch.planned_since = Some(context.began);
        if !self.is_attended {
            launch = launch.adjusting(|plan| plan.environment.set_unattended());
        }
        let journal: Arc<dyn FsObserver> = tools.undo.journal.clone();
        let observer =
            self.learner.iter().fold(journal, |journal, learner| learner.beside(journal));
        let (mut process, view) = process::start_observed(&tools.sandbox, observer, launch, None)?;
        let limit = Duration::from_secs(context.workspace.settings.sandbox.limits.timeout_s);
        let limit = (!self.is_attended).then_some(limit);
        let pty = process.terminal.take();
        let ended = CancellationToken::new();
        let finished = std::thread::scope(|scope| {
            if let Some((relay, pty)) = self.relay.as_ref().zip(pty.as_ref()) {
                scope.spawn(|| relay.run(pty, &ended).or_log());
            }
            let _ended = ended.clone().drop_guard();
            process.wait(None, limit, &context.stop, &mut |_| {})
        });
        let mut outcome = Outcome::default();
        if context.is_rehearsal {
            outcome.wanted = wanted_exits(&view, &finished);
        } else {
            tell_of_blocks(&self.line, &view, &finished);
        }
        tell_of_cut(&view, &finished);
        *lock(&self.finished) = Some((finished, view));
        Ok(outcome)
    }
}

pub fn tell_of_blocks(line: &str, view: &View, finished: &Finished) {
    print::notes(finished.notes.clone());
    print::notes(finished.traffic.troubles.iter().map(ToString::to_string));
    // A program that succeeds has done without what it could not write, and its streams are passed on as they are.
    let is_refused = finished.status != 0 || !finished.seen.refused.is_empty();
    print::notes(blocks::find(view, finished, line, "").into_iter().filter_map(|block| {
        // What is said of a read is a whole sentence.
        match block.is_remark || block.is_of_read() {
            true => Some(block.what),
            false => is_refused.then(|| format!("blocked {}", block.what)),
        }
    }));
    print::notes(report::closed_in_scripts(view, finished, line));
    if is_refused {
        let ownership =
            backend::choose(&view.workspace.settings).ownership_warning(&view.workspace);
        print::notes(report::full_folders(view).into_iter().chain(ownership));
    }
}

/// Says what ended the program early, unless the user did.
pub fn tell_of_cut(view: &View, finished: &Finished) {
    let cut = finished.cut.iter().filter(|cut| **cut != Cut::Stopped);
    print::notes(cut.map(|cut| report::cut(cut, &view.workspace)));
}

/// Backstay's own standard streams, for a program. With `output_to_errors`, stdout stays Backstay's.
pub fn own_streams(output_to_errors: bool) -> Result<[OwnedFd; 3], Problem> {
    let output = io::stdout();
    let errors = io::stderr();
    let output = if output_to_errors { errors.as_fd() } else { output.as_fd() };
    match [io::stdin().as_fd(), output, errors.as_fd()].map(|stream| stream.try_clone_to_owned()) {
        [Ok(input), Ok(output), Ok(errors)] => Ok([input, output, errors]),
        _ => Err(Problem::failed("cannot pass on the standard streams")
            .fix("redirect them from and to /dev/null, and do not close them")),
    }
}

/// As a shell would give it. `signal` is the one that told Backstay to end.
pub fn exit_status(finished: &Finished, signal: Option<i32>) -> u8 {
    match (signal, &finished.cut) {
        (Some(signal), _) => 128 + signal as u8,
        (None, Some(Cut::Time(_))) => TIMED_OUT,
        (None, Some(_)) => (finished.status as u8).max(1),
        (None, None) => finished.status as u8,
    }
}
