//! One run of a hook that gets an event. It is a call like any other, so it is contained, undo covers
//! what it changes, and its words are scrubbed and screened before the model hears them.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::event::{EventHook, Point};
use super::verdict::{Ending, Ruling, Verdict};
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::protocol::{CallStatus, notes};
use crate::secrets::scrub;
use crate::text::clipped;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::shell::{self, exchange::Exchange};
use crate::tools::tool::{Tool, Traits};
use crate::tools::toolbox::Toolbox;
use crate::workspace::Workspace;

/// Claude Code's limit on what a hook tells the model.
const MAX_WORDS: usize = 10_000;

pub struct HookCall {
    hook: EventHook,
    event: Value,
    command: shell::Hook,
    exchange: Arc<Exchange>,
    verdict: OnceLock<Verdict>,
}

impl HookCall {
    pub fn new(hook: EventHook, event: Value, workspace: &Workspace) -> Self {
        let exchange = Arc::new(Exchange::new(format!("{event}\n")));
        let project = &workspace.project.path;
        let project = if hook.hook.outside { project.clone() } else { workspace.inside(project) };
        let command = shell::Hook::for_event(&hook.hook, &project, exchange.clone());
        Self { hook, event, command, exchange, verdict: OnceLock::new() }
    }

    /// `None` if it did not get to run. Its words are in the call's result, where they have been screened.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verdict.get()
    }

    /// A question can come up in the middle of another call, whose snapshot must not get this one's changes.
    fn only_reads(&self) -> bool {
        self.hook.point == Point::Question
    }
}

impl Tool for HookCall {
    fn name(&self) -> &str {
        "hook"
    }

    fn title(&self) -> String {
        self.command.title()
    }

    fn traits(&self) -> Traits {
        self.command.traits()
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        self.command.assess(toolbox, context)
    }

    fn scope(&self, toolbox: &Toolbox, context: &Context) -> Option<Scope> {
        self.command.scope(toolbox, context).filter(|_| !self.only_reads())
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let confines = context.workspace.capabilities.confines;
        let read_only = confines && (context.read_only || self.only_reads());
        let ran = self.command.run(toolbox, &Context { read_only, ..context.clone() })?;
        if ran.status == CallStatus::Interrupted {
            return Ok(ran);
        }
        let last_note = match ran.exit_code {
            Some(0) | None => notes::NO_OUTPUT.to_owned(),
            Some(status) => notes::exit_status(status),
        };
        let stderr = ran.output.strip_suffix(&format!("[{last_note}]")).unwrap_or(&ran.output);
        let stdout = self.exchange.answer();
        let ending = Ending { status: ran.exit_code, stdout: &stdout, stderr };
        let mut verdict = Verdict::of(&ending, self.hook.point, &self.event);
        if !self.hook.can_block && verdict.ruling != Ruling::Stop {
            verdict.ruling = verdict.ruling.min(Ruling::Error);
        }
        let bounded = |text: &str| clipped(&scrub::output(text), MAX_WORDS);
        verdict.for_user = verdict.for_user.as_deref().map(bounded);
        let mut output = bounded(&std::mem::take(&mut verdict.words));
        // After the fact there is nothing left to block, and the model is to hear the objection.
        let is_after =
            matches!(self.hook.point, Point::AfterCall | Point::AfterFailedCall | Point::TurnEnd);
        let (status, summary) = match verdict.ruling {
            Ruling::GoOn => (CallStatus::Ok, if output.is_empty() { "" } else { "adds context" }),
            Ruling::Block if is_after => (CallStatus::Ok, "objects"),
            Ruling::Block => (CallStatus::Failed, "blocks"),
            Ruling::Ask => (CallStatus::Failed, "asks"),
            Ruling::Stop => (CallStatus::Failed, "stops the turn"),
            Ruling::Error | Ruling::Missing => (CallStatus::Failed, &*ran.summary),
        };
        if output.is_empty() && verdict.ruling != Ruling::GoOn {
            output = "it gave no reason".to_owned();
        }
        let summary = summary.to_owned();
        self.verdict.get_or_init(|| verdict);
        Ok(Outcome { status, output, summary, folder: None, ..ran })
    }
}
