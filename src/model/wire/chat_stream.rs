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
    /// Mistral's reasoning is a part of the content. This is that part without its text.
    thinking_part: Option<Value>,
    /// Gemini's last piece was a thought, so the next may start with the tag that closes it.
    is_in_thought: bool,
    /// OpenRouter's signed or encrypted reasoning.
    details: Vec<Map<String, Value>>,
    /// Each with the index that the server gave it.
    calls: Vec<(Option<u64>, ToolCall)>,
    usage: Usage,
    refused: bool,
    stop: Option<Stop>,
    reason: Option<String>,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, report: Report) -> Result<bool, Fault> {
        let mut counts = [&event["usage"], &event["x_groq"]["usage"]].into_iter().map(usage);
        self.usage = counts.find(|usage| usage.input > 0).unwrap_or(self.usage);
        if let error @ Value::String(_) = &event["x_groq"]["error"] {
            return Err(Fault::Reported(error.clone()));
        }
        let choice = &event["choices"][0];
        let alive = self.delta(&choice["delta"], report)?;
        let finish = text(&choice["finish_reason"]);
        // Gemini adds its own reason after a colon.
        self.stop = match finish.split(':').next().unwrap_or_default() {
            "" => return Ok(alive),
            "function_call_filter" => return Err(Fault::Cut("the model wrote a malformed call")),
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(match &choice["error"] {
                    Value::Null => Fault::Cut("the server gave up on it"),
                    error => Fault::Reported(error.clone()),
                });
            }
            "model_length" | "model_context_window_exceeded" => return Err(Fault::WindowFull),
            "length" | "max_tokens" => Some(Stop::Length),
            "content_filter" | "refusal" => {
                self.reason = Some(finish.to_owned());
                Some(Stop::Refusal)
            }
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

    fn usage(&self) -> Usage {
        self.usage
    }

    fn reply(self: Box<Self>) -> Reply {
        let provider = match (self.reasoning_field, self.thinking_part) {
            _ if !self.details.is_empty() => json!({"reasoning_details": self.details}),
            (Some(field), _) => json!({field: self.reasoning}),
            (None, Some(mut part)) => {
                part["thinking"] = json!([{"type": "text", "text": self.reasoning}]);
                json!({"content": [part]})
            }
            (None, None) => Value::Null,
        };
        let reason = self.refused.then(|| self.text.clone()).or(self.reason);
        let mut blocks = vec![
            Block::Reasoning { text: self.reasoning, provider },
            Block::Text { text: self.text, provider: Value::Null },
        ];
        blocks.extend(self.calls.into_iter().map(|(_, call)| Block::ToolCall(call)));
        let stop = if self.refused { Stop::Refusal } else { self.stop.unwrap_or_default() };
        Reply { blocks, usage: self.usage, stop, reason, ..Reply::default() }
    }
}

fn usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    let input = count(&usage["prompt_tokens"]);
    let cached =
        [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["num_cached_tokens"]];
    Usage {
        input,
        cached: cached.into_iter().map(count).max().unwrap_or_default(),
        // Gemini and xAI count thinking only in the total.
        output: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input)),
        cache_written: count(&details["cache_write_tokens"]),
        ..Usage::default()
    }
}

impl Stream {
    fn delta(&mut self, delta: &Value, report: Report) -> Result<bool, Fault> {
        let mut alive = false;
        if let Some(field) = REASONING_FIELDS.into_iter().find(|f| !text(&delta[f]).is_empty()) {
            self.reasoning_field = Some(field);
            alive |= self.think(text(&delta[field]), report);
        }
        self.refused |= !text(&delta["refusal"]).is_empty();
        for part in list(&delta["content"]).iter().filter(|part| part["type"] == "thinking") {
            let whole =
                self.thinking_part.get_or_insert(json!({"type": "thinking", "closed": true}));
            if part["signature"].is_string() {
                whole["signature"] = part["signature"].clone();
            }
            for piece in list(&part["thinking"]) {
                alive |= self.think(text(&piece["text"]), report);
            }
        }
        let parts = list(&delta["content"]).iter().map(|part| &part["text"]);
        let pieces = parts.chain([&delta["content"], &delta["refusal"]]).map(text);
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let is_thought = delta["extra_content"]["google"]["thought"] == true;
            let was_thought = std::mem::replace(&mut self.is_in_thought, is_thought);
            if is_thought {
                self.think(
                    piece.trim_start_matches("<thought>").trim_end_matches("</thought>"),
                    report,
                );
            } else {
                let piece =
                    piece.strip_prefix("</thought>").filter(|_| was_thought).unwrap_or(piece);
                self.text += piece;
                show(report, Progress::Text, piece);
            }
            alive = true;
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

    fn think(&mut self, piece: &str, report: Report) -> bool {
        self.reasoning += piece;
        show(report, Progress::Reasoning, piece)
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
