//! Sends back only the reasoning that the server will accept.
//!
//! Claude signs each thinking block together with all that came before it: the system prompt, the
//! tools, the messages and the earlier blocks. If any of that has changed, it answers 400. So a reply
//! keeps a digest of the request that it answered, and its reasoning goes back only where the same
//! bytes precede it again. After a compaction, for instance:
//!
//! ```text
//! summary, A3, result, A4, result
//!          │           └ made after this very prefix: its reasoning is sent
//!          └ made after the messages that the summary replaced: sent without its reasoning
//! ```
//!
//! The digests are stored, so this holds in another process too. Cache marks and parameters such as
//! the effort are no part of the binding.

use serde_json::Value;

use crate::model::types::Message;

/// Where Chat Completions has an answer's reasoning.
const CHAT_FIELDS: [&str; 3] = ["reasoning_details", "reasoning", "reasoning_content"];

/// Gives the digest for the reply to `body`. If the model `binds`, it first takes out the reasoning
/// that no longer fits.
/// `body` has one assistant message for each of those in `messages`.
pub fn enforce(body: &mut Value, messages: &[Message], binds: bool) -> String {
    let mut prefix = blake3::Hasher::new();
    add(&mut prefix, &body["system"]);
    add(&mut prefix, &body["tools"]);
    let mut digests = messages.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply.bound_to.as_deref()),
        Message::User { .. } => None,
    });
    for message in body["messages"].as_array_mut().into_iter().flatten() {
        if binds
            && message["role"] == "assistant"
            && digests.next().flatten() != Some(&digest(&prefix))
        {
            strip(message);
        }
        add(&mut prefix, message);
    }
    digest(&prefix)
}

fn add(prefix: &mut blake3::Hasher, part: &Value) {
    prefix.update(part.to_string().as_bytes());
}

fn digest(prefix: &blake3::Hasher) -> String {
    prefix.finalize().to_hex()[..16].to_owned()
}

fn strip(message: &mut Value) {
    if let Some(blocks) = message["content"].as_array_mut() {
        blocks.retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking");
    }
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|name, _| !CHAT_FIELDS.contains(&name.as_str()));
    }
}
