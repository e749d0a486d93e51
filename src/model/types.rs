//! The `Model` trait, and a conversation in no provider's terms. The model's `Reply` is stored, and
//! so lives in `protocol`.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;

use crate::problem::Problem;
use crate::protocol::{Image, Reply, ToolSpec, Usage};

pub trait Model: Send + Sync {
    fn name(&self) -> &str;

    /// Streams one answer, retrying within bounds. Dropping the future cancels it.
    fn complete<'a>(
        &'a self,
        request: &'a Request<'a>,
        progress: UnboundedSender<Progress>,
    ) -> BoxFuture<'a, Result<Reply, Problem>>;
}

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Starts and ends with `User`, alternates, and answers every call in the message after it.
    pub messages: &'a [Message],
    /// The same for a whole conversation, so that a provider can route it to its cache.
    pub cache_key: &'a str,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// Results of the calls before it, then the user's words. Either may be empty, but not both.
    User { results: Vec<ToolResult>, text: String },
    /// Has some text or a call.
    Assistant(Reply),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolResult {
    pub call_id: String,
    pub output: String,
    pub is_error: bool,
    pub images: Vec<Image>,
}

/// What a model reports while its answer streams.
#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    Text(String),
    Reasoning(String),
    /// The model has begun to write a call of this tool.
    Calling(String),
    /// The attempt failed and what it streamed is void. The next one starts after `wait`.
    Retrying {
        attempt: u32,
        of: u32,
        wait: Duration,
        cause: String,
    },
    /// The attempt failed and what it streamed is void. The next one starts at once, with a request that suits the server.
    Amending,
    /// The tokens of an attempt that failed, which are paid for all the same.
    Wasted(Usage),
    /// Something that the user should know, such as a server that cut the prompt.
    Warning(String),
}
