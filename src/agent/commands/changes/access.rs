//! How the commands of this folder reach undo's history, which blocks, and carry out an undo.

use crate::agent::session::Session;
use crate::agent::undoing::settle_quarantine;
use crate::problem::Problem;
use crate::protocol::{Event, Extent};
use crate::undo::{History, Selection, UndoRequest};

/// A line for the user, if there was nothing to do.
pub type Remark = Result<Option<String>, Problem>;

/// `work` gets the conversation's id. Meanwhile the screen shows `doing`, and Esc ends any wait.
pub async fn with_history<T: Send + 'static>(
    session: &Session,
    doing: &str,
    work: impl FnOnce(&History, &str) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let workspace = session.workspace();
    let id = session.log.conversation.clone();
    session.log.show(Event::Busy(Some(doing.to_owned()))).await;
    let result = session
        .runner
        .with_recorder(move |recorder| recorder.history(&workspace, |it| work(it, &id)));
    let result = result.await;
    session.log.show(Event::Busy(None)).await;
    result?
}

/// For reading what `with_history` has just brought up to date. It scans nothing.
pub async fn look_up<T: Send + 'static>(
    session: &Session,
    work: impl FnOnce(&History) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let workspace = session.workspace();
    session.with_tools(move |tools| tools.undo.look_up(&workspace, work)).await?
}

/// Why a selection holds no change.
pub fn nothing_in(selection: &Selection, extent: &Extent) -> String {
    match selection.turns.is_empty() {
        true => "no turn's changes stand in this conversation".to_owned(),
        false => selection.lacks(extent),
    }
}

/// Gives the sentence that says what was done.
pub async fn perform(
    session: &Session,
    request: UndoRequest,
    is_partial: bool,
) -> Result<String, Problem> {
    let is_part = matches!(&request, UndoRequest::Undo { selection, .. } if !selection.is_whole());
    if let (UndoRequest::Undo { .. }, Some(turn), false) = (&request, request.turn(), is_part) {
        let number = turn.number;
        session.with_tools(move |tools| tools.jobs.stop_since(number)).await?;
    }
    session.with_tools(|tools| tools.stop_writing_servers()).await?;
    let planted = session.runner.with_recorder(|it| it.check_jobs(false)).await?;
    settle_quarantine(session, planted).await;
    let done = with_history(session, "restoring", move |history, id| {
        history.perform(&request, Some(id), is_partial)
    });
    let done = done.await;
    // A floor that comes back is the user's own, and no job planted it.
    session.runner.with_recorder(|it| it.accept_all(it.tools.has_jobs())).await?;
    done
}
