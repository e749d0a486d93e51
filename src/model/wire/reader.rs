//! Turns a stream's bytes into a whole answer, or into no answer at all.

use serde_json::Value;

use super::decoder::{Decoder, Fault, Report};
use super::json::{object, text};
use super::{anthropic_stream, chat_stream, responses_stream};
use crate::config::Api;
use crate::model::sse;
use crate::protocol::{Block, Reply, Stop, Usage};

/// The longest real answers, at some 300 bytes of framing for a token, stay well below this.
const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_OPENING_BYTES: usize = 64 * 1024;
/// The events that Anthropic and OpenAI send while a model thinks unseen.
const PINGS: [&str; 2] = ["ping", "keepalive"];

/// The strongest sign of life in some bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heard {
    /// Comments or empty pieces, which any proxy on the way may send.
    Nothing,
    /// The provider's own sign that the model works on an answer that it has begun.
    Ping,
    Progress,
}

pub struct Reader {
    parser: sse::Parser,
    decoder: Box<dyn Decoder>,
    received: usize,
    /// The body so far, until it proves to be an event stream.
    opening: Option<Vec<u8>>,
    has_begun: bool,
    closed: bool,
}

impl Reader {
    pub fn new(api: Api) -> Self {
        let decoder: Box<dyn Decoder> = match api {
            Api::Chat => Box::<chat_stream::Stream>::default(),
            Api::Responses => Box::<responses_stream::Stream>::default(),
            Api::Anthropic => Box::<anthropic_stream::Stream>::default(),
        };
        let parser = sse::Parser::default();
        Self {
            parser,
            decoder,
            received: 0,
            opening: Some(Vec::new()),
            has_begun: false,
            closed: false,
        }
    }

    pub fn feed(&mut self, bytes: &[u8], report: Report) -> Result<Heard, Fault> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(Fault::TooLarge);
        }
        if let Some(opening) = self.opening.as_mut().filter(|held| held.len() < MAX_OPENING_BYTES) {
            opening.extend_from_slice(bytes);
        }
        let mut heard = Heard::Nothing;
        for event in self.parser.feed(bytes).map_err(|_| Fault::TooLarge)? {
            heard = heard.max(self.event(&event, report)?);
        }
        Ok(heard)
    }

    pub fn usage(&self) -> Usage {
        self.decoder.usage()
    }

    pub fn is_whole(&self) -> bool {
        self.decoder.is_whole()
    }

    pub fn has_ended(&self) -> bool {
        self.closed || self.decoder.has_ended()
    }

    pub fn finish(mut self, report: Report) -> Result<Reply, Fault> {
        if let Some(event) = self.parser.finish()
            && let Err(fault @ (Fault::Reported(_) | Fault::WindowFull)) =
                self.event(&event, report)
        {
            return Err(fault);
        }
        if self.decoder.is_whole() {
            return Ok(without_half_calls(self.decoder.reply()));
        }
        let opening = self.opening.unwrap_or_default();
        Err(match serde_json::from_slice::<Value>(&opening) {
            Ok(body) if !body["error"].is_null() => Fault::Reported(body),
            _ if matches!(opening.trim_ascii().first(), Some(b'<' | b'{')) => Fault::Foreign,
            _ => Fault::Cut("the stream ended early"),
        })
    }

    fn event(&mut self, event: &sse::Event, report: Report) -> Result<Heard, Fault> {
        self.opening = None;
        let data = event.data.trim();
        let ping = if self.has_begun { Heard::Ping } else { Heard::Nothing };
        if PINGS.contains(&event.name.as_str()) {
            return Ok(ping);
        }
        if self.has_ended() || data.is_empty() {
            return Ok(Heard::Nothing);
        }
        if data == "[DONE]" {
            self.closed = true;
            self.decoder.closed();
            return Ok(Heard::Progress);
        }
        let mut value = match serde_json::from_str(data) {
            Ok(value @ Value::Object(_)) => value,
            _ if event.name == "error" => return Err(Fault::Reported(data.into())),
            // To skip a broken event could take a piece out of the middle of a command.
            _ => return Err(Fault::Cut("an event is not a JSON object")),
        };
        if value["type"].is_null() && !event.name.is_empty() {
            value["type"] = event.name.as_str().into();
        }
        if text(&value["type"]) == "error" || !value["error"].is_null() {
            return Err(Fault::Reported(value));
        }
        if PINGS.contains(&text(&value["type"])) {
            return Ok(ping);
        }
        let has_progressed = self.decoder.event(&value, report)?;
        self.has_begun |= has_progressed;
        Ok(if has_progressed { Heard::Progress } else { Heard::Nothing })
    }
}

fn without_half_calls(mut reply: Reply) -> Reply {
    let stop = reply.stop;
    // A server may close the JSON of the call that the limit cut, so the last one is never trusted.
    if stop == Stop::Length && matches!(reply.blocks.last(), Some(Block::ToolCall(_))) {
        reply.blocks.pop();
    }
    reply.blocks.retain_mut(|block| match (block, stop) {
        (Block::ToolCall(call), Stop::Finished) => {
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".to_owned();
            }
            true
        }
        (Block::ToolCall(call), Stop::Length) => object(&call.arguments).is_some(),
        (Block::ToolCall(_), _) => false,
        (Block::Text { text, .. }, _) => !text.is_empty(),
        (Block::Reasoning { text, provider }, _) => !(text.is_empty() && provider.is_null()),
    });
    reply
}
