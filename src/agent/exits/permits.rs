//! The answers that last for the conversation: what they open to each command, and `/permissions`.

use super::Matter;
use crate::agent::session::Session;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::{Event, ExitKind, Level, Mode, Permit, Pick};
use crate::tools::Request;

/// What the answers in force open to a contained command, whether or not it asks.
pub fn standing_exits(session: &Session, matter: &Matter) -> Vec<Exit> {
    let site = session.site();
    let is_contained = matches!(*matter.request, Request::Shell(_) | Request::Hook(_))
        && !matter.prepared.leaves();
    if !is_contained || site.is_wary || site.policy.is_some() || session.is_rehearsing() {
        return Vec::new();
    }
    // What has since become a link, or is gone, would open something else or stop the launch.
    let is_as_named = |exit: &Exit| match &exit.grant {
        Grant::Write(path) if matter.mode == Mode::Plan || !path.is_dir() => false,
        Grant::Read(path) | Grant::Write(path) | Grant::Socket(path) | Grant::Device(path) => {
            path.canonicalize().is_ok_and(|real| real == *path)
        }
        _ => true,
    };
    let history = session.log.history.borrow();
    history.permits.iter().filter_map(Permit::standing_exit).filter(is_as_named).collect()
}

/// How long the reviewer's yes lasts.
pub(super) fn span_of_review(exit: &Exit, matter: &Matter) -> &'static str {
    if exit.kind == ExitKind::Read { "for this conversation" } else { super::words::span(matter) }
}

/// A read that the reviewer allows lasts for the conversation, since what was read is in it from then on.
pub(super) async fn keep_if_read(session: &Session, exit: &Exit) {
    if let Some(permit) = Permit::of(exit, None).filter(|_| exit.kind == ExitKind::Read) {
        session.log.record(Event::Permitted { permit }).await;
    }
}

/// Has the site take in the reads that have just been allowed for the conversation.
pub(super) async fn open_reads(session: &Session) {
    let site = session.site();
    let is_new =
        |permit: &Permit| matches!(permit, Permit::Read { path } if !site.opened.contains(path));
    let has_new = !site.is_wary && session.log.history.borrow().permits.iter().any(is_new);
    if has_new && let Err(problem) = session.refresh().await {
        session
            .log
            .notice(Level::Warning, format!("the read lasts from the next turn on: {problem}"))
            .await;
    }
}

/// Lists them, and drops the one that the user picks.
pub async fn manage(session: &Session) {
    let (site, permits) = (session.site(), session.log.history.borrow().permits.clone());
    if permits.is_empty() {
        let text =
            "nothing is allowed for this conversation · `backstay sandbox allow` lists your rules";
        return session.tell(Level::Info, text.into()).await;
    }
    let in_words = |permit: &Permit| permit.in_words(|path| site.show(path));
    let detail = if site.is_wary { "suspended until /trust" } else { "" };
    let row = |label: String| Pick { label, detail: detail.into(), ..Pick::default() };
    let all = (permits.len() > 1).then(|| "all of them".to_owned());
    let rows = permits.iter().map(in_words).chain(all).map(row).collect();
    let Some(at) =
        session.pick_to("drop", "Allowed for this conversation. Drop which?", rows).await
    else {
        return;
    };
    session.log.recover();
    let jobs = if session.has_jobs() { "; a running job keeps what it started with" } else { "" };
    for permit in permits.get(at..=at).unwrap_or(&permits) {
        session.log.record(Event::PermitDropped { permit: permit.clone() }).await;
        session
            .log
            .notice(Level::Info, format!("no longer allowed: {}{jobs}", in_words(permit)))
            .await;
    }
}
