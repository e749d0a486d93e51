//! The conversation's side of undo and the guard: their notices, their questions, and what the model hears.

use std::path::PathBuf;

use super::session::Session;
use crate::problem::Problem;
use crate::protocol::{Event, Level, Question, Rewind, Tally};
use crate::sandbox::guard::{self, Quarantined};
use crate::undo::NewTurn;

pub async fn begin_turn(session: &Session, title: String) -> Result<(), Problem> {
    let conversation = Some((session.log.conversation.clone(), session.log.history.borrow().turns));
    let turn = NewTurn::new(&session.site(), conversation, title);
    session.stop_scanning();
    recover(session).await;
    session.with_tools(move |tools| tools.oversight.undo.announce_turn(turn)).await?;
    session.scan_ahead();
    Ok(())
}

pub async fn finish_turn(session: &Session) -> (Vec<PathBuf>, Tally) {
    session.stop_scanning();
    let planted = session
        .with_tools(|tools| tools.oversight.check_jobs(&tools.sandbox, tools.has_jobs()))
        .await;
    settle_quarantine(session, planted.unwrap_or_default()).await;
    let site = session.site();
    let finished = session
        .with_tools(move |tools| {
            tools.sandbox.drop_spare();
            tools.oversight.finish_turn(&tools.sandbox, &site, tools.has_jobs())
        })
        .await;
    pass_on_notices(session).await;
    finished.unwrap_or_default()
}

/// Stops the jobs, and looks once more at what they left.
pub async fn close(session: &Session) {
    let planted = session.with_tools(|tools| {
        tools.jobs.stop_since(0);
        tools.stop_writing_servers();
        let planted = tools.oversight.check_jobs(&tools.sandbox, false);
        tools.oversight.undo.jobs_ended();
        planted
    });
    for item in planted.await.unwrap_or_default() {
        session.log.notice(Level::Warning, item.describe(&session.site())).await;
    }
}

pub async fn pass_on_notices(session: &Session) {
    for notice in session
        .with_tools(|tools| [tools.oversight.undo.notices(), tools.sandbox.notices()].concat())
        .await
        .unwrap_or_default()
    {
        session.log.notice(Level::Warning, notice).await;
    }
}

/// Finishes the guard's work for any Backstay that was killed in this project.
pub async fn recover(session: &Session) {
    if session.log.is_dry {
        return;
    }
    let site = session.site();
    match session.with_tools(move |tools| guard::recover(&tools.sandbox, &site)).await.flatten() {
        Ok(mut recovered) => {
            let planted = std::mem::take(&mut recovered.quarantined);
            if !planted.is_empty() {
                session.log.notice(Level::Warning, guard::Recovered::NOTICE).await;
            }
            settle_quarantine(session, planted).await;
            recovered.close();
        }
        Err(problem) => session.tell(Level::Warning, problem.to_string()).await,
    }
}

/// Asks whether to keep each planted file, and returns what the model should be told.
pub async fn settle_quarantine(session: &Session, planted: Vec<Quarantined>) -> Vec<String> {
    let (site, mut sentences) = (session.site(), Vec::new());
    for item in planted {
        let (title, warning, how_kept) = match item.replaced_mask() {
            true => (
                "Keep this version, which lacks the file's secrets?",
                "If you keep it, those values are gone, and undo cannot bring them back.",
                "without its secret values",
            ),
            false => (
                "Keep this file, which a command planted?",
                "If you keep it, it can run later with your full rights.",
                "and is read-only for commands from now on",
            ),
        };
        let question = Question {
            title: title.into(),
            action: site.show(&item.path),
            facts: vec![
                ("moved out".into(), item.reason.clone()),
                ("holds".into(), item.excerpt.trim_end().to_owned()),
            ],
            warning: Some(warning.into()),
            yes: "keep it".into(),
            no: "leave it in quarantine".into(),
            ..Question::default()
        };
        let mut notice = (Level::Warning, item.describe(&site));
        if session.attached
            && item.kept_at.is_ok()
            && session.ask(question).await.is_some_and(|answer| answer.allow)
        {
            let kept = (Level::Info, format!("{} is kept, {how_kept}", site.show(&item.path)));
            match session
                .with_tools(move |tools| {
                    tools.oversight.release(&tools.sandbox, &item, tools.has_jobs())
                })
                .await
                .flatten()
            {
                Ok(()) => notice = kept,
                Err(problem) => notice.1 = problem.to_string(),
            }
        }
        session.log.notice(notice.0, &notice.1).await;
        sentences.push(notice.1);
    }
    sentences
}

/// Records the undos and redos that this conversation has not heard of, wherever they were made.
pub async fn catch_up(session: &Session) {
    let (site, id, seen) =
        (session.site(), session.log.conversation.clone(), session.log.history.borrow().operation);
    // A store that cannot be read is said when the turn's snapshot fails.
    for operation in session
        .with_tools(move |tools| tools.oversight.undo.operations_for(&site, &id, seen))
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
