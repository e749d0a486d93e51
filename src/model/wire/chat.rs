//! Requests in OpenAI's Chat Completions, which most servers speak.

use serde_json::{Value, json};

use super::images;
use super::outgoing::Outgoing;
use crate::model::providers::Quirk;
use crate::model::types::Message;
use crate::protocol::{Block, Reply};

/// What Google documents for a call that its own model did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn encode(outgoing: &Outgoing) -> Value {
    let mut messages = vec![json!({"role": "system", "content": outgoing.request.system})];
    for message in outgoing.history() {
        match message {
            Message::Assistant(reply) => messages.push(assistant(&reply, outgoing.quirk)),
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
                if !parts.is_empty() {
                    parts.extend((!text.is_empty()).then(|| said(text)));
                    messages.push(json!({"role": "user", "content": parts}));
                } else if !text.is_empty() {
                    messages.push(json!({"role": "user", "content": text}));
                }
            }
        }
    }
    if outgoing.quirk == Some(Quirk::CacheMarks) && outgoing.model.starts_with("anthropic/") {
        for index in [0, messages.len() - 1] {
            let content = &mut messages[index]["content"];
            if content.is_string() {
                let mark = json!({"type": "ephemeral"});
                *content = json!([{"type": "text", "text": content, "cache_control": mark}]);
            }
        }
    }
    let mut body = json!({
        "model": outgoing.model,
        "messages": null,
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    // `json!` would copy them.
    body["messages"] = messages.into();
    if !outgoing.request.tools.is_empty() {
        let tools = outgoing.request.tools.iter().map(|tool| {
            json!({"type": "function", "function": {
                "name": tool.name, "description": tool.description, "parameters": tool.parameters,
            }})
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = outgoing.max_output {
        body["max_tokens"] = limit.into();
    }
    if let Some(effort) = outgoing.effort {
        body["reasoning_effort"] = effort.into();
    }
    body
}

fn assistant(reply: &Reply, quirk: Option<Quirk>) -> Value {
    let text = reply.texts().collect::<Vec<_>>().join("\n\n");
    let mut message = json!({"role": "assistant", "content": (!text.is_empty()).then_some(text)});
    if quirk == Some(Quirk::ReasoningContent) {
        message["reasoning_content"] = "".into();
    }
    for block in &reply.blocks {
        if let Block::Reasoning { provider: Value::Object(fields), .. } = block {
            for (name, value) in fields {
                message[name] = value.clone();
            }
        }
    }
    let calls = reply.calls().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if let Some(extra) = call.provider.get("extra_content") {
            sent["extra_content"] = extra.clone();
        } else if index == 0 && quirk == Some(Quirk::SignedCalls) {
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
