//! What the providers reject. Written apart from the product's encoders, so that it can judge them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::Api;

pub type Verdict = Result<(), String>;

/// Binds reasoning to its text and to the server and model that made it.
pub fn signature(signer: &str, text: &str) -> String {
    format!("signed-{}", hash(&(signer, text)))
}

pub fn hash(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

pub fn check(api: Api, body: &Value, signer: &str) -> Verdict {
    require(body["stream"] == true, "stream must be true")?;
    require(body.get("tools").is_none() || !list(&body["tools"]).is_empty(), "tools is empty")?;
    let namespaced = list(&body["tools"]).iter().flat_map(|tool| list(&tool["tools"]));
    for tool in list(&body["tools"]).iter().filter(|it| it["type"] != "namespace").chain(namespaced)
    {
        let (spec, schema) = match api {
            Api::Chat => (&tool["function"], "parameters"),
            Api::Responses => (tool, "parameters"),
            Api::Anthropic => (tool, "input_schema"),
        };
        identifier(&spec["name"], "a tool's name")?;
        require(spec[schema]["type"] == "object", "a tool's schema must be an object")?;
        let has_union = ["anyOf", "oneOf", "allOf"].iter().any(|it| spec[schema].get(it).is_some());
        require(!has_union, "a tool's schema cannot have oneOf, allOf or anyOf at the top level")?;
    }
    let mut history = History { signer, ..History::default() };
    match api {
        Api::Chat => history.chat(body),
        Api::Responses => history.responses(body),
        Api::Anthropic => history.anthropic(body),
    }?;
    history.all_answered()?;
    require(matches!(history.last, Role::User | Role::Tool), "the history must end with the user")
}

pub fn results(api: Api, body: &Value) -> Vec<String> {
    let messages = list(&body["messages"]).iter();
    let outputs: Vec<&Value> = match api {
        Api::Chat => messages.filter(|m| m["role"] == "tool").map(|m| &m["content"]).collect(),
        Api::Responses => list(&body["input"]).iter().filter_map(|i| i.get("output")).collect(),
        Api::Anthropic => messages
            .flat_map(|message| list(&message["content"]))
            .filter(|block| block["type"] == "tool_result")
            .map(|block| &block["content"])
            .collect(),
    };
    outputs.into_iter().map(text).collect()
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Role {
    #[default]
    Nobody,
    User,
    Assistant,
    Tool,
}

#[derive(Default)]
struct History<'a> {
    signer: &'a str,
    last: Role,
    ids: HashSet<String>,
    unanswered: Vec<String>,
}

impl History<'_> {
    fn chat(&mut self, body: &Value) -> Verdict {
        let (system, rest) = list(&body["messages"]).split_first().ok_or("no messages")?;
        require(system["role"] == "system", "the system message must lead")?;
        filled(&system["content"], "the system message")?;
        for message in rest {
            match message["role"].as_str() {
                Some("user") => {
                    self.turn(Role::User)?;
                    filled(&message["content"], "a user message")?;
                }
                Some("tool") => self.result(&message["tool_call_id"], &message["content"])?,
                Some("assistant") => {
                    self.turn(Role::Assistant)?;
                    match message.get("tool_calls") {
                        Some(calls) => require(!list(calls).is_empty(), "tool_calls is empty")?,
                        None => filled(&message["content"], "an assistant message")?,
                    }
                    for call in list(&message["tool_calls"]) {
                        let function = &call["function"];
                        require(call["type"] == "function", "a call needs its type")?;
                        self.call(&call["id"], &function["name"], &parsed(&function["arguments"]))?;
                    }
                    for detail in list(&message["reasoning_details"]) {
                        self.signed(&detail["text"], &detail["signature"])?;
                    }
                }
                role => return Err(format!("the role {role:?} is not allowed here")),
            }
        }
        Ok(())
    }

    fn responses(&mut self, body: &Value) -> Verdict {
        filled(&body["instructions"], "instructions")?;
        let items = list(&body["input"]);
        for (index, item) in items.iter().enumerate() {
            let kind = item["type"].as_str().unwrap_or("message");
            let next = items.get(index + 1).unwrap_or(&Value::Null);
            let by_model = matches!(kind, "reasoning" | "function_call");
            if (by_model || item["role"] == "assistant") && self.last != Role::Assistant {
                self.turn(Role::Assistant)?;
            }
            match (kind, item["role"].as_str()) {
                ("message", Some("user")) => {
                    self.turn(Role::User)?;
                    filled(&item["content"], "a user message")?;
                }
                ("message", Some("assistant")) => filled(&item["content"], "an assistant message")?,
                ("function_call", _) => {
                    self.call(&item["call_id"], &item["name"], &parsed(&item["arguments"]))?;
                }
                ("function_call_output", _) => self.result(&item["call_id"], &item["output"])?,
                ("reasoning", _) => {
                    self.signed(&item["summary"], &item["encrypted_content"])?;
                    let followed = next["type"] == "function_call" || next["role"] == "assistant";
                    require(followed, "a reasoning item lacks its following item")?;
                }
                other => return Err(format!("the item {other:?} is not allowed here")),
            }
        }
        Ok(())
    }

    fn anthropic(&mut self, body: &Value) -> Verdict {
        require(body["max_tokens"].as_u64() > Some(0), "max_tokens is required")?;
        filled(&body["system"], "system")?;
        require(cache_marks(body) <= 4, "at most 4 blocks may have cache_control")?;
        for message in list(&body["messages"]) {
            let blocks = list(&message["content"]);
            require(!blocks.is_empty(), "a message has no content")?;
            let assistant = match message["role"].as_str() {
                Some(role @ ("user" | "assistant")) => role == "assistant",
                role => return Err(format!("the role {role:?} is not allowed here")),
            };
            let results = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
            for block in &blocks[..results] {
                self.result(&block["tool_use_id"], &block["content"])?;
            }
            self.turn(if assistant { Role::Assistant } else { Role::User })?;
            for block in &blocks[results..] {
                match block["type"].as_str() {
                    Some("text") => filled(&block["text"], "a text block")?,
                    Some("tool_use") if assistant => {
                        self.call(&block["id"], &block["name"], &block["input"])?;
                    }
                    Some("thinking") if assistant => {
                        require(cache_marks(block) == 0, "thinking cannot have cache_control")?;
                        self.signed(&block["thinking"], &block["signature"])?;
                    }
                    kind => return Err(format!("the block {kind:?} is not allowed here")),
                }
            }
        }
        Ok(())
    }

    fn turn(&mut self, role: Role) -> Verdict {
        self.all_answered()?;
        require(role != self.last, "roles must alternate")?;
        require(role == Role::User || self.last != Role::Nobody, "the user must speak first")?;
        self.last = role;
        Ok(())
    }

    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) -> Verdict {
        identifier(id, "a call's id")?;
        identifier(name, "a call's name")?;
        require(text(id).len() <= 40, "a call's id is too long")?;
        require(arguments.is_object(), "a call's arguments must be a JSON object")?;
        require(self.ids.insert(text(id)), &format!("the call id {id} is used twice"))?;
        self.unanswered.push(text(id));
        Ok(())
    }

    fn result(&mut self, id: &Value, output: &Value) -> Verdict {
        let index = self.unanswered.iter().position(|call| id == call);
        self.unanswered.remove(index.ok_or(format!("the result {id} answers no call"))?);
        self.last = Role::Tool;
        filled(output, "a tool result")
    }

    fn all_answered(&self) -> Verdict {
        require(self.unanswered.is_empty(), &format!("unanswered calls: {:?}", self.unanswered))
    }

    fn signed(&self, reasoning: &Value, signed: &Value) -> Verdict {
        let expected = signature(self.signer, &text(reasoning));
        // What follows binds it to its request, which `binding` checks.
        require(
            text(signed).split('.').next() == Some(&expected),
            "reasoning was altered, or another model made it",
        )
    }
}

pub fn require(holds: bool, reason: &str) -> Verdict {
    if holds { Ok(()) } else { Err(reason.to_owned()) }
}

fn filled(content: &Value, what: &str) -> Verdict {
    require(!text(content).trim().is_empty(), &format!("{what} is empty"))
}

fn identifier(value: &Value, what: &str) -> Verdict {
    filled(value, what)?;
    let plain = text(value).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    require(plain, &format!("{what} must match [a-zA-Z0-9_-]+, unlike {value}"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text of a list of parts.
fn text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => list(parts).iter().filter_map(|part| part["text"].as_str()).collect(),
    }
}

fn parsed(arguments: &Value) -> Value {
    arguments.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn cache_marks(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(cache_marks).sum(),
        Value::Object(fields) => {
            usize::from(fields.contains_key("cache_control"))
                + fields.values().map(cache_marks).sum::<usize>()
        }
        _ => 0,
    }
}
