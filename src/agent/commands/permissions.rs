//! The commands that change what is allowed for the conversation: `/permissions` and `/trust`.

use crate::agent::session::Session;
use crate::protocol::{Event, Level, Permit, Pick, PickList};

pub async fn manage(session: &Session) {
    let workspace = session.workspace();
    let permits = session.log.history.borrow().permits.clone();
    if permits.is_empty() {
        let text =
            "nothing is allowed for this conversation · `backstay sandbox allow` lists your rules";
        return session.tell(Level::Info, text.into()).await;
    }
    let in_words = |permit: &Permit| permit.in_words(|path| workspace.show(path));
    let detail = if workspace.tainted { "suspended until /trust" } else { "" };
    let row = |label: String| Pick { label, detail: detail.into(), ..Pick::default() };
    let all = (permits.len() > 1).then(|| "all of them".to_owned());
    let rows = permits.iter().map(in_words).chain(all).map(row).collect();
    let Some(at) = session
        .pick_from(PickList {
            title: "Allowed for this conversation. Drop which?".into(),
            verb: Some("drop".into()),
            options: rows,
        })
        .await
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

/// `/trust`
pub async fn trust(session: &Session) {
    if !session.log.history.borrow().has_hit() {
        return session.tell(Level::Info, "there is no injection hit to clear".into()).await;
    }
    session.log.recover();
    session.log.record(Event::Trusted).await;
    match session.log.check() {
        Ok(()) => {
            let text = "you cleared the injection hit: rules and the reviewer decide again";
            session.log.notice(Level::Info, text).await
        }
        Err(problem) => session.tell(Level::Warning, format!("the hit stays: {problem}")).await,
    }
    session.show_status().await;
}
