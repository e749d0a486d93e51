//! The conversation's side of undo and the guard: their notices, their questions, and what the model hears.

use std::path::PathBuf;

use super::session::Session;
use crate::call::quarantine;
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::{Event, Level, Rewind, Tally};
use crate::sandbox::guard::Quarantined;
use crate::undo::NewTurn;

pub async fn begin_turn(session: &Session, title: String) -> Result<(), Problem> {
    let conversation = Some((session.log.conversation.clone(), session.log.history.borrow().turns));
    let turn = NewTurn::new(&session.workspace(), conversation, title);
    session.stop_scanning();
    recover(session).await;
    session.with_tools(move |tools| tools.undo.announce_turn(turn)).await?;
    session.scan_ahead();
    Ok(())
}

pub async fn finish_turn(session: &Session) -> (Vec<PathBuf>, Tally) {
    session.stop_scanning();
    let planted = session.runner.with_recorder(|it| it.check_jobs(it.tools.has_jobs())).await;
    settle_quarantine(session, planted.or_warn().unwrap_or_default()).await;
    let workspace = session.workspace();
    let finished = session
        .runner
        .with_recorder(move |recorder| {
            recorder.tools.sandbox.drop_spares();
            recorder.finish_turn(&workspace)
        })
        .await;
    session.runner.pass_on_notices(&session.caller()).await;
    finished.or_warn().unwrap_or_default()
}

/// Stops the jobs, and looks once more at what they left.
pub async fn close(session: &Session) {
    let planted = session.runner.with_recorder(|recorder| {
        let tools = &recorder.tools;
        tools.jobs.stop_since(0);
        tools.stop_writing_servers();
        let planted = recorder.check_jobs(false);
        tools.undo.jobs_ended();
        planted
    });
    for item in planted.await.or_warn().unwrap_or_default() {
        session.log.notice(Level::Warning, item.describe(&session.workspace())).await;
    }
}

/// Finishes the guard's work for any Backstay that was killed in this project.
pub async fn recover(session: &Session) {
    if !session.log.is_dry
        && let Err(problem) = quarantine::recover(&session.runner, &session.caller()).await
    {
        session.tell(Level::Warning, problem.to_string()).await;
    }
}

/// Gives what the model should be told.
pub async fn settle_quarantine(session: &Session, planted: Vec<Quarantined>) -> Vec<String> {
    quarantine::settle(&session.runner, planted, &session.caller()).await
}

/// Records the undos and redos that this conversation has not heard of, wherever they were made.
pub async fn catch_up(session: &Session) {
    let workspace = session.workspace();
    let id = session.log.conversation.clone();
    let seen = session.log.history.borrow().operation;
    // A store that cannot be read is said when the turn's snapshot fails.
    for operation in session
        .with_tools(move |tools| tools.undo.operations_for(&workspace, &id, seen))
        .await
        .flatten()
        .unwrap_or_default()
    {
        let rewind = match operation.reverses {
            _ if !operation.rewinds
                || operation.turn.conversation.as_ref() != Some(&session.log.conversation) =>
            {
                Rewind::No
            }
            None => Rewind::ToBefore(operation.turn.number),
            Some(_) => Rewind::Reversed,
        };
        session
            .log
            .record(Event::Undone { operation: operation.id, rewind, summary: operation.summary })
            .await;
    }
}
