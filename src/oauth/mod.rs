//! What any OAuth log-in needs, with no provider's names or addresses. Backstay is always a public
//! client: it has no client secret, and proves itself with PKCE.
//!
//! A log-in goes through these files in order:
//!
//! | File | Job |
//! |---|---|
//! | `discovery` | finds where an issuer keeps its keys and revokes tokens |
//! | `attempt` | makes the address that the user opens, and the secrets that belong to it |
//! | `browser` | opens that address |
//! | `callback` | takes the answer, from the browser on 127.0.0.1 or as a pasted address |
//! | `tokens` | trades the answer's code for tokens, and later refreshes and revokes them |
//! | `id_token` | verifies who signed in |
//!
//! `http` makes every request. Nothing here stores a token; `model::chatgpt` shows how to.

mod attempt;
pub mod browser;
mod callback;
mod discovery;
mod error;
mod http;
mod id_token;
mod tokens;

pub use attempt::{Attempt, Client};
pub use callback::{Answer, Callback};
pub use discovery::Discovery;
pub use error::Error;
pub use http::{Http, is_loopback};
pub use id_token::{Expected, Identity, verify};
pub use tokens::{Granted, revoke};
