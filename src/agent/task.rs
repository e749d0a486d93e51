//! The `task` tool: a fresh context whose calls take the same path, in the same turn.

use futures_util::future::LocalBoxFuture;

use super::context::history::History;
use super::context::{compaction, prompt};
use super::progress::Progress;
use super::session::Session;
use super::{batch, stream};
use crate::model::Request;
use crate::problem::{Cause, Problem};
use crate::protocol::{Call, CallResult, CallStatus, Event, Stop};
use crate::text::counted;
use crate::tools::Outcome;

const MAX_STEPS: usize = 100;
const MAX_REPORT: usize = 32 << 10;
const BRIEF: &str = "<backstay>Another assistant has handed you this task, and is not the user. Do just that, and end with a full report: it sees only your last message.</backstay>";

pub fn run<'a>(
    session: &'a Session,
    call: &'a Call,
    prompt: &'a str,
) -> LocalBoxFuture<'a, Outcome> {
    Box::pin(async move {
        let mut progress = Progress::default();
        let outcome = match work(session, call, prompt, &mut progress).await {
            _ if session.stop().is_cancelled() => Outcome::with_status(
                CallStatus::Interrupted,
                "interrupted by the user; it may be done in part",
            ),
            Ok(outcome) => outcome,
            Err(problem) => Outcome::with_status(
                CallStatus::Failed,
                format!("the task ended early, and may be done in part: {}", problem.message),
            ),
        };
        Outcome { reach: progress.reach, ..outcome }
    })
}

async fn work(
    session: &Session,
    call: &Call,
    prompt: &str,
    progress: &mut Progress,
) -> Result<Outcome, Problem> {
    let mut history = History::default();
    history.path_aliases = session.log.history.borrow().path_aliases.clone();
    history.apply(&Event::TurnStarted { turn: 1, prompt: format!("{prompt}\n\n{BRIEF}") });
    let mut tools = session.tools();
    tools.retain(|tool| !batch::NOT_IN_TASKS.contains(&&*tool.name));
    let system = prompt::system(&tools);
    let cache_key = format!("{}-task", session.log.conversation);
    let mut calls_made = 0;
    for step in 0..MAX_STEPS {
        if step == 0 || progress.folders.has_new() {
            for (source, text) in progress.folders.instructions(session).await? {
                if !history.instructions().contains_key(&*source) {
                    history.apply(&Event::Instructions { source, text });
                }
            }
        }
        session.heed_hits().await?;
        let text = session.context();
        if text != history.context {
            history.apply(&Event::Context { text });
        }
        session.budget.take_step(&session.models.borrow(), &session.log, &session.workspace())?;
        session.log.show(Event::Activity("working on a task".into())).await;
        let messages = &history.thread.messages;
        let request = Request { system: &system, tools: &tools, messages, cache_key: &cache_key };
        let reply = match stream::quietly(session, &request).await {
            Err(problem)
                if problem.is(Cause::ContextOverflow)
                    && compaction::shed(&mut history.thread.messages) =>
            {
                continue;
            }
            reply => reply?,
        };
        let calls: Vec<_> = reply.calls().cloned().collect();
        if calls.is_empty() || reply.stop == Stop::Interrupted {
            let report = reply.texts().collect::<Vec<_>>().join("\n");
            let report = &report[..report.floor_char_boundary(MAX_REPORT)];
            return Ok(Outcome::ok(report, counted(calls_made, "call")));
        }
        history.apply(&Event::Reply { reply });
        calls_made += calls.len();
        for result in batch::run(session, &calls, Some(&call.id), progress).await? {
            let id = result.id.rsplit('/').next().unwrap_or_default().to_owned();
            history.apply(&Event::Result(CallResult { id, ..result }));
        }
        session.log.check()?;
        session.show_status().await;
    }
    Err(Problem::failed(format!("it took over {MAX_STEPS} steps")))
}
