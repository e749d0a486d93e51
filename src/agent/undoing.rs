//! The conversation's side of undo and the guard: their notices, their questions, and what the model hears.

use std::path::PathBuf;

use super::protocol::{Command, Event, Level, Question, Rewind, Tally};
use super::session::Session;
use crate::problem::Problem;
use crate::sandbox::guard::{self, Quarantined};
use crate::undo::{self, History, NewTurn, Preview, Wish};

pub async fn begin_turn(session: &Session, title: String) -> Result<(), Problem> {
    let conversation = Some((session.log.conversation.clone(), session.log.history.borrow().turns));
    let turn = NewTurn { project: session.site().project.path.clone(), conversation, title };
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
        .with_tools(move |_| undo::operations_for(&site, &id, seen))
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

/// `/undo`, `/redo` and `/diff`.
pub async fn run(session: &Session, command: Command) {
    session.stop_scanning();
    let done = match command {
        Command::Diff => show_diff(session).await,
        Command::Redo => redo(session).await,
        _ => undo(session).await,
    };
    for notice in
        session.with_tools(|tools| tools.oversight.undo.notices()).await.unwrap_or_default()
    {
        session.tell(Level::Warning, notice).await;
    }
    match done {
        Ok(None) => {}
        Ok(Some(remark)) => session.tell(Level::Info, remark.to_owned()).await,
        Err(problem) => session.log.complain(problem).await,
    }
    catch_up(session).await;
    session.show_status().await;
}

/// A line for the user, if there was nothing to do.
type Remark = Result<Option<&'static str>, Problem>;

async fn with_history<T: Send + 'static>(
    session: &Session,
    work: impl FnOnce(&History) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let site = session.site();
    session.with_tools(move |tools| tools.oversight.history(&tools.sandbox, &site, work)).await?
}

async fn show_diff(session: &Session) -> Remark {
    let found = with_history(session, |history| {
        history.last_changed()?.map(|turn| Ok((history.diffs(&turn)?, turn))).transpose()
    })
    .await?;
    let Some(((summary, diffs), turn)) = found else {
        return Ok(Some("no turn's changes stand in this project"));
    };
    session
        .log
        .show(Event::Diff { title: format!("“{}” changed {summary}", turn.title), diffs })
        .await;
    Ok(None)
}

async fn undo(session: &Session) -> Remark {
    let id = session.log.conversation.clone();
    let (changed, spoken) = with_history(session, move |history| {
        Ok((history.last_changed()?, history.last_spoken(Some(&id))?))
    })
    .await?;
    let is_ours = |turn: &undo::Turn| turn.conversation.as_ref() == Some(&session.log.conversation);
    let wish = |turn: &undo::Turn, files, conversation| Wish::Undo {
        turn: turn.clone(),
        files,
        conversation,
    };
    let mut wishes = Vec::new();
    wishes.extend(changed.iter().map(|turn| ('y', "files".to_owned(), wish(turn, true, false))));
    wishes.extend(
        changed
            .iter()
            .filter(|turn| is_ours(turn))
            .map(|turn| ('b', "files and conversation".to_owned(), wish(turn, true, true))),
    );
    wishes.extend(spoken.iter().map(|turn| match &changed {
        None => ('y', "conversation".to_owned(), wish(turn, false, true)),
        Some(changed) => (
            'c',
            if changed.id == turn.id { "conversation" } else { "only the last message" }.to_owned(),
            wish(turn, false, true),
        ),
    }));
    if wishes.is_empty() {
        Ok(Some("there is nothing to undo"))
    } else {
        offer(session, "Undo this turn?", wishes).await
    }
}

async fn redo(session: &Session) -> Remark {
    match with_history(session, |history| history.last_undo()).await? {
        Some(undo) => {
            offer(session, "Redo this turn?", vec![('y', "redo".to_owned(), Wish::Redo(undo))])
                .await
        }
        None => Ok(Some("there is nothing to redo")),
    }
}

/// Previews the first wish, and performs the one that the user picks by its key.
async fn offer(session: &Session, title: &str, wishes: Vec<(char, String, Wish)>) -> Remark {
    let first = wishes[0].2.clone();
    let action = first.turn().title.clone();
    let Preview { summary, diffs, left, overlaps, is_damaged } =
        with_history(session, move |history| history.preview(&first)).await?;
    let restores = ("restores".to_owned(), summary.unwrap_or_else(|| "no file".to_owned()));
    let question = Question {
        title: title.to_owned(),
        action,
        facts: [restores]
            .into_iter()
            .chain(left.into_iter().map(|sentence| ("leaves".to_owned(), sentence)))
            .collect(),
        warning: is_damaged.then(|| {
            "A saved copy is missing or damaged, so only a part can be restored.".to_owned()
        }),
        diffs: [diffs, overlaps].concat(),
        yes: wishes[0].1.clone(),
        no: "cancel".into(),
        choices: wishes[1..].iter().map(|(key, label, _)| (*key, label.clone())).collect(),
        ..Question::default()
    };
    let key = session
        .ask(question)
        .await
        .filter(|answer| answer.allow)
        .map(|answer| answer.choice.unwrap_or('y'));
    let Some((_, _, wish)) = wishes.into_iter().find(|(known, ..)| Some(*known) == key) else {
        return Ok(None);
    };
    let id = session.log.conversation.clone();
    if matches!(wish, Wish::Undo { .. }) && wish.turn().conversation.as_ref() == Some(&id) {
        let turn = wish.turn().number;
        session.with_tools(move |tools| tools.jobs.stop_since(turn)).await?;
    }
    session.with_tools(|tools| tools.stop_writing_servers()).await?;
    let planted =
        session.with_tools(|tools| tools.oversight.check_jobs(&tools.sandbox, false)).await?;
    settle_quarantine(session, planted).await;
    let failures =
        with_history(session, move |history| history.perform(&wish, Some(&id), is_damaged))
            .await?
            .1;
    // A floor that comes back is the user's own, and no job planted it.
    session
        .with_tools(|tools| tools.oversight.accept_all(&tools.sandbox, tools.has_jobs()))
        .await?;
    for failure in failures {
        session.tell(Level::Warning, failure).await;
    }
    Ok(None)
}
