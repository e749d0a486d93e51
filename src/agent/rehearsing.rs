//! A turn as a rehearsal: its start, its result, and whether that is applied or dropped.

use std::sync::Arc;

use super::session::Session;
use super::session::ongoing::Running;
use super::undoing;
use crate::planner::Overlays;
use crate::policy::assessment::Assessment;
use crate::problem::Problem;
use crate::protocol::{Ask, Confirm, Event, Level, Rehearsed};
use crate::text::listed;

const BEGUN: &str = "<backstay>This turn is a rehearsal. Work as usual: your changes go to a throw-away copy of the files, which your later calls see. No exit is granted and no network opens. Unless you are told that the changes were applied, they are dropped when the turn ends.</backstay>";
const MAX_SHOWN_DIFFS: usize = 200;

pub async fn begin(session: &Session) -> Result<(), Problem> {
    open(session).await?;
    session.log.record(Event::Context { text: BEGUN.into() }).await;
    Ok(())
}

/// From here on, calls work on a throw-away copy.
pub async fn open(session: &Session) -> Result<(), Problem> {
    session.stop_scanning();
    let begun = session.with_tools(|tools| {
        if tools.jobs.running() > 0 {
            return Err(Problem::failed(
                "cannot rehearse while a job runs, since it works on the real files",
            )
            .fix("stop it with /jobs stop ID"));
        }
        tools.stop_writing_servers();
        let restore_shell = Box::new(tools.mark_shell());
        Ok(Running { layers: tools.sandbox.begin_rehearsal()?, restore_shell })
    });
    session.rehearsal.replace(Some(begun.await??));
    session.runner.memory.withheld.take();
    session.show_status().await;
    Ok(())
}

/// Drops the copy with no question.
pub async fn discard(session: &Session) -> Result<(), Problem> {
    let Some(Running { layers, restore_shell }) = session.rehearsal.take() else { return Ok(()) };
    let ended = session.with_tools(move |tools| {
        tools.jobs.stop_since(0);
        tools.sandbox.end_rehearsal();
        restore_shell(tools);
        drop(layers);
    });
    ended.await
}

/// Shows the result, and applies it if the user says so. With nobody attached, it gives the result.
pub async fn finish(session: &Session, title: String) -> Result<Option<Rehearsed>, Problem> {
    let layers = session.rehearsal.borrow().as_ref().map(|running| running.layers.clone());
    let Some(layers) = layers else { return Ok(None) };
    let ended = layers.clone();
    let result = session.with_tools(move |tools| {
        tools.jobs.stop_since(0);
        let result = Rehearsed::of(&tools.sandbox, &ended);
        tools.sandbox.end_rehearsal();
        result
    });
    let result = result.await.flatten();
    let of_jobs =
        Assessment { takes_rules: true, exits: layers.exits_of_jobs(), ..Assessment::default() };
    let foreseen = session.runner.route_ahead(of_jobs, &session.caller());
    session.runner.withhold_for("", &foreseen, &session.caller()).await;
    drop(layers);
    let is_wanted = match &result {
        Ok(result) => present(session, &title, result).await,
        Err(_) => false,
    };
    let Some(Running { layers, restore_shell }) = session.rehearsal.take() else { return Ok(None) };
    if is_wanted {
        return apply(session, title, layers).await.map(|()| None);
    }
    session.with_tools(move |tools| (restore_shell(tools), drop(layers))).await?;
    let text =
        "<backstay>The rehearsal was dropped: the files are as they were before it.</backstay>";
    session.log.record(Event::Context { text: text.into() }).await;
    if session.attached {
        session.log.notice(Level::Info, "dropped the rehearsal; no file was changed").await;
    }
    result.map(|result| Some(result).filter(|_| !session.attached))
}

/// Whether the user wants it applied.
async fn present(session: &Session, title: &str, result: &Rehearsed) -> bool {
    for warning in result.warnings() {
        session.log.notice(Level::Warning, warning).await;
    }
    if !session.attached {
        session.log.show(Event::Rehearsed(result.clone())).await;
        return false;
    }
    let Some(phrase) = result.phrase() else { return false };
    let exits = session
        .runner
        .memory
        .withheld
        .take()
        .into_iter()
        .map(|exit| ("exit".to_owned(), exit.summary));
    let remarks = result.tally.remarks().into_iter().map(|(remark, _)| remark);
    let notes = remarks.chain(result.warnings()).map(|note| ("note".to_owned(), note));
    let question = Confirm {
        title: "Apply this rehearsal?".into(),
        action: title.to_owned(),
        facts: [("changes".to_owned(), phrase)].into_iter().chain(exits).chain(notes).collect(),
        diffs: result.diffs.iter().take(MAX_SHOWN_DIFFS).cloned().collect(),
        yes: "apply".into(),
        no: "drop".into(),
        ..Confirm::default()
    };
    session.log.show(Event::Activity("the rehearsal has ended".into())).await;
    session.ask(Ask::Confirm(question)).await.is_some_and(|answer| answer.allow)
}

async fn apply(session: &Session, title: String, layers: Arc<Overlays>) -> Result<(), Problem> {
    session.log.show(Event::Activity("applying the rehearsal".into())).await;
    undoing::begin_turn(session, title).await?;
    let (left, planted) =
        session.runner.with_recorder(move |recorder| recorder.apply(&layers)).await??;
    let (level, but) = match left.is_empty() {
        true => (Level::Info, String::new()),
        false => (Level::Warning, format!(", and left as it is: {}", listed(&left))),
    };
    session.log.notice(level, format!("applied the rehearsal{but}")).await;
    let moved = undoing::settle_quarantine(session, planted).await.join(". ");
    let text = format!(
        "<backstay>The user applied the rehearsal to the real files{but}. {moved}</backstay>"
    );
    session.log.record(Event::Context { text }).await;
    Ok(())
}
