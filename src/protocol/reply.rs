//! One whole answer of a model, in the same form for every provider.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Names the protocol, server and model that made it. Provider data is replayed only to the same origin.
    pub origin: String,
    pub blocks: Vec<Block>,
    pub usage: Usage,
    pub stop: Stop,
    /// The provider's own words on why it stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A digest of the request that it answers, if its reasoning is valid only after that very request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_to: Option<String>,
}

impl Reply {
    /// For the calls that Backstay makes in the model's place.
    pub fn of_calls(calls: &[ToolCall]) -> Self {
        Self { blocks: calls.iter().cloned().map(Block::ToolCall).collect(), ..Self::default() }
    }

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

    /// As much of its reasoning as the provider shows.
    pub fn thoughts(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Reasoning { text, .. } if !text.trim().is_empty() => Some(text.as_str()),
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

impl ToolCall {
    /// A call that we make in the model's name, so that its result can carry an attachment.
    pub fn for_attachment(name: &str, arguments: &Value) -> Self {
        Self {
            id: Self::fresh_id(),
            name: name.to_owned(),
            arguments: arguments.to_string(),
            provider: Value::Null,
        }
    }

    /// Nine letters and digits suit every server, and Mistral's templates take nothing else.
    pub fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }
}

/// The tokens of one request, or a sum of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, its cached part included.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    /// The part of the prompt that was written to a cache, where that has a price of its own.
    #[serde(default)]
    pub cache_written: u64,
    /// A subscription paid for them, so they have no price.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_plan: bool,
}

impl Usage {
    /// The part of the prompt that no cache was read or written for.
    pub fn fresh(self) -> u64 {
        self.input.saturating_sub(self.cached).saturating_sub(self.cache_written)
    }

    /// The prompt and the answer together.
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            input: self.input.saturating_add(more.input),
            cached: self.cached.saturating_add(more.cached),
            output: self.output.saturating_add(more.output),
            cache_written: self.cache_written.saturating_add(more.cache_written),
            on_plan: self.on_plan || more.on_plan,
        }
    }
}

/// Why a model's answer ended.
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

/// What a request to a model was for. It is a stored format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A step of the conversation itself.
    Step,
    Task,
    Review,
    Summary,
    /// An attempt that broke off.
    Wasted,
    /// Format 1 does not say.
    #[default]
    Other,
}
