//! `/resume` and `/fork`: the ways from this conversation to another.

use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Event, Level, Pick, Switch};
use crate::text::{counted, first_line};

pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..) >> 16)
}

pub async fn resume(session: &Session) -> Result<(), Problem> {
    let log = &session.log;
    let mut others = log.store.overviews(&session.workspace().project.path)?;
    others.retain(|other| other.id != log.conversation);
    if others.is_empty() {
        session.tell(Level::Info, "this project has no other conversation".into()).await;
        return Ok(());
    }
    let rows = others.iter().map(|other| Pick {
        label: first_line(&other.prompts),
        detail: format!("{} · {}", ago(other.age), counted(other.turns as usize, "turn")),
        hidden: format!("{} {}", other.id, other.prompts),
    });
    if let Some(at) = session.pick("Which conversation?", rows.collect()).await {
        let conversation = Some(others.swap_remove(at).id);
        log.show(Event::Switch(Switch { conversation, ..Switch::default() })).await;
    }
    Ok(())
}

pub async fn fork(session: &Session) -> Result<(), Problem> {
    let log = &session.log;
    let mut prompts: Vec<(u32, String)> = log
        .history
        .borrow()
        .prompts()
        .rev()
        .map(|(turn, prompt)| (turn, prompt.to_owned()))
        .collect();
    if prompts.is_empty() {
        session.tell(Level::Info, "there is no message to fork from".into()).await;
        return Ok(());
    }
    let rows = prompts.iter().map(|(turn, prompt)| Pick {
        label: first_line(prompt),
        detail: format!("turn {turn}"),
        hidden: prompt.clone(),
    });
    let Some(at) = session.pick("Fork from before which message?", rows.collect()).await else {
        return Ok(());
    };
    let (turn, prompt) = prompts.swap_remove(at);
    let id = new_id();
    log.store.fork(&log.conversation, turn, &id)?;
    let greeting = format!(
        "forked from before turn {turn}; the files stay as they are, and /resume leads back"
    );
    let switch = Switch {
        conversation: Some(id),
        draft: Some(prompt),
        greeting: Some(greeting),
        worktree: None,
    };
    log.show(Event::Switch(switch)).await;
    Ok(())
}

fn ago(milliseconds: i64) -> String {
    match (milliseconds.max(0) / 60_000) as usize {
        0 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..1440 => format!("{} ago", counted(minutes / 60, "hour")),
        minutes => format!("{} ago", counted(minutes / 1440, "day")),
    }
}
