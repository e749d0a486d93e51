//! Answers in Anthropic's Messages, which come as a stream of content blocks.

use serde_json::Value;

use super::decoder::{Decoder, Fault, MAX_BLOCKS, Report, show};
use super::json::{count, text};
use crate::model::types::Progress;
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

#[derive(Default)]
pub struct Stream {
    parts: Vec<Part>,
    /// Tokens that were new, written to the cache, read from it, and put out.
    tokens: [u64; 4],
    stop: Option<Stop>,
    reason: Option<String>,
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
                self.reason = refusal(&event["delta"]["stop_details"]).or(self.reason.take());
                self.stop = match text(&event["delta"]["stop_reason"]) {
                    "" => self.stop,
                    "model_context_window_exceeded" => return Err(Fault::WindowFull),
                    "pause_turn" => return Err(Fault::Cut("the server paused it")),
                    "max_tokens" => Some(Stop::Length),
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

    fn usage(&self) -> Usage {
        let [fresh, written, cached, output] = self.tokens;
        Usage {
            input: fresh + written + cached,
            cached,
            output,
            cache_written: written,
            ..Usage::default()
        }
    }

    fn reply(self: Box<Self>) -> Reply {
        Reply {
            usage: self.usage(),
            blocks: self.parts.into_iter().filter_map(Part::block).collect(),
            stop: self.stop.unwrap_or_default(),
            reason: self.reason,
            ..Reply::default()
        }
    }
}

/// The explanation of a refusal, and the policy's category. Either may be missing.
fn refusal(details: &Value) -> Option<String> {
    match (details["explanation"].as_str(), details["category"].as_str()) {
        (Some(explanation), Some(category)) => Some(format!("{explanation} ({category})")),
        (explanation, category) => explanation.or(category).map(str::to_owned),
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
