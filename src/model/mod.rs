//! Three wire protocols behind one trait.

mod catalog;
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
