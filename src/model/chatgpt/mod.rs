//! Lets a ChatGPT plan pay for the model, by OpenAI's "Sign in with ChatGPT" for open-source apps:
//! <https://developers.openai.com/siwc/token-sharing-open-source>.
//!
//! Backstay has no client id of its own to ship. A user's first sign-in *registers* it under its own
//! name, and OpenAI issues a client id for that user and workspace, which later sign-ins reuse.
//!
//! Start with `plan`, which is all that a request needs. `renewal` keeps its token fresh,
//! `sign_in` and `sign_out` serve `backstay login chatgpt`, and `service` has OpenAI's addresses.
//! The protocol is in `oauth`, and the storage in `config::chatgpt_store`.

mod plan;
mod renewal;
mod service;
mod sign_in;
mod sign_out;
mod tokens;

pub use plan::Plan;
pub use renewal::finish_renewals;
pub use service::{SIGN_IN_AGAIN, USAGE_URL};
pub use sign_in::{AccountChoice, SignIn};
pub use sign_out::sign_out;

/// For `--provider`, `/model` and `login`.
pub const NAME: &str = "chatgpt";
