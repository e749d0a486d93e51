//! One answer as each protocol's events.

use serde_json::{Value, json};

use super::Api;
use super::strict::signature;

pub struct Answer {
    api: Api,
    signer: String,
    request: usize,
    pub prompt_tokens: u64,
    /// What binds its thinking to the request.
    pub seal: String,
    pub hides_thinking: bool,
    text: Option<String>,
    /// Finished blocks; for Responses, the output items.
    blocks: Vec<Value>,
    calls: usize,
}

fn event(value: Value) -> String {
    format!("event: {}\ndata: {value}\n\n", value["type"].as_str().unwrap())
}

fn chunk(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))
}

impl Answer {
    pub fn new(api: Api, signer: String, request: usize, bytes: usize) -> Self {
        let prompt_tokens = bytes as u64 / 4;
        Self {
            api,
            signer,
            request,
            prompt_tokens,
            seal: String::new(),
            hides_thinking: false,
            text: None,
            blocks: Vec::new(),
            calls: 0,
        }
    }

    pub fn start(&self) -> String {
        match self.api {
            Api::Chat => chunk(json!({"role": "assistant", "content": ""})),
            Api::Responses => event(json!({"type": "response.created", "response": {}})),
            Api::Anthropic => {
                let usage = json!({"input_tokens": self.prompt_tokens, "output_tokens": 1});
                event(json!({"type": "message_start", "message": {"usage": usage}}))
                    + &event(json!({"type": "ping"}))
            }
        }
    }

    pub fn thinking(&mut self, text: &str) -> String {
        let text = if self.hides_thinking { "" } else { text };
        let signed = signature(&self.signer, text) + &self.seal;
        match self.api {
            Api::Chat => chunk(json!({
                "reasoning": text,
                "reasoning_details": [
                    {"type": "reasoning.text", "index": 0, "text": text, "signature": signed}
                ],
            })),
            Api::Responses => {
                let item = json!({
                    "type": "reasoning", "id": format!("rs_{}", self.request),
                    "summary": [{"type": "summary_text", "text": text}],
                    "encrypted_content": signed,
                });
                self.open(json!({"type": "reasoning", "summary": []}))
                    + &self.item_delta("reasoning_summary_text", text)
                    + &self.close(item)
            }
            Api::Anthropic => {
                self.open(json!({"type": "thinking", "thinking": ""}))
                    + &self.block_delta("thinking_delta", "thinking", text)
                    + &self.block_delta("signature_delta", "signature", &signed)
                    + &self.close(Value::Null)
            }
        }
    }

    pub fn text(&mut self, piece: &str) -> String {
        let opening = match (self.api, &self.text) {
            (Api::Chat, _) | (_, Some(_)) => String::new(),
            (Api::Responses, None) => self.open(json!({"type": "message", "content": []})),
            (Api::Anthropic, None) => self.open(json!({"type": "text", "text": ""})),
        };
        self.text.get_or_insert_default().push_str(piece);
        opening
            + &match self.api {
                Api::Chat => chunk(json!({"content": piece})),
                Api::Responses => self.item_delta("output_text", piece),
                Api::Anthropic => self.block_delta("text_delta", "text", piece),
            }
    }

    pub fn end_text(&mut self) -> String {
        match self.text.take() {
            Some(text) if self.api != Api::Chat => self.close(json!({
                "type": "message", "id": format!("msg_{}", self.request), "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            })),
            _ => String::new(),
        }
    }

    pub fn call(&mut self, id: Option<&str>, name: &str, arguments: &str) -> String {
        let index = self.calls;
        self.calls += 1;
        let id = id.map_or_else(|| format!("call_{}_{index}", self.request), str::to_owned);
        let (head, tail) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
        match self.api {
            Api::Chat => {
                let function = json!({"name": name, "arguments": head});
                chunk(json!({"tool_calls": [
                    {"index": index, "id": id, "type": "function", "function": function}
                ]})) + &chunk(
                    json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]}),
                )
            }
            Api::Responses => {
                let item = |arguments| {
                    json!({
                        "type": "function_call", "id": format!("fc_{}_{index}", self.request),
                        "call_id": id, "name": name, "arguments": arguments,
                    })
                };
                let empty = item("");
                let whole = item(arguments);
                self.open(empty)
                    + &self.item_delta("function_call_arguments", head)
                    + &self.item_delta("function_call_arguments", tail)
                    + &self.close(whole)
            }
            Api::Anthropic => {
                self.open(json!({"type": "tool_use", "id": id, "name": name, "input": {}}))
                    + &self.block_delta("input_json_delta", "partial_json", head)
                    + &self.block_delta("input_json_delta", "partial_json", tail)
                    + &self.close(Value::Null)
            }
        }
    }

    pub fn ping(&self) -> String {
        event(json!({"type": if self.api == Api::Anthropic { "ping" } else { "keepalive" }}))
    }

    /// Ends the answer because the prompt and the answer fill the window.
    pub fn overflow(&self) -> String {
        match self.api {
            Api::Anthropic => {
                self.finish(true).replace("max_tokens", "model_context_window_exceeded")
            }
            Api::Chat => self.finish(true).replace("length", "model_length"),
            Api::Responses => {
                self.error("context_length_exceeded", "Your input exceeds the context window")
            }
        }
    }

    pub fn error(&self, kind: &str, message: &str) -> String {
        let error = json!({"type": kind, "code": kind, "message": message});
        match self.api {
            Api::Chat => format!("data: {}\n\n", json!({"error": error})),
            Api::Responses => {
                event(json!({"type": "response.failed", "response": {"error": error}}))
            }
            Api::Anthropic => event(json!({"type": "error", "error": error})),
        }
    }

    pub fn finish(&self, at_limit: bool) -> String {
        let reason = |limit, calls, done| match (at_limit, self.calls) {
            (true, _) => limit,
            (false, 1..) => calls,
            (false, 0) => done,
        };
        match self.api {
            Api::Chat => {
                let reason = reason("length", "tool_calls", "stop");
                let last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]});
                let usage = json!({"prompt_tokens": self.prompt_tokens, "completion_tokens": 20});
                let usage = json!({"choices": [], "usage": usage});
                format!("data: {last}\n\ndata: {usage}\n\ndata: [DONE]\n\n")
            }
            Api::Responses => event(json!({
                "type": reason("response.incomplete", "response.completed", "response.completed"),
                "response": {
                    "output": self.blocks,
                    "incomplete_details": at_limit.then(|| json!({"reason": "max_output_tokens"})),
                    "usage": {"input_tokens": self.prompt_tokens, "output_tokens": 20},
                },
            })),
            Api::Anthropic => {
                event(json!({
                    "type": "message_delta",
                    "delta": {"stop_reason": reason("max_tokens", "tool_use", "end_turn")},
                    "usage": {"output_tokens": 20},
                })) + &event(json!({"type": "message_stop"}))
            }
        }
    }

    /// Ends the answer. OpenAI's protocols explain a refusal in the message, and Anthropic's beside the stop reason.
    pub fn refuse(&mut self, explanation: &str) -> String {
        match self.api {
            Api::Chat => chunk(json!({"refusal": explanation})) + &self.finish(false),
            Api::Responses => {
                let item = json!({
                    "type": "message", "id": format!("msg_{}_refusal", self.request),
                    "role": "assistant", "status": "completed",
                    "content": [{"type": "refusal", "refusal": explanation}],
                });
                self.open(json!({"type": "message", "content": []}))
                    + &self.item_delta("refusal", explanation)
                    + &self.close(item)
                    + &self.finish(false)
            }
            Api::Anthropic => {
                let details =
                    json!({"type": "refusal", "category": null, "explanation": explanation});
                event(json!({
                    "type": "message_delta",
                    "delta": {"stop_reason": "refusal", "stop_details": details},
                    "usage": {"output_tokens": 20},
                })) + &event(json!({"type": "message_stop"}))
            }
        }
    }

    fn open(&self, block: Value) -> String {
        let index = self.blocks.len();
        event(match self.api {
            Api::Anthropic => {
                json!({"type": "content_block_start", "index": index, "content_block": block})
            }
            _ => {
                json!({"type": "response.output_item.added", "output_index": index, "item": block})
            }
        })
    }

    fn close(&mut self, item: Value) -> String {
        let index = self.blocks.len();
        self.blocks.push(item.clone());
        event(match self.api {
            Api::Anthropic => json!({"type": "content_block_stop", "index": index}),
            _ => json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        })
    }

    fn item_delta(&self, kind: &str, delta: &str) -> String {
        let kind = format!("response.{kind}.delta");
        event(json!({"type": kind, "output_index": self.blocks.len(), "delta": delta}))
    }

    fn block_delta(&self, kind: &str, field: &str, text: &str) -> String {
        let delta = json!({"type": kind, field: text});
        event(json!({"type": "content_block_delta", "index": self.blocks.len(), "delta": delta}))
    }
}
