//! Requests in Anthropic's Messages protocol, with marks for the prompt cache.

use serde_json::{Value, json};

use super::json::object;
use super::outgoing::Outgoing;
use crate::model::facts::Thinking;
use crate::model::types::Message;
use crate::protocol::Block;

/// The protocol demands a limit. Every current Claude model allows this one.
const USUAL_MAX_OUTPUT: u64 = 32_000;
const MIN_BUDGET: u64 = 1024;

pub fn encode(outgoing: &Outgoing) -> Value {
    let Outgoing { request, facts, .. } = outgoing;
    let fitting = facts.window.map_or(USUAL_MAX_OUTPUT, |window| window.div_ceil(4));
    let limit = facts.max_output.unwrap_or(fitting.min(USUAL_MAX_OUTPUT));
    let mut body = json!({
        "model": outgoing.model,
        "max_tokens": limit,
        "system": [{"type": "text", "text": request.system}],
        "messages": null,
        "stream": true,
    });
    body["messages"] = outgoing.history().into_iter().map(message).collect();
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let mut sent = json!({
                "name": tool.name, "description": tool.description, "input_schema": outgoing.schema_of(tool),
            });
            // Otherwise a file that the model writes arrives in one piece, after minutes of silence.
            if outgoing.is_claude() {
                sent["eager_input_streaming"] = true.into();
            }
            sent
        });
        body["tools"] = tools.collect();
    }
    ask_to_think(&mut body, outgoing, limit);
    body
}

/// Current models hide their thinking unless asked, and their notes between calls are part of it.
fn ask_to_think(body: &mut Value, outgoing: &Outgoing, limit: u64) {
    // A model that is newer than the catalogue is like the newest in it.
    let likely = (outgoing.is_claude() || outgoing.effort.is_some()).then_some(Thinking::Adaptive);
    match (outgoing.facts.thinking.or(likely), outgoing.effort) {
        (Some(Thinking::Adaptive), effort) => {
            body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            if let Some(effort) = effort {
                let effort = if matches!(effort, "none" | "minimal") { "low" } else { effort };
                body["output_config"] = json!({"effort": effort});
            }
        }
        (Some(Thinking::Budget), Some(effort)) if effort != "none" && limit >= 2 * MIN_BUDGET => {
            let budget: u64 = match effort {
                "minimal" | "low" => 2048,
                "medium" => 8192,
                _ => 24_576,
            };
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget.min(limit / 2)});
        }
        _ => {}
    }
}

pub fn mark_for_cache(body: &mut Value) {
    let mark = json!({"type": "ephemeral"});
    body["system"][0]["cache_control"] = mark.clone();
    let messages = body["messages"].as_array_mut().into_iter().flatten();
    // The last mark writes the cache. The one before it is where the previous request wrote it,
    // which the server would not find by itself behind a long run of calls.
    for message in messages.rev().filter(|message| message["role"] == "user").take(2) {
        if let Some(block) = message["content"].as_array_mut().and_then(|blocks| blocks.last_mut())
        {
            block["cache_control"] = mark.clone();
        }
    }
}

/// Vertex has the model in the address, and the protocol's version in the body.
pub fn fit_to_vertex(body: &mut Value) {
    body.as_object_mut().map(|body| body.shift_remove("model"));
    body["anthropic_version"] = "vertex-2023-10-16".into();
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
                // An error may hold only text.
                let is_error = result.is_error && result.images.is_empty();
                json!({
                    "type": "tool_result", "tool_use_id": result.call_id,
                    "content": content, "is_error": is_error,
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
