//! The way out of plan mode: an offer to carry the plan out. It comes when a turn in that mode has ended,
//! and when the model starts to edit in a later one, as it does after "yes, go ahead".

use super::session::Session;
use crate::protocol::{Ask, Command, Confirm, Mode};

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
    let is_taken = tokio::select! {
        is_taken = offer(session, "Or type what to change in the plan.") => is_taken,
        () = session.planning.user_went_on.notified() => false,
    };
    if is_taken {
        session.queue(Command::Prompt(GO_AHEAD.to_owned()));
    }
}

/// For an edit that plan mode would refuse. In a first turn there is no plan yet that the user could have read.
pub async fn offer_before_edit(session: &Session, title: &str) {
    if session.log.history.borrow().turns > 1 && !session.is_rehearsing() && may_offer(session) {
        offer(session, title).await;
    }
}

/// After a yes the mode has changed.
async fn offer(session: &Session, action: &str) -> bool {
    // The key that changes the mode passes through cautious on its way to plan.
    let modes = match session.workspace().settings.permissions.mode {
        Mode::Cautious => [Mode::Cautious, Mode::Auto],
        _ => [Mode::Auto, Mode::Cautious],
    };
    let question = Confirm {
        title: "Leave plan mode, and carry the plan out?".into(),
        action: action.to_owned(),
        options: modes.map(|mode| format!("in {} mode", mode.name())).into(),
        yes: "carry it out".into(),
        no: "keep planning".into(),
        ..Confirm::default()
    };
    let answer = session.ask(Ask::Confirm(question)).await;
    let Some(mode) = answer.and_then(|it| modes.get(it.option?)) else { return false };
    session.set_mode(*mode).await;
    true
}
