//! Tells who would decide, where nobody is asked and nothing opens: in a rehearsal, and for `sandbox explain`.
//! Both use the assessment and the route of a real call.

use serde_json::json;

use super::judging::Decider;
use super::words;
use crate::call::assess::Purpose;
use crate::call::client::Client;
use crate::call::context;
use crate::call::pending::Pending;
use crate::call::runner::Runner;
use crate::policy::assessment::{Assessment, ExitBatch};
use crate::policy::exit::Exit;
use crate::policy::route::{Basis, Route, Routing, TurnAnswers};
use crate::policy::why::Denial;
use crate::protocol::{Call, Event, ExitRecord};
use crate::secrets::stored;
use crate::tools::{self, Failure};

/// What a `shell` call would meet before it runs.
pub struct Foreseen {
    pub found: Assessment,
    pub routing: Routing,
}

impl Runner {
    /// The first two steps of a `shell` call of this line, up to the point where somebody would be asked. It blocks.
    pub fn foresee(&self, line: &str, client: &impl Client) -> Result<Foreseen, Failure> {
        let arguments = json!({"command": line});
        let request = tools::parse("shell", &arguments)?;
        if request.shell_line().is_some_and(|shell| !shell.handles.names.is_empty()) {
            stored::load_once(&client.conditions().workspace.dirs);
        }
        let call = Pending::new("", "shell", arguments, Ok(request.clone())).call;
        let (context, _) = context::for_call(&call, &*request, client);
        let found = self.assessor.assess(call, request, &context, Purpose::Foresee)?.found;
        Ok(self.route_ahead(found, client))
    }

    /// Routes exits that no call of the running turn is waiting for.
    pub fn route_ahead(&self, found: Assessment, client: &impl Client) -> Foreseen {
        let batch = ExitBatch::before_call(found.exits.clone());
        let routing = self.route(
            &batch,
            &found,
            &client.conditions(),
            &client.answers(),
            &TurnAnswers::default(),
        );
        Foreseen { found, routing }
    }

    /// Records exits that no call of a rehearsal has named, such as those that a job ran into. `line` is the command.
    pub async fn withhold_for(&self, line: &str, foreseen: &Foreseen, client: &impl Client) {
        let call = Call {
            id: String::new(),
            tool: "shell".into(),
            arguments: Default::default(),
            title: line.into(),
            task: None,
            task_number: None,
        };
        self.record_foreseen(&call, &foreseen.found.exits, &foreseen.routing, client).await;
    }

    /// Records each exit once for its call, and gives the summaries of all.
    async fn record_foreseen(
        &self,
        call: &Call,
        exits: &[Exit],
        routing: &Routing,
        client: &impl Client,
    ) -> Vec<String> {
        let workspace = client.conditions().workspace;
        let mut summaries = Vec::new();
        for (exit, route) in exits.iter().zip(&routing.exits) {
            let judge = route.judge();
            let who = match route {
                Route::Barred(why) => format!("nobody can allow it: {why}"),
                Route::Allowed(Basis::Permit) => "you have allowed it for this conversation".into(),
                Route::Allowed(Basis::Override) => "you have allowed it, over the reviewer".into(),
                Route::Allowed(_) => "a rule would allow it".into(),
                Route::User(why) => format!("the user would decide: {why}"),
                Route::Reviewer => "the reviewer would decide".into(),
            };
            let summary = format!("would need {}; {who}", words::phrase(exit, &workspace));
            summaries.push(summary.clone());
            let record = ExitRecord {
                foreseen: true,
                ..words::record(exit, call, &workspace, judge, false, summary)
            };
            let is_it = |known: &ExitRecord| {
                known.call == record.call
                    && known.kind == record.kind
                    && known.resource == record.resource
            };
            if !self.memory.withheld.borrow().iter().any(is_it) {
                self.memory.withheld.borrow_mut().push(record.clone());
                client.record(Event::Exit(record)).await;
            }
        }
        summaries
    }
}

/// A rehearsal grants no exit. This records them, and gives the words for the model.
pub async fn withhold<C: Client>(decider: &Decider<'_, C>, batch: &ExitBatch) -> Denial {
    let routing = decider.route(batch);
    let summaries = decider
        .runner
        .record_foreseen(&decider.assessed.call, &batch.exits, &routing, decider.client)
        .await;
    let lines: Vec<String> = summaries
        .iter()
        .map(|it| format!("this is a rehearsal, which grants no exit: it {it}"))
        .collect();
    Denial::Naming(lines.join("\n"))
}
