//! `/diff`, `/undo`, `/redo` and `/rewind`: what this conversation's turns changed, and taking it back.

mod access;
mod review;
mod undo;

pub use review::answer;

use crate::agent::session::Session;
use crate::agent::undoing;
use crate::protocol::{Command, Level};

pub async fn run(session: &Session, command: Command) {
    session.stop_scanning();
    let done = match command {
        Command::Diff(extent) => review::open(session, extent).await,
        Command::Review { review, request } => review::change(session, review, request).await,
        Command::Undo(extent) => undo::undo(session, extent).await,
        Command::Rewind => undo::rewind(session).await,
        _ => undo::redo(session).await,
    };
    let notices = session.with_tools(|tools| tools.undo.notices()).await;
    for notice in notices.unwrap_or_default() {
        session.tell(Level::Warning, notice).await;
    }
    match done {
        Ok(None) => {}
        Ok(Some(remark)) => session.tell(Level::Info, remark).await,
        Err(problem) => session.log.complain(problem).await,
    }
    undoing::catch_up(session).await;
}
