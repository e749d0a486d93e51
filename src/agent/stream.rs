//! One request to the model, shown as it comes and ended by an interrupt.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::mpsc;

use super::session::Session;
use crate::model::{Model, Progress, Request};
use crate::problem::Problem;
use crate::protocol::{Block, Event, Level, Purpose, Reply, Stop};

pub async fn aloud(session: &Session, request: &Request<'_>) -> Result<Reply, Problem> {
    let model = session.models.borrow().model.clone();
    stream(session, &*model, request, true).await
}

/// For an answer that is not for the user. Only its tokens are recorded. With no `model`, the
/// conversation's answers.
pub async fn quietly(
    session: &Session,
    model: Option<Arc<dyn Model>>,
    request: &Request<'_>,
    purpose: Purpose,
) -> Result<Reply, Problem> {
    let model = model.unwrap_or_else(|| session.models.borrow().model.clone());
    let reply = stream(session, &*model, request, false).await?;
    session.log.spend(reply.model(), reply.usage, purpose).await;
    Ok(reply)
}

async fn stream(
    session: &Session,
    model: &dyn Model,
    request: &Request<'_>,
    is_shown: bool,
) -> Result<Reply, Problem> {
    let log = &session.log;
    let stop = session.stop();
    let (progress, mut reports) = mpsc::unbounded_channel();
    let mut completion = pin!(model.complete(request, progress));
    // The request is made first, since a spare's start slows every other thread.
    let mut result = if stop.is_cancelled() { None } else { completion.as_mut().now_or_never() };
    if !request.tools.is_empty() {
        session.start_spares();
    }
    let mut text = String::new();
    let mut activity = String::new();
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
            Some(Progress::Wasted(usage)) => {
                log.spend(model.name(), usage, Purpose::Wasted).await;
                continue;
            }
            Some(Progress::Amending) => {
                text.clear();
                (Some(Event::Discard), "thinking".to_owned())
            }
            Some(Progress::Retrying { attempt, of, wait, cause }) => {
                text.clear();
                log.show(Event::Discard).await;
                session.budget.check_cost(&session.models.borrow(), log, &session.workspace())?;
                let seconds = wait.as_secs_f32().ceil();
                log.notice(
                    Level::Warning,
                    format!("{cause}; trying again in {seconds} s ({attempt} of {of})"),
                )
                .await;
                (None, format!("waiting {seconds} s to try again"))
            }
        };
        if !is_shown {
            continue;
        }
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
