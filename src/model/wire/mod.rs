//! The protocols themselves, with no I/O. They read leniently and send strictly.

mod anthropic;
mod chat;
mod chat_stream;
pub mod images;
mod outgoing;
mod reader;
mod responses;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use outgoing::{Outgoing, make_ids_unique};
pub use reader::{Fault, Reader};

use crate::config::Api;

/// Fields that a request can do without, and the words by which a server refuses each.
const OPTIONAL: [(&str, &str); 5] = [
    ("stream_options", "stream_options"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("include", "\"include\""),
    ("include", "encrypted"),
    ("max_tokens", "max_completion_tokens"),
];

pub fn path(api: Api) -> &'static str {
    match api {
        Api::Chat => "chat/completions",
        Api::Responses => "responses",
        Api::Anthropic => "messages",
    }
}

pub fn encode(api: Api, outgoing: &Outgoing) -> Value {
    match api {
        Api::Chat => chat::encode(outgoing),
        Api::Responses => responses::encode(outgoing),
        Api::Anthropic => anthropic::encode(outgoing),
    }
}

/// The optional field of `body` that a rejection names.
pub fn refused_field(body: &Value, words: &str) -> Option<&'static str> {
    let named = |(field, sign): &(&str, &str)| body.get(field).is_some() && words.contains(sign);
    OPTIONAL.into_iter().find(named).map(|(field, _)| field)
}

pub fn do_without(body: &mut Value, field: &str) {
    let removed = body.as_object_mut().and_then(|body| body.shift_remove(field));
    // OpenAI's newer models know the limit only by its newer name, and most servers by its older.
    if let ("max_tokens", Some(limit)) = (field, removed) {
        body["max_completion_tokens"] = limit;
    }
}

/// A string field, or nothing when a server left it out or sent null.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count of tokens, small enough that no sum of them overflows.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}

/// A call's arguments, which some servers send as an object in place of its text.
fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn object(arguments: &str) -> Option<Value> {
    serde_json::from_str(arguments).ok().filter(Value::is_object)
}
