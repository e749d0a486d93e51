//! The history as any strict server accepts it, whichever model made it.

use std::collections::HashSet;

use serde_json::Value;

use super::images;
use super::refused::Refused;
use super::schema;
use crate::config::is_mcp_tool;
use crate::model::clouds::Cloud;
use crate::model::facts::Facts;
use crate::model::providers::Dialect;
use crate::model::types::{Message, Request, ToolResult};
use crate::protocol::{Block, Reply, ToolCall, ToolSpec};

/// OpenAI's limit, the lowest of the three protocols.
const MAX_PORTABLE_ID: usize = 40;
const MAX_NAME: usize = 64;
const SHORT_ID: usize = 9;

/// A request, with all that its encoding depends on.
pub struct Outgoing<'a> {
    pub request: &'a Request<'a>,
    pub model: &'a str,
    pub origin: &'a str,
    pub facts: &'a Facts,
    /// The output limit, if the user has set one.
    pub max_output: Option<u64>,
    pub effort: Option<&'a str>,
    pub dialect: Option<Dialect>,
    pub cloud: Option<Cloud>,
    pub refused: &'a Refused,
}

impl Outgoing<'_> {
    /// Our own tools' schemas suit every provider.
    pub(super) fn schema_of(&self, tool: &ToolSpec) -> Value {
        match is_mcp_tool(&tool.name) {
            false => tool.parameters.clone(),
            true if self.model.to_lowercase().contains("gemini") => {
                schema::for_gemini(&tool.parameters)
            }
            true => schema::portable(&tool.parameters),
        }
    }

    pub(super) fn is_claude(&self) -> bool {
        self.model.to_lowercase().contains("claude")
    }

    /// Mistral's models take only short ids and no user after a tool, whoever serves them.
    pub(super) fn has_strict_turns(&self) -> bool {
        let is_mistrals = self.model.to_lowercase().contains("stral");
        is_mistrals || self.dialect == Some(Dialect::Mistral) || self.refused.loose_turns
    }

    /// The messages to send: without another model's reasoning and provider data, and with no part
    /// that is empty or malformed.
    pub(super) fn history(&self) -> Vec<Message> {
        let mut ids = Ids::Portable;
        let mut history: Vec<Message> = (self.request.messages.iter())
            .map(|message| match message {
                Message::Assistant(reply) => {
                    let own = reply.origin == self.origin;
                    ids = match own {
                        _ if self.has_strict_turns() => Ids::Short,
                        true => Ids::Own,
                        false => Ids::Portable,
                    };
                    Message::Assistant(sendable_reply(reply, own && !self.refused.has(reply), ids))
                }
                Message::User { results, text } => Message::User {
                    results: results.iter().map(|result| sendable_result(result, ids)).collect(),
                    text: match (text.trim(), results.is_empty()) {
                        ("", true) => "(empty message)".to_owned(),
                        ("", false) => String::new(),
                        _ => text.clone(),
                    },
                },
            })
            .collect();
        images::thin_out(&mut history, &self.refused.images, self.facts);
        history
    }
}

fn sendable_reply(reply: &Reply, own: bool, ids: Ids) -> Reply {
    let kept = |provider: &Value| if own { provider.clone() } else { Value::Null };
    let mut blocks: Vec<Block> = (reply.blocks.iter())
        .filter_map(|block| match block {
            Block::Text { text, .. } if text.trim().is_empty() => None,
            Block::Text { text, provider } => {
                Some(Block::Text { text: text.clone(), provider: kept(provider) })
            }
            Block::Reasoning { provider, .. } => {
                (own && !provider.is_null()).then(|| block.clone())
            }
            Block::ToolCall(call) => Some(Block::ToolCall(ToolCall {
                id: sendable_id(&call.id, ids),
                name: sendable_name(&call.name),
                // The call's result has already told the model what was wrong with them.
                arguments: super::json::object(&call.arguments)
                    .map_or("{}", |_| &call.arguments)
                    .into(),
                provider: kept(&call.provider),
            })),
        })
        .collect();
    // Reasoning is accepted only with the text or call that it led to.
    while matches!(blocks.last(), Some(Block::Reasoning { .. })) {
        blocks.pop();
    }
    if blocks.is_empty() {
        blocks.push(Block::Text { text: "(no answer)".to_owned(), provider: Value::Null });
    }
    Reply { blocks, ..Reply::default() }
}

fn sendable_result(result: &ToolResult, ids: Ids) -> ToolResult {
    let output = if result.output.trim().is_empty() { "(no output)" } else { &result.output };
    ToolResult {
        call_id: sendable_id(&result.call_id, ids),
        output: output.to_owned(),
        is_error: result.is_error,
        images: result.images.clone(),
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Which ids of calls a server takes.
#[derive(Clone, Copy)]
enum Ids {
    /// A model gets its own back, since some read meaning into them.
    Own,
    Portable,
    /// Nine letters and digits.
    Short,
}

/// An id that does not fit gets a stand-in, the same in every request.
fn sendable_id(id: &str, ids: Ids) -> String {
    let fits = match ids {
        Ids::Own => true,
        Ids::Portable => id.len() <= MAX_PORTABLE_ID && id.chars().all(is_plain),
        Ids::Short => id.len() == SHORT_ID && id.chars().all(|c| c.is_ascii_alphanumeric()),
    };
    if fits { id.to_owned() } else { blake3::hash(id.as_bytes()).to_hex()[..SHORT_ID].to_owned() }
}

fn sendable_name(name: &str) -> String {
    let name = if name.is_empty() { "unnamed" } else { name };
    name.chars().take(MAX_NAME).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

/// Replaces each id that is missing, already used in the conversation, or unfit to name a file.
pub fn make_ids_unique(reply: &mut Reply, history: &[Message]) {
    let mut used = HashSet::new();
    for message in history {
        if let Message::Assistant(earlier) = message {
            used.extend(earlier.calls().map(|call| call.id.clone()));
        }
    }
    let is_fit = |id: &str| {
        id.len() <= MAX_NAME
            && id.starts_with(is_plain)
            && id.chars().all(|c| is_plain(c) || matches!(c, '.' | ':'))
    };
    for block in &mut reply.blocks {
        let Block::ToolCall(call) = block else { continue };
        while !(is_fit(&call.id) && used.insert(call.id.clone())) {
            call.id = ToolCall::fresh_id();
            if let Some(provider) = call.provider.as_object_mut() {
                provider.shift_remove("id");
            }
        }
    }
}
