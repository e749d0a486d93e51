//! Answers in Chat Completions, in the many ways in which servers stream them.

use serde_json::{Map, Value, json};

use super::decoder::{Decoder, Fault, MAX_BLOCKS, Report, show};
use super::json::{arguments, count, list, object, text};
use crate::model::types::Progress;
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

/// Where servers put readable reasoning. It goes back in the field that it came in.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

#[derive(Default)]
pub struct Stream {
    text: String,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed or encrypted reasoning.
    details: Vec<Map<String, Value>>,
    /// Each with the index that the server gave it.
    calls: Vec<(Option<u64>, ToolCall)>,
    usage: Usage,
    refused: bool,
    stop: Option<Stop>,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, report: Report) -> Result<bool, Fault> {
        let usage = &event["usage"];
        if count(&usage["prompt_tokens"]) > 0 {
            self.usage = Usage {
                input: count(&usage["prompt_tokens"]),
                cached: count(&usage["prompt_tokens_details"]["cached_tokens"])
                    .max(count(&usage["prompt_cache_hit_tokens"])),
                output: count(&usage["completion_tokens"]),
                cache_written: count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
            };
        }
        let choice = &event["choices"][0];
        let alive = self.delta(&choice["delta"], report)?;
        // Gemini adds its own reason after a colon.
        self.stop = match text(&choice["finish_reason"]).split(':').next().unwrap_or_default() {
            "" => return Ok(alive),
            "function_call_filter" => return Err(Fault::Cut("the model wrote a malformed call")),
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(match &choice["error"] {
                    Value::Null => Fault::Cut("the server gave up on it"),
                    error => Fault::Reported(error.clone()),
                });
            }
            "length" | "model_length" => Some(Stop::Length),
            "content_filter" => Some(Stop::Refusal),
            _ => self.stop.or(Some(Stop::Finished)),
        };
        Ok(true)
    }

    fn is_whole(&self) -> bool {
        self.stop.is_some()
    }

    fn has_ended(&self) -> bool {
        false
    }

    /// Some servers give no finish reason. But a proxy may also close a stream that broke.
    fn closed(&mut self) {
        let said_something = !(self.text.is_empty() && self.calls.is_empty());
        if said_something && self.calls.iter().all(|(_, call)| object(&call.arguments).is_some()) {
            self.stop.get_or_insert(Stop::Finished);
        }
    }

    fn reply(self: Box<Self>) -> Reply {
        let provider = match self.reasoning_field {
            _ if !self.details.is_empty() => json!({"reasoning_details": self.details}),
            Some(field) => json!({field: self.reasoning}),
            None => Value::Null,
        };
        let mut blocks = vec![
            Block::Reasoning { text: self.reasoning, provider },
            Block::Text { text: self.text, provider: Value::Null },
        ];
        blocks.extend(self.calls.into_iter().map(|(_, call)| Block::ToolCall(call)));
        let stop = if self.refused { Stop::Refusal } else { self.stop.unwrap_or_default() };
        Reply { blocks, usage: self.usage, stop, ..Reply::default() }
    }
}

impl Stream {
    fn delta(&mut self, delta: &Value, report: Report) -> Result<bool, Fault> {
        let mut alive = false;
        if let Some(field) = REASONING_FIELDS.into_iter().find(|f| !text(&delta[f]).is_empty()) {
            self.reasoning_field = Some(field);
            self.reasoning += text(&delta[field]);
            alive |= show(report, Progress::Reasoning, text(&delta[field]));
        }
        self.refused |= !text(&delta["refusal"]).is_empty();
        let parts = list(&delta["content"]).iter().map(|part| &part["text"]);
        for piece in parts.chain([&delta["content"], &delta["refusal"]]).map(text) {
            self.text += piece;
            alive |= show(report, Progress::Text, piece);
        }
        for detail in list(&delta["reasoning_details"]).iter().filter_map(Value::as_object) {
            self.detail(detail)?;
            alive = true;
        }
        for call in list(&delta["tool_calls"]) {
            self.call(call, report)?;
            alive = true;
        }
        Ok(alive)
    }

    /// Joins the pieces of a detail, since its signature is over the whole text.
    fn detail(&mut self, piece: &Map<String, Value>) -> Result<(), Fault> {
        let continued = self.details.last_mut().filter(|last| {
            let same = |field| last.get(field) == piece.get(field);
            let signed = last.get("signature").is_some_and(|signature| !text(signature).is_empty());
            same("type") && same("index") && !signed && !piece.contains_key("data")
        });
        let Some(detail) = continued else {
            self.details.push(piece.clone());
            return if self.details.len() > MAX_BLOCKS { Err(Fault::TooLarge) } else { Ok(()) };
        };
        for (name, value) in piece.iter().filter(|(_, value)| !value.is_null()) {
            match (name.as_str(), detail.get_mut(name)) {
                ("text" | "summary", Some(Value::String(whole))) => *whole += text(value),
                _ => drop(detail.insert(name.clone(), value.clone())),
            }
        }
        Ok(())
    }

    fn call(&mut self, delta: &Value, report: Report) -> Result<(), Fault> {
        let index = delta["index"].as_u64();
        let id = text(&delta["id"]);
        let name = text(&delta["function"]["name"]);
        let piece = arguments(&delta["function"]["arguments"]);
        let known = self.calls.iter().rposition(|(known, call)| match index {
            Some(_) => *known == index,
            None => id.is_empty() || call.id == id,
        });
        // Some servers give every call the same index, or none, and some repeat a name in each piece.
        let starts_another = |call: &ToolCall| {
            let other_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
            let reopens = piece.trim_start().starts_with('{') && object(&call.arguments).is_some();
            !name.is_empty() && !call.name.is_empty() && (other_id || name != call.name || reopens)
        };
        let position = match known.filter(|&known| !starts_another(&self.calls[known].1)) {
            Some(position) => position,
            None if id.is_empty() && name.is_empty() && piece.is_empty() => return Ok(()),
            None if self.calls.len() == MAX_BLOCKS => return Err(Fault::TooLarge),
            None => {
                let (id, name, arguments, provider) = Default::default();
                self.calls.push((index, ToolCall { id, name, arguments, provider }));
                // A finish reason that came before this call does not vouch for it.
                self.stop = None;
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[position].1;
        if call.id.is_empty() {
            call.id = id.to_owned();
        }
        if call.name.is_empty() && show(report, Progress::Calling, name) {
            call.name = name.to_owned();
        }
        call.arguments += &piece;
        // Gemini's thought signature.
        if delta["extra_content"].is_object() {
            call.provider = json!({"extra_content": delta["extra_content"]});
        }
        Ok(())
    }
}
