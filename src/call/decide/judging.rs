//! What every judge of one call's exits works with: the call, the client, and the way to a route and to
//! the transcript.

use std::rc::Rc;

use super::words;
use crate::call::assess::assessed::Assessed;
use crate::call::client::{Answers, Client, Conditions};
use crate::call::runner::Runner;
use crate::policy::assessment::{Assessment, ExitBatch};
use crate::policy::exit::Exit;
use crate::policy::route::{Routing, Standing, TurnAnswers, route};
use crate::protocol::{Event, Judge, Mode};
use crate::workspace::rules;

pub struct Decider<'a, C> {
    pub runner: &'a Runner,
    pub client: &'a C,
    pub assessed: Rc<Assessed>,
}

impl<'a, C: Client> Decider<'a, C> {
    pub fn new(runner: &'a Runner, client: &'a C, assessed: Rc<Assessed>) -> Self {
        Self { runner, client, assessed }
    }

    pub fn route(&self, batch: &ExitBatch) -> Routing {
        let conditions = Conditions { mode: self.assessed.mode, ..self.client.conditions() };
        // Most calls have no exit, and a long conversation's words are not worth copying for them.
        let answers =
            if batch.exits.is_empty() { Answers::default() } else { self.client.answers() };
        let turn = self.runner.memory.state.borrow().answers(&batch.exits, &self.assessed);
        self.runner.route(batch, &self.assessed.found, &conditions, &answers, &turn)
    }

    pub async fn record(&self, exit: &Exit, judge: Judge, allowed: bool, summary: String) {
        let workspace = self.client.conditions().workspace;
        let record = words::record(exit, &self.assessed.call, &workspace, judge, allowed, summary);
        self.client.record(Event::Exit(record)).await;
    }
}

impl Runner {
    /// The one place that gathers what `route` needs.
    pub fn route(
        &self,
        batch: &ExitBatch,
        found: &Assessment,
        conditions: &Conditions,
        answers: &Answers,
        turn: &TurnAnswers,
    ) -> Routing {
        let workspace = &conditions.workspace;
        let rules = if batch.exits.is_empty() { Vec::new() } else { rules::active(workspace) };
        let standing = Standing {
            settings: &workspace.settings,
            mode: conditions.mode,
            is_cautious: conditions.is_cautious || conditions.mode == Mode::Cautious,
            project: workspace.origin(),
            tainted: workspace.tainted,
            said: &answers.said,
            rules: &rules,
            permits: &conditions.permits,
            job_has_mask: self.tools.jobs.has_open_mask(),
            known_hosts: &answers.known_hosts,
            turn,
        };
        route(batch, found, &standing)
    }
}
