//! Tokens between the server and the store: how long they last, and who must learn of them.

use std::time::{Duration, SystemTime};

use crate::config::chatgpt_store::{Locked, RegistrationId, Tokens};
use crate::config::credentials::Key;
use crate::problem::Problem;
use crate::secrets::scrub;

/// What OpenAI documents, for an answer that does not say.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
/// A token is renewed this long before it expires, so that none runs out on its way to the server.
pub const RENEWAL_MARGIN: Duration = Duration::from_secs(180);

/// Tokens that the server has just given.
pub fn received(access: String, refresh: String, lifetime: Option<Duration>) -> Tokens {
    let lifetime = lifetime.unwrap_or(USUAL_LIFETIME).as_secs();
    Tokens { access, refresh, expires_at: now().saturating_add(lifetime) }
}

/// The stored tokens, which join the scrubber.
pub fn load(store: &Locked, id: &RegistrationId) -> Result<Option<Tokens>, Problem> {
    let tokens = store.tokens(id)?;
    for token in tokens.iter().flat_map(|tokens| [&tokens.access, &tokens.refresh]) {
        scrub::learn("login token", token);
    }
    Ok(tokens)
}

/// Whether the access token is not the rejected one, and is good for `margin` more.
pub fn will_serve(tokens: &Tokens, rejected: Option<&Key>, margin: Duration) -> bool {
    rejected.is_none_or(|rejected| rejected.expose() != tokens.access)
        && now() + margin.as_secs() < tokens.expires_at
}

/// The wall clock, since it goes on while a laptop sleeps and means the same to every process.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
