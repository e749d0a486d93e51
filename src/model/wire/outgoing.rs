//! The history as any strict server accepts it, whichever model made it.

use std::collections::HashSet;

use serde_json::Value;

use super::images::{self, Unseen};
use crate::model::providers::Quirk;
use crate::model::types::{Message, Request, ToolResult};
use crate::protocol::{Block, Reply, ToolCall};

/// OpenAI's limit, the lowest of the three protocols.
const MAX_PORTABLE_ID: usize = 40;
const MAX_NAME: usize = 64;

/// A request, with all that its encoding depends on.
pub struct Outgoing<'a> {
    pub request: &'a Request<'a>,
    pub model: &'a str,
    pub origin: &'a str,
    /// The provider data of this many leading messages is not replayed.
    pub stale: usize,
    pub max_output: Option<u64>,
    pub context_window: Option<u64>,
    pub effort: Option<&'a str>,
    pub quirk: Option<Quirk>,
    pub unseen: &'a Unseen,
}

impl Outgoing<'_> {
    /// The messages to send: without another model's reasoning and provider data, and with no part
    /// that is empty or malformed.
    pub(super) fn history(&self) -> Vec<Message> {
        let mut own = false;
        let messages = self.request.messages.iter().enumerate();
        let mut history: Vec<Message> = messages
            .map(|(index, message)| match message {
                Message::Assistant(reply) => {
                    own = reply.origin == self.origin && index >= self.stale;
                    Message::Assistant(sendable_reply(reply, own))
                }
                Message::User { results, text } => Message::User {
                    results: results.iter().map(|result| sendable_result(result, own)).collect(),
                    text: match (text.trim(), results.is_empty()) {
                        ("", true) => "(empty message)".to_owned(),
                        ("", false) => String::new(),
                        _ => text.clone(),
                    },
                },
            })
            .collect();
        images::thin_out(&mut history, self.unseen);
        history
    }
}

fn sendable_reply(reply: &Reply, own: bool) -> Reply {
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
                id: sendable_id(&call.id, own),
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

fn sendable_result(result: &ToolResult, own: bool) -> ToolResult {
    let output = if result.output.trim().is_empty() { "(no output)" } else { &result.output };
    ToolResult {
        call_id: sendable_id(&result.call_id, own),
        output: output.to_owned(),
        is_error: result.is_error,
        images: result.images.clone(),
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// A model gets its own ids back, since some read meaning into them. Others get a stable stand-in.
fn sendable_id(id: &str, own: bool) -> String {
    if own || (id.len() <= MAX_PORTABLE_ID && id.chars().all(is_plain)) {
        return id.to_owned();
    }
    // FNV-1a, which unlike the standard hasher stays the same from one release to the next.
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("call_{:016x}", id.bytes().fold(0xcbf2_9ce4_8422_2325, step))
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
