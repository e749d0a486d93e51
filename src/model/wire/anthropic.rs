//! Anthropic's Messages protocol: encodes a request, with marks for the prompt cache, and decodes
//! the stream of content blocks.

use serde_json::{Value, json};

use super::decoder::{Decoder, Fault, MAX_BLOCKS, Report, show};
use super::json::{count, object, text};
use super::outgoing::Outgoing;
use crate::model::types::{Message, Progress};
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

/// The protocol demands a limit. Every current Claude model allows this one.
const MAX_OUTPUT: u64 = 32_000;

pub fn encode(outgoing: &Outgoing) -> Value {
    let mark = json!({"type": "ephemeral"});
    let mut messages: Vec<Value> = outgoing.history().into_iter().map(message).collect();
    // The last mark writes the cache. The one before it is where the previous request wrote it,
    // which the server would not find by itself behind a long run of calls.
    for message in messages.iter_mut().rev().filter(|message| message["role"] == "user").take(2) {
        if let Some(block) = message["content"].as_array_mut().and_then(|blocks| blocks.last_mut())
        {
            block["cache_control"] = mark.clone();
        }
    }
    let fitting = outgoing.context_window.map_or(MAX_OUTPUT, |window| window.div_ceil(4));
    let mut body = json!({
        "model": outgoing.model,
        "max_tokens": outgoing.max_output.unwrap_or(fitting.min(MAX_OUTPUT)),
        "system": [{"type": "text", "text": outgoing.request.system, "cache_control": mark}],
        "messages": null,
        "stream": true,
    });
    body["messages"] = messages.into();
    if !outgoing.request.tools.is_empty() {
        let tools = outgoing.request.tools.iter().map(|tool| {
            let name = &tool.name;
            let description = &tool.description;
            json!({"name": name, "description": description, "input_schema": tool.parameters})
        });
        body["tools"] = tools.collect();
    }
    if let Some(effort) = outgoing.effort {
        body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        body["output_config"] = json!({"effort": effort});
    }
    body
}

fn message(message: Message) -> Value {
    match message {
        Message::User { results, text } => {
            let results = results.into_iter().map(|result| {
                let images = result.images.iter().map(|image| {
                    let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
                    json!({"type": "image", "source": source})
                });
                let content: Value = match result.images.is_empty() {
                    true => result.output.into(),
                    false => [json!({"type": "text", "text": result.output})].into_iter().chain(images).collect(),
                };
                json!({
                    "type": "tool_result", "tool_use_id": result.call_id,
                    "content": content, "is_error": result.is_error,
                })
            });
            let words = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
            json!({"role": "user", "content": Value::from_iter(results.chain(words))})
        }
        Message::Assistant(reply) => {
            let blocks = reply.blocks.into_iter().map(|block| match block {
                Block::Text { text, .. } => json!({"type": "text", "text": text}),
                Block::Reasoning { provider, .. } => provider,
                Block::ToolCall(call) => {
                    let input = object(&call.arguments);
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
                }
            });
            json!({"role": "assistant", "content": Value::from_iter(blocks)})
        }
    }
}

#[derive(Default)]
pub struct Stream {
    parts: Vec<Part>,
    /// Tokens that were new, written to the cache, read from it, and put out.
    tokens: [u64; 4],
    stop: Option<Stop>,
    ended: bool,
}

/// A content block as it started, and what has been added to it since.
struct Part {
    index: Option<u64>,
    start: Value,
    body: String,
    signature: String,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, report: Report) -> Result<bool, Fault> {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" if self.parts.len() == MAX_BLOCKS => return Err(Fault::TooLarge),
            "content_block_start" => {
                let start = &event["content_block"];
                if start["type"] == "tool_use" {
                    show(report, Progress::Calling, text(&start["name"]));
                }
                let (body, signature) = Default::default();
                let mut part = Part { index, start: start.clone(), body, signature };
                part.add(start, report);
                self.parts.push(part);
            }
            "content_block_delta" => {
                let part =
                    self.parts.iter_mut().rfind(|part| index.is_none() || part.index == index);
                let part = part.ok_or(Fault::Cut("a piece belongs to no block"))?;
                part.add(&event["delta"], report);
            }
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop = match text(&event["delta"]["stop_reason"]) {
                    "" => self.stop,
                    "max_tokens" | "model_context_window_exceeded" => Some(Stop::Length),
                    "refusal" => Some(Stop::Refusal),
                    _ => Some(Stop::Finished),
                };
            }
            "message_stop" => self.ended = true,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn is_whole(&self) -> bool {
        self.stop.is_some()
    }

    fn has_ended(&self) -> bool {
        self.ended
    }

    fn reply(self: Box<Self>) -> Reply {
        let [fresh, written, cached, output] = self.tokens;
        Reply {
            blocks: self.parts.into_iter().filter_map(Part::block).collect(),
            usage: Usage {
                input: fresh + written + cached,
                cached,
                output,
                cache_written: written,
            },
            stop: self.stop.unwrap_or_default(),
            ..Reply::default()
        }
    }
}

impl Stream {
    /// The counts are running totals, and an event may give only some of them.
    fn count(&mut self, usage: &Value) {
        let fields = ["input", "cache_creation_input", "cache_read_input", "output"];
        for (tokens, field) in self.tokens.iter_mut().zip(fields) {
            let given = count(&usage[format!("{field}_tokens")]);
            *tokens = if given > 0 { given } else { *tokens };
        }
    }
}

impl Part {
    fn add(&mut self, piece: &Value, report: Report) {
        show(report, Progress::Text, text(&piece["text"]));
        show(report, Progress::Reasoning, text(&piece["thinking"]));
        self.body.extend(["text", "thinking", "partial_json"].map(|field| text(&piece[field])));
        self.signature += text(&piece["signature"]);
    }

    fn block(self) -> Option<Block> {
        let Self { mut start, body, signature, .. } = self;
        Some(match text(&start["type"]) {
            "text" => Block::Text { text: body, provider: Value::Null },
            "thinking" => {
                start["thinking"] = body.as_str().into();
                start["signature"] = signature.into();
                Block::Reasoning { text: body, provider: start }
            }
            "redacted_thinking" => Block::Reasoning { text: String::new(), provider: start },
            "tool_use" => Block::ToolCall(ToolCall {
                id: text(&start["id"]).to_owned(),
                name: text(&start["name"]).to_owned(),
                // Some servers put the whole input into the block's start.
                arguments: if body.is_empty() {
                    super::json::arguments(&start["input"])
                } else {
                    body
                },
                provider: Value::Null,
            }),
            _ => return None,
        })
    }
}
