//! The wrapped program, as the tool of one long call. To undo and the guard it is a job, so that turns can begin and
//! end while it runs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::console::{self, Lines};
use crate::call::Recorder;
use crate::call::assess::losses;
use crate::cli::sandbox::relay::Relay;
use crate::diagnostics::OrLog;
use crate::fs::event::FsEvent;
use crate::fs::observer::{FsObserver, Loss};
use crate::net::{ExitRequests, Unneeded};
use crate::planner::{Scope, View};
use crate::policy::assessment::Assessment;
use crate::problem::Problem;
use crate::sandbox::{Finished, Invocation, Launch, Process, Role, Trust};
use crate::sync::lock;
use crate::tools::{Changes, Context, Failure, Outcome, Tool, Toolbox, Traits, process};
use crate::undo::Journal;

pub struct Program {
    pub name: String,
    pub scope: Scope,
    pub variables: BTreeMap<String, String>,
    pub unneeded_hosts: Arc<Unneeded>,
    /// Taken by the one run. Without `Lines`, nobody can be asked.
    pub start: Mutex<Option<(Invocation, Option<Lines>)>>,
    pub relay: Option<Relay>,
    pub recorder: Arc<Recorder>,
    pub turn: Arc<AtomicU32>,
    pub touches: Arc<Touches>,
    /// Set once it has run.
    pub finished: Mutex<Option<(Finished, View)>>,
}

/// Undo's journal, which also notes that the program has changed a file.
pub struct Touches {
    pub journal: Arc<Journal>,
    pub has_any: AtomicBool,
}

impl FsObserver for Touches {
    fn see(&self, event: &FsEvent) -> Result<(), Loss> {
        self.has_any.store(true, Ordering::Relaxed);
        self.journal.see(event)
    }

    fn rest(&self) {
        self.journal.rest();
    }

    fn lose_sight(&self) {
        self.journal.lose_sight();
    }
}

impl Tool for Program {
    fn name(&self) -> &str {
        "wrap"
    }

    fn title(&self) -> String {
        self.name.clone()
    }

    fn traits(&self) -> Traits {
        Traits {
            is_users_own: true,
            takes_rules: true,
            spans_turns: true,
            is_screened: false,
            changes: Changes::Journaled,
            ..Traits::default()
        }
    }

    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::default())
    }

    /// Only its start is recorded as a call.
    fn scope(&self, _: &Toolbox, _: &Context) -> Option<Scope> {
        None
    }

    fn run(&self, tools: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let (invocation, lines) =
            lock(&self.start).take().ok_or_else(|| Problem::failed("it has run already"))?;
        let starting = || self.launch(invocation, tools, context);
        let covered = self.recorder.around(self.scope.clone(), &context.stop, starting)?;
        self.recorder.tell_later(covered.quarantined);
        let (mut process, view) = covered.value.ok_or(Failure::Interrupted)??;
        let pty = process.terminal.take();
        let ended = CancellationToken::new();
        let finished = std::thread::scope(|scope| {
            if let Some((relay, pty)) = self.relay.as_ref().zip(pty.as_ref()) {
                scope.spawn(|| match lines {
                    Some(lines) => console::run(&relay.users, pty, lines, &ended).or_log(),
                    None => relay.run(pty, &ended).or_log(),
                });
            }
            let _ended = ended.clone().drop_guard();
            process.wait(None, None, &context.stop, &mut |_| {})
        });
        *lock(&self.finished) = Some((finished, view));
        Ok(Outcome::default())
    }
}

impl Program {
    fn launch(
        &self,
        invocation: Invocation,
        tools: &Toolbox,
        context: &Context,
    ) -> Result<(Process, View), Failure> {
        losses::refuse_unsaved(&tools.sandbox, &tools.undo)?;
        let has_keys = context.workspace.wrapped.as_ref().is_some_and(|it| !it.keys.is_empty());
        let trust = has_keys.then(|| Trust::of(&context.workspace)).transpose();
        let trust = trust
            .map_err(|error| Problem::caused("cannot make the proxy's certificate", &error))?;
        let mut requests: ExitRequests = context.exit_requests.clone();
        requests.turn = self.turn.clone();
        requests.unneeded = self.unneeded_hosts.clone();
        let variables = self.variables.clone();
        let launch = Launch::new(self.scope.clone(), invocation, Role::Wrapped(requests.clone()))
            .adjusting(move |plan| {
                variables.iter().for_each(|(name, value)| plan.environment.set(name, value));
                trust.iter().for_each(|trust| trust.apply(plan));
            });
        let started =
            process::start_observed(&tools.sandbox, self.touches.clone(), launch, Some(requests))?;
        tools.has_wrapped.store(true, Ordering::SeqCst);
        Ok(started)
    }
}
