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

/// Runs the hooks that come before the model hears the prompt. After an error it is to be withdrawn.
pub async fn hear_prompt(session: &Session, prompt: &str) -> Result<(), Problem> {
    if !events::has_prompt_hooks(session) {
        return events::at_start(session).await;
    }
    session.extensions.unheard_prompt.replace(Some(prompt.to_owned()));
    let heard = async {
        events::at_start(session).await?;
        events::at_prompt(session, prompt).await
    };
    let heard = heard.await;
    session.extensions.unheard_prompt.take();
    heard?;
    if session.stop().is_cancelled() {
        return Err(Problem::failed("the prompt's hooks were interrupted"));
    } else if !session.is_rehearsing() {
        let title = prompt.to_owned();
        session.with_tools(move |tools| tools.undo.retitle_turn(title)).await?.or_warn();
    }
    Ok(())
}

/// Takes the last turn out of what the model gets.
pub async fn withdraw(session: &Session) {
    let turn = session.log.history.borrow().turns;
    session.log.record(Event::Withdrawn { turn }).await;
}

/// For a last turn that may have ended before its prompt's hooks ran.
pub async fn withdraw_if_hooked(session: &Session) {
    if extensions::read(session).await.is_err() || events::has_prompt_hooks(session) {
        withdraw(session).await;
    }
}
