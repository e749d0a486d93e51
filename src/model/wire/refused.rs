//! What a server has rejected so far, and is not sent again.

use std::collections::HashSet;

use serde_json::Value;

use super::images::Unseen;
use super::optional::Optional;
use crate::model::types::Message;
use crate::protocol::{Block, Reply};

#[derive(Default, Clone)]
pub struct Refused {
    pub parts: Vec<Optional>,
    /// The replies whose reasoning and other provider data it did not accept.
    replies: HashSet<Vec<Value>>,
    /// Reasoning that follows other messages than it did at first.
    pub unbound_reasoning: bool,
    pub images: Unseen,
    /// A user's message right after a tool's result, or a call's id that is not short.
    pub loose_turns: bool,
}

impl Refused {
    /// Marks the replies whose provider data is in `body`. Others may well be valid.
    pub fn add_replies_in(&mut self, body: &Value, messages: &[Message]) {
        let mut sent = HashSet::new();
        strings(body, &mut sent);
        for message in messages {
            let Message::Assistant(reply) = message else { continue };
            let mut own = HashSet::new();
            provider_data(reply).for_each(|data| strings(data, &mut own));
            // The longest is a signature or the reasoning itself, and no other reply has it.
            if own
                .iter()
                .max_by_key(|text| (text.len(), **text))
                .is_some_and(|it| sent.contains(it))
            {
                self.replies.insert(provider_data(reply).cloned().collect());
            }
        }
    }

    pub(super) fn has(&self, reply: &Reply) -> bool {
        !self.replies.is_empty()
            && self.replies.contains(&provider_data(reply).cloned().collect::<Vec<_>>())
    }
}

fn provider_data(reply: &Reply) -> impl Iterator<Item = &Value> {
    reply.blocks.iter().map(|block| match block {
        Block::Text { provider, .. } | Block::Reasoning { provider, .. } => provider,
        Block::ToolCall(call) => &call.provider,
    })
}

fn strings<'a>(value: &'a Value, found: &mut HashSet<&'a str>) {
    match value {
        Value::String(text) => _ = found.insert(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, found)),
        _ => {}
    }
}
