//! Requests in OpenAI's Chat Completions, which most servers speak.

use serde_json::{Value, json};

use super::images;
use super::outgoing::Outgoing;
use crate::model::providers::Dialect;
use crate::model::types::Message;
use crate::protocol::{Block, Reply};

/// What Google documents for a call that its own model did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// Stands between a tool's result and a user's message, for a model that takes no such pair.
const BETWEEN: &str = "(I have the results.)";

pub fn encode(outgoing: &Outgoing) -> Value {
    let mut body = json!({"model": outgoing.model, "messages": null, "stream": true});
    // `json!` would copy them.
    body["messages"] = messages(outgoing).into();
    // These send the token counts unasked, and have no field to ask for them.
    if !matches!(outgoing.dialect, Some(Dialect::Mistral | Dialect::Groq | Dialect::OpenRouter)) {
        body["stream_options"] = json!({"include_usage": true});
    }
    match outgoing.dialect {
        Some(Dialect::Mistral) => body["prompt_cache_key"] = outgoing.request.cache_key.into(),
        Some(Dialect::OpenRouter) => body["session_id"] = outgoing.request.cache_key.into(),
        _ => {}
    }
    if !outgoing.request.tools.is_empty() {
        let tools = outgoing.request.tools.iter().map(|tool| {
            json!({"type": "function", "function": {
                "name": tool.name, "description": tool.description, "parameters": outgoing.schema_of(tool),
            }})
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = outgoing.max_output {
        body["max_tokens"] = limit.into();
    }
    ask_to_think(&mut body, outgoing);
    body
}

fn ask_to_think(body: &mut Value, outgoing: &Outgoing) {
    // Google refuses `reasoning_effort` beside its own setting, and Gemini 2 has no levels in that.
    let needs_plain_effort = outgoing.effort.is_some() && outgoing.model.contains("gemini-2");
    let is_gemini = outgoing.dialect == Some(Dialect::Google) && outgoing.model.contains("gemini");
    if is_gemini && !needs_plain_effort {
        let mut thinking = json!({"include_thoughts": true});
        if let Some(effort) = outgoing.effort {
            thinking["thinking_level"] = effort.into();
        }
        body["extra_body"] = json!({"google": {"thinking_config": thinking}});
    } else if let Some(effort) = outgoing.effort {
        body["reasoning_effort"] = effort.into();
    }
}

/// Claude caches nothing without marks, which gateways pass on. This marks the system prompt, the last
/// message, and the one where the previous request ended.
pub fn mark_for_cache(body: &mut Value) {
    let Some(messages) = body["messages"].as_array_mut() else { return };
    let answer = messages.iter().rposition(|message| message["role"] == "assistant");
    for index in [0, answer.map_or(0, |answer| answer - 1), messages.len() - 1] {
        let parts = messages[index]["content"].as_array_mut().into_iter().flatten();
        if let Some(part) = parts.rev().find(|part| part["type"] == "text") {
            part["cache_control"] = json!({"type": "ephemeral"});
        }
    }
}

fn messages(outgoing: &Outgoing) -> Vec<Value> {
    let mut messages = vec![json!({"role": "system", "content": outgoing.request.system})];
    for message in outgoing.history() {
        match message {
            Message::Assistant(reply) => messages.push(assistant(&reply, outgoing.dialect)),
            Message::User { results, text } => {
                messages.extend(results.iter().map(|result| {
                    json!({"role": "tool", "tool_call_id": result.call_id, "content": result.output})
                }));
                let said = |text: String| json!({"type": "text", "text": text});
                let mut parts = images::parts(
                    &results,
                    said,
                    |image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}),
                );
                let has_more = !(parts.is_empty() && text.is_empty());
                if has_more && !results.is_empty() && outgoing.has_strict_turns() {
                    messages.push(json!({"role": "assistant", "content": BETWEEN}));
                }
                if !parts.is_empty() {
                    parts.extend((!text.is_empty()).then(|| said(text)));
                    messages.push(json!({"role": "user", "content": parts}));
                } else if !text.is_empty() {
                    messages.push(json!({"role": "user", "content": text}));
                }
            }
        }
    }
    // Only a part can bear a mark, and a message must look the same once its mark has moved on.
    for message in
        messages.iter_mut().filter(|it| outgoing.is_claude() && it["role"] != "assistant")
    {
        if message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"].take()}]);
        }
    }
    messages
}

fn assistant(reply: &Reply, dialect: Option<Dialect>) -> Value {
    let text = reply.texts().collect::<Vec<_>>().join("\n\n");
    let mut message = json!({"role": "assistant", "content": (!text.is_empty()).then_some(&text)});
    if dialect == Some(Dialect::DeepSeek) {
        message["reasoning_content"] = "".into();
    }
    for block in &reply.blocks {
        if let Block::Reasoning { provider: Value::Object(fields), .. } = block {
            for (name, value) in fields {
                message[name] = value.clone();
            }
        }
    }
    // Mistral's reasoning has taken the content's place, as its first part.
    if let Some(parts) = message["content"].as_array_mut().filter(|_| !text.is_empty()) {
        parts.push(json!({"type": "text", "text": text}));
    }
    let calls = reply.calls().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if let Some(extra) = call.provider.get("extra_content") {
            sent["extra_content"] = extra.clone();
        } else if index == 0 && dialect == Some(Dialect::Google) {
            sent["extra_content"] = json!({"google": {"thought_signature": UNSIGNED}});
        }
        sent
    });
    let calls: Vec<Value> = calls.collect();
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}
