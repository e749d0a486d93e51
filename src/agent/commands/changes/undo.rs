//! The questions of `/undo`, `/redo` and `/rewind`, and what follows a yes.

use super::access::{Remark, look_up, nothing_in, perform, with_history};
use super::review;
use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Ask, Confirm, Event, Extent, Pick, PickList};
use crate::text::{counted, first_line, listed};
use crate::undo::{NewTurn, Preview, Selection, Turn, UndoRequest};

const OUT_OF_REACH: &str = "made before a fork, or too long ago";

/// One way to say yes.
struct Choice {
    key: char,
    label: &'static str,
    request: UndoRequest,
    /// Whether it goes on without what cannot be restored.
    is_partial: bool,
}

impl Choice {
    fn new(key: char, label: &'static str, request: UndoRequest) -> Self {
        Self { key, label, request, is_partial: false }
    }

    fn undo(
        key: char,
        label: &'static str,
        selection: &Selection,
        rewinds_to: Option<&Turn>,
    ) -> Self {
        let request =
            UndoRequest::Undo { selection: selection.clone(), rewinds_to: rewinds_to.cloned() };
        Self::new(key, label, request)
    }
}

/// A turn's number and its whole prompt.
type Spoken = (u32, String);

/// The conversation's turns, oldest first.
fn prompts(session: &Session) -> Vec<Spoken> {
    session.log.history.borrow().prompts().map(|(turn, it)| (turn, it.to_owned())).collect()
}

fn new_turn(session: &Session, spoken: &Spoken) -> NewTurn {
    let (number, prompt) = spoken;
    NewTurn::new(
        &session.workspace(),
        Some((session.log.conversation.clone(), *number)),
        prompt.clone(),
    )
}

/// The turns that changed files which this conversation cannot take back: those before its fork,
/// and those that the store has let go.
async fn out_of_reach(session: &Session) -> Result<Vec<u32>, Problem> {
    let id = session.log.conversation.clone();
    let recorded = look_up(session, move |history| history.recorded(&id)).await?;
    Ok(session.log.history.borrow().changing_turns().filter(|it| !recorded.contains(it)).collect())
}

/// Says whether there was an unfinished undo, which comes before any other.
async fn offer_to_finish(session: &Session) -> Result<bool, Problem> {
    let request = with_history(session, "reading the turns", |it, id| it.undo_to_finish(Some(id)));
    let Some(request) = request.await? else { return Ok(false) };
    finish(session, request).await.map(|()| true)
}

async fn finish(session: &Session, request: UndoRequest) -> Result<(), Problem> {
    let giving_up = Choice::new('l', "finish, and leave what fails", request.clone());
    let choices =
        vec![Choice::new('y', "finish it", request), Choice { is_partial: true, ..giving_up }];
    offer(session, "Finish what failed?", choices).await.map(drop)
}

pub async fn undo(session: &Session, extent: Extent) -> Remark {
    if offer_to_finish(session).await? {
        return Ok(None);
    }
    let prompts = prompts(session);
    let from = prompts.len().saturating_sub(extent.turns.unwrap_or(usize::MAX));
    let spoken = prompts.get(from).filter(|_| extent.paths.is_empty());
    let spoken = spoken.map(|prompt| new_turn(session, prompt));
    let wanted = extent.clone();
    let (selection, has_changes, spoken) =
        with_history(session, "reading the turns", move |history, id| {
            let selection = history.select(Some(id), &wanted)?;
            let has_changes = history.has_changes(&selection)?;
            Ok((selection, has_changes, spoken.map(|turn| history.turn(&turn)).transpose()?))
        })
        .await?;
    let no_files = Selection::default();
    let mut choices = Vec::new();
    if let Some(oldest) = selection.turns.first().filter(|_| has_changes) {
        choices.push(Choice::undo('y', "files", &selection, None));
        if selection.is_whole() && prompts.iter().any(|(number, _)| *number == oldest.number) {
            choices.push(Choice::undo('b', "files and conversation", &selection, Some(oldest)));
        }
        choices.extend(spoken.map(|spoken| {
            let label = match extent.turns {
                _ if spoken.id == oldest.id => "conversation",
                Some(1) => "only the last message",
                _ => "only the messages",
            };
            Choice::undo('c', label, &no_files, Some(&spoken))
        }));
    } else if let Some(spoken) = spoken {
        choices.push(Choice::undo('y', "conversation", &no_files, Some(&spoken)));
    } else if extent.paths.is_empty() {
        return Ok(Some("there is nothing to undo in this conversation".into()));
    } else {
        return Ok(Some(nothing_in(&selection, &extent)));
    }
    let title = match selection.turns.len() {
        _ if !selection.is_whole() => "Undo these changes?".to_owned(),
        ..=1 => "Undo this turn?".to_owned(),
        count => format!("Undo these {count} turns?"),
    };
    offer(session, &title, choices).await.map(|_| None)
}

pub async fn redo(session: &Session) -> Remark {
    match with_history(session, "reading the turns", |it, id| it.next_redo(Some(id))).await? {
        Some(request @ UndoRequest::Finish(_)) => finish(session, request).await?,
        Some(request) => {
            offer(session, "Redo this turn?", vec![Choice::new('y', "redo", request)]).await?;
        }
        None => return Ok(Some("there is nothing to redo in this conversation".into())),
    }
    Ok(None)
}

pub async fn rewind(session: &Session) -> Remark {
    if offer_to_finish(session).await? {
        return Ok(None);
    }
    let mut prompts = prompts(session);
    prompts.reverse();
    if prompts.is_empty() {
        return Ok(Some("there is no turn to go back to".into()));
    }
    let changed = with_history(session, "reading the turns", |history, id| {
        let described = history.last_changed(Some(id), usize::MAX)?.into_iter().map(|turn| {
            let listing = history.listing(&Selection::whole(vec![turn.clone()]))?;
            let summary = listing.summary.clone().unwrap_or_default();
            let names = history.names(&listing);
            Ok((
                turn,
                if names.is_empty() { summary } else { format!("{summary}: {}", listed(&names)) },
            ))
        });
        described.collect::<Result<Vec<(Turn, String)>, Problem>>()
    })
    .await?;
    let out_of_reach = out_of_reach(session).await?;
    let rows = prompts.iter().map(|(number, prompt)| {
        let changes = changed.iter().find(|(turn, _)| turn.number == *number);
        let detail = match changes {
            Some((_, text)) => text.clone(),
            None if out_of_reach.contains(number) => format!("its changes stay: {OUT_OF_REACH}"),
            None => "no change to take back".to_owned(),
        };
        Pick { label: first_line(prompt), hidden: format!("{prompt} {detail}"), detail }
    });
    let title = "Go back to before which turn?";
    let list =
        PickList { title: title.into(), verb: Some("preview".into()), options: rows.collect() };
    let Some(at) = session.pick_from(list).await else { return Ok(None) };
    let chosen = new_turn(session, &prompts[at]);
    let chosen = with_history(session, "reading the turns", move |it, _| it.turn(&chosen)).await?;
    let later = changed.into_iter().map(|(turn, _)| turn).filter(|it| it.number >= chosen.number);
    let selection = Selection::whole(later.collect());
    let no_files = Selection::default();
    let choices = match selection.turns.is_empty() {
        true => vec![Choice::undo('y', "conversation", &no_files, Some(&chosen))],
        false => vec![
            Choice::undo('y', "files", &selection, None),
            Choice::undo('b', "files and conversation", &selection, Some(&chosen)),
            Choice::undo('c', "conversation", &no_files, Some(&chosen)),
        ],
    };
    if offer(session, "Take back these turns?", choices).await? {
        session.log.show(Event::Draft(prompts.swap_remove(at).1)).await;
    }
    Ok(None)
}

/// Previews the first choice, and performs the one that the user picks. Says whether they did.
async fn offer(session: &Session, title: &str, choices: Vec<Choice>) -> Result<bool, Problem> {
    let first = choices[0].request.clone();
    let previewed = first.clone();
    let Preview { listing, diffs, left, is_damaged } =
        with_history(session, "working out the undo", move |it, _| it.preview(&previewed)).await?;
    let fact = |label: &str, text: String| (label.to_owned(), text);
    let mut facts = Vec::new();
    if let UndoRequest::Finish(operation) = &first {
        facts.push(fact("failed", operation.why_unfinished().into()));
    }
    facts.push(fact("restores", listing.summary.clone().unwrap_or("no file".into())));
    facts.extend(listing.repositories.iter().map(|text| fact("git", text.clone())));
    facts.extend(listing.ignored.clone().map(|names| fact("ignored", names)));
    facts.extend(left.into_iter().map(|sentence| fact("leaves", sentence)));
    let oldest = choices.iter().find_map(|choice| match &choice.request {
        UndoRequest::Undo { rewinds_to, .. } => Some(rewinds_to.as_ref()?.number),
        _ => None,
    });
    let mut staying = out_of_reach(session).await?;
    staying.retain(|turn| oldest.is_some_and(|oldest| *turn >= oldest));
    if !staying.is_empty() {
        let turns = counted(staying.len(), "turn");
        facts.push(fact("leaves", format!("the changes of {turns}, {OUT_OF_REACH}")));
    }
    let damage = "A saved copy is missing or damaged, so only a part can be restored.";
    let question = Confirm {
        title: title.to_owned(),
        action: first.titles(),
        facts,
        warning: is_damaged.then(|| damage.to_owned()),
        diffs,
        review: review::of_preview(session, listing).await?,
        yes: choices[0].label.into(),
        no: "cancel".into(),
        choices: choices[1..].iter().map(|choice| (choice.key, choice.label.into())).collect(),
        ..Confirm::default()
    };
    let answer = session.ask(Ask::Confirm(question)).await.filter(|answer| answer.allow);
    let key = answer.map(|answer| answer.choice.unwrap_or('y'));
    let Some(choice) = choices.into_iter().find(|choice| Some(choice.key) == key) else {
        return Ok(false);
    };
    perform(session, choice.request, choice.is_partial || is_damaged).await.map(|_| true)
}
