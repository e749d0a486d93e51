//! `/allow`: the user overrides the reviewer's last refusal.

use super::asking;
use crate::agent::session::Session;
use crate::protocol::Level;

/// What the model hears from the user when an override starts a turn. It consents to nothing.
pub const PROMPT: &str = "Go on.";

/// Whether the user did override. That holds until the running turn ends, or else the next.
pub async fn offer(session: &Session) -> bool {
    let Some((docket, grounds)) = session.exits.refused.take() else {
        session
            .tell(Level::Info, "the reviewer has refused nothing that is still open".into())
            .await;
        return false;
    };
    let docket = super::Docket { is_live: false, ..docket };
    let allowed =
        asking::ask(session, &docket, ("reviewer", format!("refused, at {grounds}")), true)
            .await
            .is_ok();
    if allowed {
        session.exits.state.borrow_mut().override_for(&docket);
    }
    allowed
}
