//! OpenAI's Responses, used without state: the server is asked to keep nothing.

use serde_json::{Value, json};

use super::decoder::{Decoder, Fault, MAX_BLOCKS, Report, show};
use super::images;
use super::json::{arguments, count, list, text};
use super::outgoing::Outgoing;
use crate::model::types::{Message, Progress};
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

/// What ties a message or a call to the reasoning before it.
const REPLAYED_FIELDS: [&str; 3] = ["id", "status", "phase"];

pub fn encode(outgoing: &Outgoing) -> Value {
    let mut input = Vec::new();
    for message in outgoing.history() {
        match message {
            Message::Assistant(reply) => input.extend(reply.blocks.into_iter().map(item)),
            Message::User { results, text } => {
                input.extend(results.iter().map(|result| {
                    let id = &result.call_id;
                    let output = &result.output;
                    json!({"type": "function_call_output", "call_id": id, "output": output})
                }));
                let said = |text: String| json!({"type": "input_text", "text": text});
                let mut content = images::parts(
                    &results,
                    said,
                    |image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}),
                );
                content.extend((!text.is_empty()).then(|| said(text)));
                if !content.is_empty() {
                    input.push(json!({"type": "message", "role": "user", "content": content}));
                }
            }
        }
    }
    let mut body = json!({
        "model": outgoing.model,
        "instructions": outgoing.request.system,
        "input": null,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": outgoing.request.cache_key,
    });
    body["input"] = input.into();
    if !outgoing.request.tools.is_empty() {
        // Strict schemas, the default here, would make every optional argument required.
        let tools = outgoing.request.tools.iter().map(|tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description,
                "parameters": tool.parameters, "strict": false,
            })
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = outgoing.max_output {
        body["max_output_tokens"] = limit.into();
    }
    if let Some(effort) = outgoing.effort {
        body["reasoning"] = json!({"effort": effort, "summary": "auto"});
    }
    body
}

fn item(block: Block) -> Value {
    let (mut item, provider) = match block {
        Block::Reasoning { provider, .. } => return provider,
        Block::Text { text, provider } => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            (json!({"type": "message", "role": "assistant", "content": content}), provider)
        }
        Block::ToolCall(ToolCall { id, name, arguments, provider }) => (
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
            provider,
        ),
    };
    for (name, value) in provider.as_object().into_iter().flatten() {
        item[name] = value.clone();
    }
    item
}

/// Deltas are only for the screen. The answer is made of the items that the server calls done.
#[derive(Default)]
pub struct Stream {
    items: Vec<Value>,
    usage: Usage,
    stop: Option<Stop>,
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
            "failed" => return Err(Fault::Reported(response["error"].clone())),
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

    fn reply(self: Box<Self>) -> Reply {
        let mut parts = self.items.iter().flat_map(|item| list(&item["content"]));
        let refused = parts.any(|part| part["type"] == "refusal");
        let stop = if refused { Stop::Refusal } else { self.stop.unwrap_or_default() };
        let blocks = self.items.iter().filter_map(block).collect();
        Reply { blocks, usage: self.usage, stop, ..Reply::default() }
    }
}

impl Stream {
    fn end(&mut self, response: &Value, incomplete: bool) {
        // Some servers list the items only here, and others only as they finish.
        if list(&response["output"]).len() > self.items.len() {
            self.items = list(&response["output"]).to_vec();
        }
        let usage = &response["usage"];
        self.usage = Usage {
            input: count(&usage["input_tokens"]),
            cached: count(&usage["input_tokens_details"]["cached_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_written: 0,
        };
        self.stop = Some(match text(&response["incomplete_details"]["reason"]) {
            "content_filter" => Stop::Refusal,
            _ if incomplete || response["status"] == "incomplete" => Stop::Length,
            _ => Stop::Finished,
        });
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
