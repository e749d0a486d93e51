//! The way out of plan mode: an offer to carry the plan out. It comes when a turn in that mode has ended,
//! and when the model starts to edit in a later one, as it does after "yes, go ahead".

use super::session::Session;
use crate::protocol::{Answer, Ask, Command, Confirm, Mode};

/// What the model hears from the user after a yes.
const GO_AHEAD: &str = "Carry out the plan.";

fn may_offer(session: &Session) -> bool {
    let turn = session.log.history.borrow().turns;
    session.attached
        && session.mode() == Mode::Plan
        && session.planning.offered_in.replace(turn) != turn
}

/// Anything else that the user does withdraws the offer.
pub async fn offer_after_turn(session: &Session) {
    if session.has_waiting() || !may_offer(session) {
        return;
    }
    let answer = tokio::select! {
        answer = offer(session, "The model has only read so far. Nothing has changed.", true) => answer,
        () = session.planning.user_went_on.notified() => None,
    };
    let prompt = match answer {
        Some(Answer { allow: true, note: Some(note), .. }) => format!("{GO_AHEAD} {note}"),
        Some(Answer { allow: true, .. }) => GO_AHEAD.to_owned(),
        Some(Answer { note: Some(note), .. }) => note,
        _ => return,
    };
    session.queue(Command::Prompt(prompt));
}

/// For an edit that plan mode would refuse. In a first turn there is no plan yet that the user could have read.
pub async fn offer_before_edit(session: &Session, title: &str) {
    if session.log.history.borrow().turns > 1 && !session.is_rehearsing() && may_offer(session) {
        offer(session, title, false).await;
    }
}

/// After a yes the mode has changed.
async fn offer(session: &Session, action: &str, takes_note: bool) -> Option<Answer> {
    // The key that changes the mode passes through cautious on its way to plan.
    let is_cautious = session.workspace().settings.permissions.mode == Mode::Cautious;
    let usual = if is_cautious { Mode::Cautious } else { Mode::Auto };
    let question = Confirm {
        title: "Leave plan mode, and carry the plan out?".into(),
        action: action.to_owned(),
        yes: format!("carry it out, in {} mode", usual.name()),
        no: "keep planning".into(),
        choices: Vec::from_iter(
            (usual == Mode::Auto).then(|| ('c', "in cautious mode".to_owned())),
        ),
        takes_note,
        ..Confirm::default()
    };
    let answer = session.ask(Ask::Confirm(question)).await?;
    if answer.allow {
        session.set_mode(if answer.choice.is_some() { Mode::Cautious } else { usual }).await;
    }
    Some(answer)
}
