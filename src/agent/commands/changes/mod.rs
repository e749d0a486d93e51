//! `/diff`, `/undo`, `/redo` and `/rewind`: what this conversation's turns changed, and taking it back.

mod access;
mod review;
mod undo;

pub use review::answer;

use crate::agent::session::Session;
use crate::agent::undoing;
use crate::problem::Problem;
use crate::protocol::{Command, Extent, Level};
use crate::undo::Rewrite;

/// The files that the conversation's last `turns` have changed, or else all its turns.
pub async fn rewrites(session: &Session, turns: Option<usize>) -> Result<Vec<Rewrite>, Problem> {
    // A dry run does not even open undo's store.
    if session.log.is_dry {
        return Ok(Vec::new());
    }
    let workspace = session.workspace();
    let id = session.log.conversation.clone();
    let listed = session.runner.with_recorder(move |recorder| {
        recorder.history(&workspace, |history| {
            let selection = history.select(Some(&id), &Extent { turns, paths: Vec::new() })?;
            Ok(history.listing(&selection)?.rewrites())
        })
    });
    listed.await?
}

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
