//! A conversation with a model, in no provider's terms. `Reply` is a stored format.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Price;
use crate::image::Image;
use crate::problem::Problem;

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

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Names the protocol, server and model that made it. Provider data is replayed only to the same origin.
    pub origin: String,
    pub blocks: Vec<Block>,
    pub usage: Usage,
    pub stop: Stop,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        provider: Value,
    },
    /// `text` is for the screen and may be empty; `provider` is what must be replayed unchanged.
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        provider: Value,
    },
    /// Only ever a whole call.
    ToolCall(ToolCall),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Never empty, and unique in its conversation.
    pub id: String,
    pub name: String,
    /// As the model wrote them, so possibly not JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub provider: Value,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, its cached part included.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    /// The part of the prompt that was written to a cache, where that has a price of its own.
    #[serde(default)]
    pub cache_written: u64,
}

impl ToolCall {
    /// Nine letters and digits suit every server, and Mistral's templates take nothing else.
    pub fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }
}

impl Usage {
    pub fn plus(self, more: Self) -> Self {
        Self {
            input: self.input.saturating_add(more.input),
            cached: self.cached.saturating_add(more.cached),
            output: self.output.saturating_add(more.output),
            cache_written: self.cache_written.saturating_add(more.cache_written),
        }
    }

    /// In dollars.
    pub fn cost(self, price: &Price) -> f64 {
        let fresh = self.input.saturating_sub(self.cached).saturating_sub(self.cache_written);
        let parts = [
            (fresh, price.input),
            (self.cached, price.cache_read.unwrap_or(price.input)),
            (self.cache_written, price.cache_write.unwrap_or(price.input)),
            (self.output, price.output),
        ];
        parts.into_iter().map(|(tokens, dollars)| tokens as f64 * dollars / 1e6).sum()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Finished,
    /// The output limit cut the answer. A call that it cut is left out.
    Length,
    /// The provider declined or filtered the answer.
    Refusal,
    Interrupted,
}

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
    /// Something that the user should know, such as a server that cut the prompt.
    Warning(String),
}

impl Reply {
    /// The name of the model that made it.
    pub fn model(&self) -> &str {
        self.origin.splitn(3, ' ').nth(2).unwrap_or_default()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } if !text.trim().is_empty() => Some(text.as_str()),
            _ => None,
        })
    }
}
