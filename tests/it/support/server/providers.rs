//! What single providers and models reject, beyond their protocol's rules in `strict`. Each rule is
//! from that provider's SDK or reference, and applies by the host, the route or the model's name.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::strict::{Verdict, list, require};
use super::{Api, Incoming};

const VERTEX_ROUTE: &str = ":streamRawPredict";

/// Vertex has it in the route.
pub fn model(incoming: &Incoming, body: &Value) -> String {
    let in_route =
        incoming.target().strip_suffix(VERTEX_ROUTE).and_then(|it| it.rsplit('/').next());
    in_route.or(body["model"].as_str()).unwrap_or("").to_owned()
}

/// Current Claude models think whether asked or not, and show it only on request. OpenAI's do likewise.
pub fn hides_thinking(api: Api, model: &str, body: &Value) -> bool {
    match api {
        Api::Anthropic => {
            model.contains("claude-sonnet-5") && body["thinking"]["display"] != "summarized"
        }
        Api::Responses => model.starts_with("gpt-6") && body["reasoning"]["summary"].is_null(),
        Api::Chat => false,
    }
}

pub fn check(api: Api, incoming: &Incoming, body: &Value) -> Verdict {
    let model = model(incoming, body);
    require(!model.is_empty(), "model is required")?;
    if incoming.target().ends_with(VERTEX_ROUTE) {
        require(body.get("model").is_none(), "model: Extra inputs are not permitted")?;
        require(body["anthropic_version"].is_string(), "anthropic_version: Field required")?;
    }
    match api {
        Api::Anthropic if model.starts_with("deepseek") => {
            let mut answers = list(&body["messages"]).iter().filter(|it| it["role"] == "assistant");
            let has_thought = |answer: &Value| answer["content"][0]["type"] == "thinking";
            require(answers.all(has_thought), "The `content[].thinking` must be passed back")
        }
        Api::Anthropic => claude(&model, body),
        _ if model.starts_with("gpt-6.2") => gpt(api, body),
        Api::Chat if model.contains("stral") => mistral(incoming, body),
        Api::Chat if model.contains("gemini") => {
            let has_both = !body["reasoning_effort"].is_null() && !body["extra_body"].is_null();
            require(
                !has_both,
                "Expected one of either `reasoning_effort` or custom `thinking_config`",
            )
        }
        _ => Ok(()),
    }
}

fn one_of(value: &Value, allowed: &[&str], what: &str) -> Verdict {
    let is_allowed = value.is_null() || allowed.iter().any(|it| value == it);
    require(is_allowed, &format!("{what} does not support {value} with this model"))
}

fn claude(model: &str, body: &Value) -> Verdict {
    let effort = &body["output_config"]["effort"];
    let limit = body["max_tokens"].as_u64();
    if model.contains("haiku-4-5") {
        one_of(effort, &[], "effort")?;
        one_of(&body["thinking"]["type"], &["enabled"], "thinking.type")?;
        require(
            body["thinking"]["budget_tokens"].as_u64() < limit,
            "the budget must be below max_tokens",
        )?;
        require(limit <= Some(64_000), "max_tokens is above 64000")?;
    } else {
        one_of(effort, &["low", "medium", "high", "xhigh", "max"], "effort")?;
        one_of(&body["thinking"]["type"], &["adaptive"], "thinking.type")?;
        require(limit <= Some(128_000), "max_tokens is above 128000")?;
    }
    let blocks = list(&body["messages"]).iter().flat_map(|message| list(&message["content"]));
    let mut errors = blocks.clone().filter(|block| block["is_error"] == true);
    let is_text = |block: &Value| list(&block["content"]).iter().all(|part| part["type"] == "text");
    require(errors.all(is_text), "all content must be type `text` if `is_error` is true")?;
    let parts = blocks.flat_map(|block| list(&block["content"]));
    let images: Vec<&str> = parts.filter_map(|part| part["source"]["data"].as_str()).collect();
    require(images.len() <= 100, "a request has at most 100 images")?;
    let is_large = |data: &&str| {
        let size = imagesize::blob_size(&STANDARD.decode(data).unwrap()).unwrap();
        size.width.max(size.height) > 2000
    };
    let fits = images.len() <= 20 || !images.iter().any(is_large);
    require(fits, "image dimensions exceed max allowed size for many-image requests: 2000 pixels")
}

fn gpt(api: Api, body: &Value) -> Verdict {
    let levels = ["low", "medium", "high", "xhigh", "max"];
    one_of(&body["reasoning"]["effort"], &levels, "'reasoning.effort'")?;
    let fix = "To use function tools, use /v1/responses";
    require(api == Api::Responses || body.get("tools").is_none(), fix)
}

fn mistral(incoming: &Incoming, body: &Value) -> Verdict {
    let is_hosted = incoming.header("host") == Some("api.mistral.ai");
    require(!is_hosted || body.get("stream_options").is_none(), "stream_options: extra_forbidden")?;
    let messages = list(&body["messages"]);
    let follows = |pair: &[Value]| pair[0]["role"] == "tool" && pair[1]["role"] == "user";
    require(!messages.windows(2).any(follows), "Unexpected role 'user' after role 'tool'")?;
    let mut ids = messages.iter().filter_map(|message| message["tool_call_id"].as_str());
    let is_short = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
    require(ids.all(is_short), "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
}
