//! Answers in OpenAI's Responses.

use serde_json::Value;

use super::decoder::{Decoder, Fault, MAX_BLOCKS, Report, show};
use super::json::{arguments, count, list, text};
use crate::model::types::Progress;
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

/// What ties a message or a call to the reasoning before it.
const REPLAYED_FIELDS: [&str; 3] = ["id", "status", "phase"];

/// Deltas are only for the screen. The answer is made of the items that the server calls done.
#[derive(Default)]
pub struct Stream {
    items: Vec<Value>,
    usage: Usage,
    stop: Option<Stop>,
    reason: Option<String>,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, report: Report) -> Result<bool, Fault> {
        let item = &event["item"];
        let response = &event["response"];
        let delta = text(&event["delta"]);
        match text(&event["type"]).strip_prefix("response.").unwrap_or_default() {
            "" | "in_progress" | "queued" => return Ok(false),
            "output_text.delta" | "refusal.delta" => {
                return Ok(show(report, Progress::Text, delta));
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                return Ok(show(report, Progress::Reasoning, delta));
            }
            "reasoning_summary_part.added" if count(&event["summary_index"]) > 0 => {
                show(report, Progress::Reasoning, "\n\n");
            }
            "output_item.added" if item["type"] == "function_call" => {
                show(report, Progress::Calling, text(&item["name"]));
            }
            "output_item.done" => self.items.push(item.clone()),
            "failed" => {
                self.usage = usage(&response["usage"]);
                return Err(Fault::Reported(response["error"].clone()));
            }
            ending @ ("completed" | "incomplete") => self.end(response, ending == "incomplete"),
            _ => {}
        }
        if self.items.len() > MAX_BLOCKS { Err(Fault::TooLarge) } else { Ok(true) }
    }

    fn is_whole(&self) -> bool {
        self.stop.is_some()
    }

    fn has_ended(&self) -> bool {
        self.is_whole()
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn reply(self: Box<Self>) -> Reply {
        let mut parts = self.items.iter().flat_map(|item| list(&item["content"]));
        let refusal = parts.find(|part| part["type"] == "refusal");
        let stop = if refusal.is_some() { Stop::Refusal } else { self.stop.unwrap_or_default() };
        let reason = refusal.map(|part| text(&part["refusal"]).to_owned()).or(self.reason);
        let blocks = self.items.iter().filter_map(block).collect();
        Reply { blocks, usage: self.usage, stop, reason, ..Reply::default() }
    }
}

impl Stream {
    fn end(&mut self, response: &Value, incomplete: bool) {
        // Some servers list the items only here, and others only as they finish.
        let output = list(&response["output"]);
        if output.len() > self.items.len() {
            self.items = output.to_vec();
        }
        // xAI may seal its reasoning only here.
        for (item, last) in self.items.iter_mut().zip(output) {
            if item["id"] == last["id"]
                && item["encrypted_content"].is_null()
                && last["encrypted_content"].is_string()
            {
                item.clone_from(last);
            }
        }
        self.usage = usage(&response["usage"]);
        let reason = text(&response["incomplete_details"]["reason"]);
        self.reason = (!["", "max_output_tokens"].contains(&reason)).then(|| reason.to_owned());
        self.stop = Some(match reason {
            "content_filter" => Stop::Refusal,
            _ if incomplete || response["status"] == "incomplete" => Stop::Length,
            _ => Stop::Finished,
        });
    }
}

fn usage(usage: &Value) -> Usage {
    let details = &usage["input_tokens_details"];
    Usage {
        input: count(&usage["input_tokens"]),
        cached: count(&details["cached_tokens"]),
        output: count(&usage["output_tokens"]),
        cache_written: count(&details["cache_write_tokens"]),
        ..Usage::default()
    }
}

fn block(item: &Value) -> Option<Block> {
    let joined = |field: &str, between| {
        let parts =
            list(&item[field]).iter().map(|part| part.get("refusal").unwrap_or(&part["text"]));
        parts.map(text).collect::<Vec<_>>().join(between)
    };
    let replayed = REPLAYED_FIELDS.into_iter().filter(|field| item[field].is_string());
    let provider: Value = replayed.map(|field| (field, item[field].clone())).collect();
    match text(&item["type"]) {
        "message" => Some(Block::Text { text: joined("content", ""), provider }),
        "reasoning" => {
            let summary = joined("summary", "\n\n");
            let content = joined("content", "\n\n");
            // With neither, the item only points at state that the server was told not to keep.
            let replayable = !(text(&item["encrypted_content"]).is_empty() && content.is_empty());
            Some(Block::Reasoning {
                text: if summary.is_empty() { content } else { summary },
                provider: if replayable { item.clone() } else { Value::Null },
            })
        }
        "function_call" if item["status"] != "incomplete" => Some(Block::ToolCall(ToolCall {
            id: text(&item["call_id"]).to_owned(),
            name: text(&item["name"]).to_owned(),
            arguments: arguments(&item["arguments"]),
            provider,
        })),
        _ => None,
    }
}
