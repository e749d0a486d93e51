//! The three wire protocols, with no I/O. They read leniently and send strictly.
//!
//! On the way out, `outgoing` cleans the history, and `chat`, `responses` or `anthropic` encodes
//! it. On the way back, `reader` splits the bytes into events and feeds them to that protocol's
//! `Decoder`, in the file that ends in `_stream`. Start with `encode` and `reader`.

mod anthropic;
mod anthropic_stream;
mod binding;
mod chat;
mod chat_stream;
mod decoder;
pub mod images;
pub mod json;
mod optional;
mod outgoing;
mod reader;
mod refused;
mod responses;
mod responses_stream;
mod schema;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use decoder::Fault;
pub use optional::Optional;
pub use outgoing::{Outgoing, make_ids_unique};
pub use reader::{Heard, Reader};
pub use refused::Refused;
pub use schema::is_declarable;

use super::clouds::Cloud;
use super::facts::Thinking;
use crate::config::Api;

/// A request as it is sent.
#[derive(PartialEq)]
pub struct Encoded {
    pub api: Api,
    pub body: Value,
    /// For the reply's `bound_to`.
    pub digest: Option<String>,
}

pub fn path(api: Api) -> &'static str {
    match api {
        Api::Chat => "chat/completions",
        Api::Responses => "responses",
        Api::Anthropic => "messages",
    }
}

pub fn encode(api: Api, outgoing: &Outgoing) -> Encoded {
    let mut body = match api {
        Api::Chat => chat::encode(outgoing),
        Api::Responses => responses::encode(outgoing),
        Api::Anthropic => anthropic::encode(outgoing),
    };
    outgoing.refused.parts.iter().for_each(|part| part.remove(&mut body));
    // The Claude models that take a budget do not bind, and other makers' demand all reasoning back.
    let thinking = outgoing.facts.thinking.or(outgoing.is_claude().then_some(Thinking::Adaptive));
    let binds = thinking == Some(Thinking::Adaptive) || outgoing.refused.unbound_reasoning;
    // A gateway's alias can hide that a model is Claude, so the digest is kept until its first refusal shows it.
    let may_bind = api == Api::Anthropic || (api == Api::Chat && binds);
    let digest = may_bind.then(|| binding::enforce(&mut body, outgoing.request.messages, binds));
    match api {
        Api::Anthropic => anthropic::mark_for_cache(&mut body),
        Api::Chat if outgoing.is_claude() => chat::mark_for_cache(&mut body),
        _ => {}
    }
    // The marks come after the digest, and can be among what was refused.
    outgoing.refused.parts.iter().for_each(|part| part.remove(&mut body));
    if api == Api::Anthropic && outgoing.cloud == Some(Cloud::Vertex) {
        anthropic::fit_to_vertex(&mut body);
    }
    Encoded { api, body, digest }
}
