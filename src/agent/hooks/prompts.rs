//! Keeps a turn's prompt from every model until the hooks have passed it. The prompt is stored first, so
//! one that they have not passed must leave the history again, or the next turn would send it.

use super::events;
use crate::agent::extensions;
use crate::agent::session::Session;
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::Event;

/// The turn's title for undo, which tells it to the model when the turn is undone.
pub fn title_until_heard(session: &Session, prompt: &str) -> String {
    if events::has_prompt_hooks(session) { "a prompt that was not sent" } else { prompt }.to_owned()
}

/// Runs the hooks that come before the model hears the prompt.
pub async fn hear_prompt(session: &Session, prompt: &str) -> Result<(), Problem> {
    let in_force = &session.extensions;
    let is_hooked = events::has_prompt_hooks(session);
    let start = in_force.unheard_start.get();
    in_force.unheard_prompt.replace(is_hooked.then(|| prompt.to_owned()));
    let heard = async {
        events::at_start(session).await?;
        events::at_prompt(session, prompt).await
    };
    let heard = heard.await;
    in_force.unheard_prompt.take();
    if heard.is_err() || (is_hooked && session.stop().is_cancelled()) {
        let turn = session.log.history.borrow().turns;
        session.log.record(Event::Withdrawn { turn }).await;
        // What the start's hooks said has gone with it.
        in_force.unheard_start.set(start);
    } else if is_hooked && !session.is_rehearsing() {
        let title = prompt.to_owned();
        session.with_tools(move |tools| tools.undo.retitle_turn(title)).await?.or_warn();
    }
    heard
}

/// For a turn that may have ended before its prompt's hooks ran.
pub async fn withdraw_if_hooked(session: &Session, turn: u32) {
    if extensions::read(session).await.is_err() || events::has_prompt_hooks(session) {
        session.log.record(Event::Withdrawn { turn }).await;
    }
}
