//! What Backstay's own key opens in a wrapped program: the last turn's diff, the turns so far, and undo and redo.

use std::pin::pin;

use super::turns::Turns;
use crate::call::Client;
use crate::cli::live_turns::{Listener, Request};
use crate::problem::Problem;
use crate::protocol::{Answer, Ask, Confirm, Extent};
use crate::text::first_line;
use crate::undo::{History, Selection, UndoRequest};

const REDO: char = 'r';
const MAX_TURNS: usize = 5;
const NOT_TOLD: &str = "The assistant does not hear of this, so tell it.";

/// The dialog, and what its `y` and its `r` would do.
struct Offer {
    dialog: Confirm,
    undo: Option<UndoRequest>,
    redo: Option<UndoRequest>,
}

pub async fn open(turns: &mut Turns<'_>, listener: &Listener) {
    let said = match run(turns, listener).await {
        Ok(None) => return,
        Ok(Some(done)) => Confirm {
            action: done,
            facts: vec![("note".into(), NOT_TOLD.into())],
            ..Confirm::default()
        },
        Err(problem) => Confirm { action: problem.to_string(), ..Confirm::default() },
    };
    let said =
        Confirm { title: "Backstay".into(), yes: "go on".into(), no: "close".into(), ..said };
    ask(said, turns, listener).await;
}

/// An undo from another terminal closes the dialog, which it would outdate.
async fn ask(dialog: Confirm, turns: &mut Turns<'_>, listener: &Listener) -> Option<Answer> {
    let mut asking = pin!(turns.client.ask(Ask::Confirm(dialog)));
    loop {
        let asked = tokio::select! {
            answer = &mut asking => return answer,
            Ok(asked) = listener.next() => asked,
        };
        let closes = asked.request == Request::Release;
        turns.serve(asked).await;
        if closes {
            return None;
        }
    }
}

/// Gives a sentence on what it has done.
async fn run(turns: &mut Turns<'_>, listener: &Listener) -> Result<Option<String>, Problem> {
    turns.catch_up().await;
    let id = turns.client.conversation.clone();
    let own = id.clone();
    let Offer { mut dialog, undo, redo } =
        with_history(turns, move |history| offer(history, &own)).await?;
    dialog
        .facts
        .extend(turns.client.notices.take().into_iter().map(|text| ("note".to_owned(), text)));
    let answer = ask(dialog, turns, listener).await.filter(|answer| answer.allow);
    let Some(request) = answer.and_then(|it| if it.choice == Some(REDO) { redo } else { undo })
    else {
        return Ok(None);
    };
    turns.release().await;
    let done =
        with_history(turns, move |history| history.perform(&request, Some(&id), false)).await;
    turns.store_undos().await;
    done.map(Some)
}

async fn with_history<T: Send + 'static>(
    turns: &Turns<'_>,
    work: impl FnOnce(&History) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let workspace = turns.client.workspace();
    turns.runner.with_recorder(move |recorder| recorder.history(&workspace, work)).await?
}

fn offer(history: &History, conversation: &str) -> Result<Offer, Problem> {
    let id = Some(conversation);
    let selection = history.select(id, &Extent::default())?;
    let last = selection.turns.first().cloned();
    let whole = last
        .is_some()
        .then(|| UndoRequest::Undo { selection: selection.clone(), rewinds_to: None });
    let undo = history.undo_to_finish(id)?.or(whole);
    let redo = history.next_redo(id)?;
    let mut facts = Vec::new();
    for turn in history.last_changed(id, MAX_TURNS)? {
        let summary =
            history.listing(&Selection::whole(vec![turn.clone()]))?.summary.unwrap_or_default();
        facts.push((
            format!("turn {}", turn.number),
            format!("{}: {summary}", first_line(&turn.title)),
        ));
    }
    let left =
        undo.iter().map(|request| history.preview(request)).collect::<Result<Vec<_>, _>>()?;
    facts.extend(
        left.into_iter().flat_map(|it| it.left).map(|sentence| ("leaves".to_owned(), sentence)),
    );
    let dialog = Confirm {
        title: if undo.is_some() { "Undo this turn?" } else { "Backstay" }.into(),
        action: undo.as_ref().map_or("no turn's changes stand".to_owned(), UndoRequest::titles),
        facts,
        diffs: history.diffs(&history.listing(&selection)?)?,
        choices: Vec::from_iter(
            redo.iter().map(|redo| (REDO, format!("redo {}", first_line(&redo.name())))),
        ),
        yes: if undo.is_some() { "undo it" } else { "go on" }.into(),
        no: "close".into(),
        ..Confirm::default()
    };
    Ok(Offer { dialog, undo, redo })
}
