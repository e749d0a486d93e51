//! The `task` tool: a fresh context whose calls take the same path, in the same turn. `dialogue` is its side
//! of the model loop, and `custom` finds the agent that it names. `agent::side_by_side` keeps several apart.

mod custom;
mod dialogue;

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use dialogue::Task;

use super::model_loop::{self, Dialogue};
use super::progress::Progress;
use super::session::Session;
use super::session::tasks::{Merged, RunningTask};
use crate::call::Pending;
use crate::problem::Problem;
use crate::protocol::{Call, CallStatus, Event, Reply, ToolCall};
use crate::text::{counted, listed};
use crate::tools::{Brief, Failure, Outcome};

const REVIEWERS_TOOLS: [&str; 5] = ["shell", "read_file", "search", "list_files", "find_symbol"];

pub fn run<'a>(
    session: &'a Session,
    call: &'a Call,
    brief: &'a Brief,
) -> LocalBoxFuture<'a, Outcome> {
    Box::pin(async move {
        let agent = match custom::find(session, brief.agent.as_deref()).await {
            Ok(agent) => agent,
            Err(problem) => return Failure::error(problem).into(),
        };
        let running = Rc::new(RunningTask::new(call.clone(), agent));
        session.tasks.running.borrow_mut().insert(call.id.clone(), running.clone());
        if running.is_beside_others() {
            session.log.show(Event::Activity("working on tasks".into())).await;
            session.begin_beside_others(&running).await;
        }
        let outcome = work(session, &running, &brief.prompt).await;
        session.end_beside_others(&running).await;
        session.tasks.running.borrow_mut().remove(&call.id);
        with_merge(outcome, running.merged.take())
    })
}

async fn work(session: &Session, running: &RunningTask, prompt: &str) -> Outcome {
    let mut progress = Progress::default();
    let mut task = Task::new(session, &running.call.id, prompt);
    if let Some(agent) = &running.agent {
        task.model = custom::model(session, agent).await;
    }
    let outcome = match model_loop::run(session, &mut task, &mut progress).await {
        _ if session.stop().is_cancelled() => Outcome::with_status(
            CallStatus::Interrupted,
            "interrupted by the user; it may be done in part",
        ),
        Ok(()) => Outcome::ok(task.report, counted(task.calls_made, "call")),
        Err(problem) => {
            let mut output =
                format!("the task ended early, and may be done in part: {}", problem.message);
            if !task.report.is_empty() {
                output += &format!("\nIts last words:\n{}", task.report);
            }
            Outcome::with_status(CallStatus::Failed, output)
        }
    };
    Outcome { reach: progress.reach, ..outcome }
}

fn with_merge(mut outcome: Outcome, merged: Merged) -> Outcome {
    if !merged.files.is_empty() {
        outcome.output += &format!("\n[merged into the project: {}]", listed(&merged.files));
    }
    if !merged.remarks.is_empty() {
        outcome.output += &format!("\n[{}]", merged.remarks);
    }
    if merged.has_failed && outcome.status == CallStatus::Ok {
        outcome.status = CallStatus::Failed;
        outcome.summary = "not all is merged".into();
        outcome.remarks.push("bring what is not merged into the project's files yourself".into());
    }
    outcome.reach.extend(merged.reach);
    outcome
}

/// A task that no call has asked for, and that has only the tools that look. It starts with the result of
/// `attachment`. Gives its report.
pub async fn review(
    session: &Session,
    brief: &str,
    attachment: Pending,
    turn: &mut Progress,
) -> Result<String, Problem> {
    let id = ToolCall::fresh_id();
    let mut task = Task::new(session, &id, brief);
    task.tools.retain(|tool| REVIEWERS_TOOLS.contains(&&*tool.name));
    let made = ToolCall::for_attachment(&attachment.call.tool, &attachment.call.arguments);
    let made = ToolCall { id: attachment.call.id.clone(), ..made };
    task.history.apply(&Event::Reply { reply: Reply::of_calls(&[made]) });
    let ended = session.call(&attachment.within(Some(&id)), None).await;
    task.take_results(Vec::from_iter(ended.map(|it| it.result)));
    let mut progress = Progress::default();
    let ran = model_loop::run(session, &mut task, &mut progress).await;
    turn.reach.extend(progress.reach);
    ran.map(|()| task.report)
}
