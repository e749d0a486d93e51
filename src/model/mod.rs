//! Talks to model servers. The agent and the reviewer see one trait, `Model`, and a conversation in
//! no provider's terms. Behind it are three wire protocols: Chat Completions, Responses and
//! Anthropic's Messages.
//!
//! Start with `types`. Then follow a request:
//!
//! | Step | Files |
//! |---|---|
//! | which server, and with which key | `search`, `access`; `providers`, `clouds`; `credential`, `key_command`, `extras` |
//! | what is known of the model | `endpoint`, `facts`; from `catalog`, `listing` and `loaded` |
//! | sending and retrying | `client`, `attempt`, `http`; `wire/` encodes and decodes |
//! | what an error means | `refusal`, `failure` |

mod access;
mod attempt;
mod catalog;
pub mod chatgpt;
mod client;
mod clouds;
mod credential;
mod cut;
mod endpoint;
mod extras;
mod facts;
mod failure;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod http;
mod key_command;
mod listing;
mod loaded;
pub mod local;
mod probe;
mod providers;
mod refusal;
mod search;
mod setup;
mod sse;
mod types;
mod wire;

pub use client::connect;
pub use cut::was_cut;
pub use endpoint::{Endpoint, LIST_WAIT};
pub use facts::{EFFORTS, Facts};
pub use listing::Listed;
pub use probe::{Probed, probe};
pub use providers::{hosted, named as provider_named, secret_variables};
pub use search::resolve;
pub use setup::{name_server, server_named, store_key};
pub use types::{Message, Model, Progress, Request, ToolResult};
pub use wire::images::Load as ImageLoad;
pub use wire::is_declarable;
