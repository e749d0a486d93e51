//! `/diff`, `/undo`, `/redo` and `/rewind`: what this conversation's turns changed, and taking it back.

mod review;
mod undo;

pub use review::{OpenReview, answer};

use crate::agent::session::Session;
use crate::agent::undoing;
use crate::problem::Problem;
use crate::protocol::{Command, Event, Extent, Level};
use crate::undo::{History, Selection};

/// A line for the user, if there was nothing to do.
type Remark = Result<Option<String>, Problem>;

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

/// `work` gets the conversation's id. Meanwhile the screen shows `doing`, and Esc ends any wait.
async fn with_history<T: Send + 'static>(
    session: &Session,
    doing: &str,
    work: impl FnOnce(&History, &str) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let site = session.site();
    let id = session.log.conversation.clone();
    session.log.show(Event::Busy(Some(doing.to_owned()))).await;
    let result =
        session.runner.with_recorder(move |recorder| recorder.history(&site, |it| work(it, &id)));
    let result = result.await;
    session.log.show(Event::Busy(None)).await;
    result?
}

/// For reading what `with_history` has just brought up to date. It scans nothing.
async fn look_up<T: Send + 'static>(
    session: &Session,
    work: impl FnOnce(&History) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let site = session.site();
    session.with_tools(move |tools| tools.undo.look_up(&site, work)).await?
}

/// Why a selection holds no change.
fn nothing_in(selection: &Selection, extent: &Extent) -> String {
    match selection.turns.is_empty() {
        true => "no turn's changes stand in this conversation".to_owned(),
        false => selection.lacks(extent),
    }
}
