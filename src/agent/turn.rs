//! One turn: ask the model, run its calls, and go on until it makes none.

use std::pin::pin;

use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::mpsc;

use super::call::{self, Reach};
use super::protocol::{Block, Event, Level, Outcome, Reply};
use super::session::Session;
use super::{exits, prompt, rehearsing, undoing};
use crate::model::{Progress, Request, Stop};
use crate::problem::Problem;

const MAX_SIDE_BY_SIDE: usize = 8;

pub async fn run(session: &Session, prompt: String, is_rehearsal: bool) {
    let log = &session.log;
    log.recover();
    let unscrubbed = super::secrets::load(session).await;
    let prompt = crate::screen::scrub::values(&prompt).into_owned();
    undoing::catch_up(session).await;
    let turn = log.history.borrow().turns + 1;
    log.record(Event::TurnStarted { turn, prompt: prompt.clone() }).await;
    if let Some(warning) = unscrubbed {
        log.notice(Level::Warning, warning).await;
    }
    let mut reach = Reach::default();
    let stepped = steps(session, prompt.clone(), is_rehearsal, &mut reach).await;
    let rehearsed = rehearsing::finish(session, prompt).await;
    let outcome = match stepped.and(rehearsed.as_ref().map(drop).map_err(Problem::clone)) {
        _ if session.stop().is_cancelled() => Outcome::Interrupted,
        Ok(()) => Outcome::Done,
        Err(problem) => {
            log.record(Event::Error { message: problem.message, fix: problem.fix }).await;
            Outcome::Failed
        }
    };
    session.exits.end_turn();
    // A dry run does not even open undo's store.
    let (changed, tally) =
        if log.is_dry { Default::default() } else { undoing::finish_turn(session).await };
    if let Some(line) = reach.line().filter(|_| !is_rehearsal) {
        log.notice(Level::Info, line).await;
    }
    let site = session.site();
    let relative = |path: &std::path::PathBuf| {
        path.strip_prefix(&site.project.path)
            .map_or_else(|_| site.dirs.show(path), |inside| inside.display().to_string())
    };
    session.show_status().await;
    let (changed, tally) = match rehearsed {
        Ok(Some(rehearsed)) => (rehearsed.changed, rehearsed.tally),
        _ => (changed.iter().map(relative).collect(), tally),
    };
    log.record(Event::TurnFinished { outcome, changed, tally }).await;
    let _ = session.with_tools(|tools| tools.oversight.undo.collect()).await;
}

async fn steps(
    session: &Session,
    title: String,
    is_rehearsal: bool,
    reach: &mut Reach,
) -> Result<(), Problem> {
    let log = &session.log;
    log.show(Event::Activity("starting".into())).await;
    session.refresh().await?;
    if let Some(warning) = session.probe().await? {
        log.notice(Level::Warning, warning).await;
    }
    session.choose_tools().await?;
    session.show_status().await;
    if is_rehearsal {
        rehearsing::begin(session).await?;
    } else {
        undoing::begin_turn(session, title).await?;
    }
    while !session.stop().is_cancelled() {
        if !is_rehearsal && session.wants_override() {
            exits::overrides::offer(session).await;
        }
        session.heed_hits().await?;
        let text = prompt::context(
            &session.site(),
            session.mode(),
            session.is_contained(),
            session.attached,
        );
        if text != log.history.borrow().context {
            log.record(Event::Context { text }).await;
        }
        log.check()?;
        let reply = ask_model(session).await?;
        let calls: Vec<call::Pending> =
            reply.calls().map(|it| call::Pending::new(it, session)).collect();
        let remark = match reply.stop {
            Stop::Length if !calls.is_empty() => {
                Some("the answer was cut at the model's output limit")
            }
            Stop::Length => {
                Some("the answer was cut at the model's output limit; say `continue` to go on")
            }
            Stop::Refusal => Some("the provider declined to answer"),
            Stop::Finished if calls.is_empty() && reply.texts().next().is_none() => {
                Some("the model gave an empty answer")
            }
            _ => None,
        };
        if reply.stop != Stop::Interrupted || !reply.blocks.is_empty() {
            log.record(Event::Reply { reply }).await;
        }
        if let Some(remark) = remark {
            log.notice(Level::Warning, remark).await;
        }
        log.check()?;
        if calls.is_empty() {
            break;
        }
        // Without a sandbox every command is a question, and questions come one at a time.
        let alongside = |call: &call::Pending| call.runs_alongside() && session.is_contained();
        for batch in calls.chunk_by(|a, b| alongside(a) && alongside(b)) {
            let mut running = futures_util::stream::iter(batch)
                .map(|call| call::run(session, call))
                .buffer_unordered(MAX_SIDE_BY_SIDE);
            while let Some(more) = running.next().await {
                reach.extend(more);
            }
        }
        session.show_status().await;
    }
    Ok(())
}

async fn ask_model(session: &Session) -> Result<Reply, Problem> {
    let log = &session.log;
    log.show(Event::Activity("thinking".into())).await;
    // The history is lent out while nothing can add to it.
    let messages = std::mem::take(&mut log.history.borrow_mut().messages);
    let tools = session.tools.get().map_or(&[][..], Vec::as_slice);
    let request = Request {
        system: &prompt::system(tools),
        tools,
        messages: &messages,
        cache_key: &log.conversation,
    };
    let reply = stream(session, &request).await;
    log.history.borrow_mut().messages = messages;
    reply
}

async fn stream(session: &Session, request: &Request<'_>) -> Result<Reply, Problem> {
    let (log, stop) = (&session.log, session.stop());
    let (progress, mut reports) = mpsc::unbounded_channel();
    let mut completion = pin!(session.model.complete(request, progress));
    let (mut text, mut result, mut activity) = (String::new(), None, String::new());
    loop {
        let report = match result {
            Some(_) => reports.try_recv().ok(),
            None => tokio::select! {
                biased;
                () = stop.cancelled() => {
                    let said = (!text.trim().is_empty()).then_some(Block::Text { text, provider: Value::Null });
                    return Ok(Reply { blocks: said.into_iter().collect(), stop: Stop::Interrupted, ..Reply::default() });
                }
                Some(report) = reports.recv() => Some(report),
                done = &mut completion => {
                    result = Some(done);
                    continue;
                }
            },
        };
        let (event, now) = match report {
            None => break,
            Some(Progress::Text(piece)) => {
                text.push_str(&piece);
                (Some(Event::TextDelta(piece)), "writing".to_owned())
            }
            Some(Progress::Reasoning(piece)) => {
                (Some(Event::ReasoningDelta(piece)), "thinking".to_owned())
            }
            Some(Progress::Calling(tool)) => (None, format!("preparing {tool}")),
            Some(Progress::Warning(warning)) => {
                log.notice(Level::Warning, warning).await;
                continue;
            }
            Some(Progress::Retrying { attempt, of, wait, cause }) => {
                text.clear();
                log.show(Event::Discard).await;
                let seconds = wait.as_secs_f32().ceil();
                log.notice(
                    Level::Warning,
                    format!("{cause}; trying again in {seconds} s ({attempt} of {of})"),
                )
                .await;
                (None, format!("waiting {seconds} s to try again"))
            }
        };
        if now != activity {
            log.show(Event::Activity(now.clone())).await;
            activity = now;
        }
        if let Some(event) = event {
            log.show(event).await;
        }
    }
    let result = result.unwrap_or_else(|| Err(Problem::failed("the model's stream ended early")));
    if result.is_err() {
        log.show(Event::Discard).await;
    }
    result
}
