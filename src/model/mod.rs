//! Talks to model servers. The agent and the reviewer see one trait, `Model`, and a conversation in
//! no provider's terms. Behind it are three wire protocols: Chat Completions, Responses and
//! Anthropic's Messages.
//!
//! Start with `types`. Then follow a request: `endpoint` finds the server, the model and the key;
//! `client` sends and retries, over `http`; `wire/` encodes the request and decodes the stream; and
//! `failure` decides what an error means and whether another attempt can help.

mod catalog;
pub mod chatgpt;
mod client;
mod cut;
mod endpoint;
mod failure;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod http;
pub mod local;
mod providers;
mod setup;
mod sse;
mod types;
mod wire;

pub use catalog::Listed;
pub use client::connect;
pub use cut::was_cut;
pub use endpoint::{Endpoint, resolve};
pub use providers::hosted;
pub use setup::{name_server, server_named, store_key};
pub use types::{Message, Model, Progress, Request, ToolResult, ToolSpec};
