//! The three wire protocols, with no I/O. They read leniently and send strictly.
//!
//! On the way out, `outgoing` cleans the history, and `chat`, `responses` or `anthropic` encodes
//! it. On the way back, `reader` splits the bytes into events and feeds them to that protocol's
//! `Decoder`. Start with `reader`.

mod anthropic;
mod chat;
mod chat_stream;
mod decoder;
pub mod images;
mod json;
mod outgoing;
mod reader;
mod responses;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use decoder::Fault;
pub use outgoing::{Outgoing, make_ids_unique};
pub use reader::Reader;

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
