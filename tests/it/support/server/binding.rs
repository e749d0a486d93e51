//! Claude's rule for thinking that is sent back, from Anthropic's pages on preserved thinking.
//!
//! A block is valid only after the very system prompt, tools and messages that it first followed,
//! cache marks aside. Earlier thinking is no part of those, but each block knows the block before
//! it: thinking can go from the start of the history or from its end, and not from the middle.

use serde_json::Value;

use super::Api;
use super::strict::{Verdict, hash, list, require};

const BOUND: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";

/// What a signature of the answer to this request ends in.
pub fn seal(api: Api, body: &Value) -> String {
    if !binds(api, body) {
        return String::new();
    }
    let messages = list(&body["messages"]);
    let last = messages.iter().flat_map(signatures).last();
    format!(".{}.{}", prefix(body, messages), hash(&last))
}

pub fn check(api: Api, body: &Value) -> Verdict {
    let messages = list(&body["messages"]);
    let mut last = None;
    for (index, message) in messages.iter().enumerate().filter(|_| binds(api, body)) {
        for signature in signatures(message) {
            let parts: Vec<&str> = signature.split('.').collect();
            let is_in_place = parts.get(1) == Some(&&*prefix(body, &messages[..index]));
            let is_in_order = last.is_none() || parts.get(2) == Some(&&*hash(&last));
            require(is_in_place && is_in_order, &format!("messages.{index}.content.0: {BOUND}"))?;
            last = Some(signature);
        }
    }
    Ok(())
}

fn binds(api: Api, body: &Value) -> bool {
    let model = body["model"].as_str().unwrap_or("");
    // Vertex has the name in its route, and a gateway may give Claude any name.
    let is_claude =
        model.contains("claude") || (api == Api::Anthropic && ["", "alias"].contains(&model));
    is_claude && !model.contains("-4-5")
}

fn signatures(message: &Value) -> impl Iterator<Item = &str> {
    let parts = list(&message["content"]).iter().chain(list(&message["reasoning_details"]));
    parts.filter_map(|part| part["signature"].as_str())
}

fn prefix(body: &Value, messages: &[Value]) -> String {
    let parts = [&body["system"], &body["tools"]].into_iter().chain(messages);
    hash(&Vec::from_iter(parts.map(bound_part)))
}

fn bound_part(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            items.iter().filter(|it| it["type"] != "thinking").map(bound_part).collect()
        }
        Value::Object(fields) => (fields.iter())
            .filter(|(name, _)| !["cache_control", "reasoning_details"].contains(&name.as_str()))
            .map(|(name, field)| (name.clone(), bound_part(field)))
            .collect(),
        other => other.clone(),
    }
}
