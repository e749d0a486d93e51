//! Requests in OpenAI's Responses, used without state: the server is asked to keep nothing.

use serde_json::{Value, json};

use super::images;
use super::outgoing::Outgoing;
use crate::model::providers::Dialect;
use crate::model::types::Message;
use crate::protocol::{Block, ToolCall};

/// For a ChatGPT plan, which takes tools only in one.
const NAMESPACE: &str = "backstay";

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
    let is_on_plan = outgoing.dialect == Some(Dialect::ChatGptPlan);
    for call in input.iter_mut().filter(|item| is_on_plan && item["type"] == "function_call") {
        call["namespace"] = NAMESPACE.into();
    }
    let mut body = json!({
        "model": outgoing.model,
        "instructions": outgoing.request.system,
        "input": null,
        "stream": true,
        "store": false,
        "prompt_cache_key": outgoing.request.cache_key,
    });
    body["input"] = input.into();
    if !outgoing.request.tools.is_empty() {
        // Strict schemas, the default here, would make every optional argument required.
        let tools = outgoing.request.tools.iter().map(|tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description,
                "parameters": outgoing.schema_of(tool), "strict": false,
            })
        });
        body["tools"] = tools.collect();
        if is_on_plan {
            body["tools"] = json!([{
                "type": "namespace", "name": NAMESPACE,
                "description": "The tools of this coding assistant.", "tools": body["tools"].take(),
            }]);
        }
    }
    if let Some(limit) = outgoing.max_output.filter(|_| !is_on_plan) {
        body["max_output_tokens"] = limit.into();
    }
    let reasons = outgoing.facts.reasons();
    if reasons != Some(false) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    // Without a summary, a model that reasons works in silence.
    if reasons == Some(true) || outgoing.effort.is_some() {
        body["reasoning"] = json!({"summary": "auto"});
    }
    if let Some(effort) = outgoing.effort {
        body["reasoning"]["effort"] = effort.into();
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
