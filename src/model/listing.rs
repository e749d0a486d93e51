//! Reads a server's `/models`: the names that it offers, and the facts that it tells of each.

use std::time::Duration;

use serde_json::Value;

use super::facts::{EFFORTS, Facts, Thinking};
use super::http::{self, Call, Server};
use super::wire::json::list as items;
use crate::config::{Api, Price, Tier};
use crate::problem::Problem;

pub const WAIT: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 16 << 20;
const MAX_PAGES: usize = 100;
/// Most lists do not say what a model is for, but names do.
const NOT_FOR_CHAT: [&str; 4] = ["embed", "rerank", "whisper", "tts"];
/// Where a list gives the window: at OpenRouter, vLLM, Anthropic, llama.cpp, Mistral and Groq.
const WINDOWS: [&str; 6] = [
    "/context_length",
    "/max_model_len",
    "/max_input_tokens",
    "/meta/n_ctx",
    "/max_context_length",
    "/context_window",
];
/// Where it gives the output limit: at Anthropic, OpenRouter and Groq.
const OUTPUT_LIMITS: [&str; 3] =
    ["/max_tokens", "/top_provider/max_completion_tokens", "/max_completion_tokens"];

/// A model as its server lists it.
#[derive(Clone)]
pub struct Listed {
    pub id: String,
    pub facts: Facts,
    /// Mistral lists a model under each of its names, and may say only here which they are.
    aliases: Vec<String>,
    pub(super) can_chat: bool,
}

/// Every page. `wait` does not count the time that a key's command takes.
pub async fn list(server: &Server, api: Api, wait: Duration) -> Result<Vec<Listed>, Problem> {
    server.credential.key(None).await?;
    let silent = |_| unlisted(server, &format!("did not answer in {} s", wait.as_secs()));
    tokio::time::timeout(wait, pages(server, api)).await.map_err(silent)?
}

async fn pages(server: &Server, api: Api) -> Result<Vec<Listed>, Problem> {
    let mut listed = Vec::new();
    let mut after = String::new();
    for _ in 0..MAX_PAGES {
        // Anthropic gives 20 at a time unless it is asked for more.
        let query: &[_] = match (api, after.as_str()) {
            (Api::Anthropic, "") => &[("limit", "1000")],
            (Api::Anthropic, last) => &[("limit", "1000"), ("after_id", last)],
            (_, "") => &[],
            (_, last) => &[("after", last)],
        };
        let page = fetch(server, Call { query, ..Call::get(api, "models") }).await?;
        // A ChatGPT plan has `models`, as llama.cpp does beside `data`.
        let models = match page.get("data").or(page.get("models")).unwrap_or(&page) {
            Value::Array(models) => models.as_slice(),
            // Ollama, before a model is pulled.
            Value::Null if page.is_object() => &[],
            _ => return Err(unlisted(server, "is not a list of models")),
        };
        let last = page["last_id"].as_str().or_else(|| models.last()?["id"].as_str());
        if last == Some(&after) {
            break;
        }
        listed.extend(models.iter().filter_map(read));
        match last.filter(|_| page["has_more"] == true) {
            Some(last) => last.clone_into(&mut after),
            None => break,
        }
    }
    Ok(listed)
}

/// Null if the answer is not JSON.
pub(super) async fn fetch(server: &Server, call: Call<'_>) -> Result<Value, Problem> {
    let text = async { http::body(server.send(call).await?, MAX_BYTES).await };
    Ok(serde_json::from_str(&text.await.map_err(|failure| failure.problem)?).unwrap_or_default())
}

fn unlisted(server: &Server, cause: &str) -> Problem {
    Problem::failed(format!("{}/models {cause}", server.url))
        .fix("check the address, which usually ends in /v1, or name a model with --model")
}

fn read(model: &Value) -> Option<Listed> {
    let id = model["id"].as_str().or(model["slug"].as_str())?;
    // Gemini lists its models with a prefix that requests leave out.
    let id = id.strip_prefix("models/").filter(|_| model["owned_by"] == "google").unwrap_or(id);
    if !(1..=512).contains(&id.len()) {
        return None;
    }
    let count = |fields: &[&str]| {
        fields.iter().find_map(|field| model.pointer(field)?.as_u64().filter(|&count| count > 0))
    };
    let capabilities = &model["capabilities"];
    let is_hidden = model["visibility"].as_str().is_some_and(|it| it != "list");
    let is_other = NOT_FOR_CHAT.iter().any(|word| id.to_lowercase().contains(word))
        || capabilities["completion_chat"] == false;
    let facts = Facts {
        window: count(&WINDOWS),
        max_output: count(&OUTPUT_LIMITS),
        images: takes_images(model),
        max_images: count(&["/max_images"]).map(|count| count as usize),
        efforts: efforts(model),
        thinking: (capabilities["thinking"]["types"]["adaptive"]["supported"].as_bool())
            .map(|adapts| if adapts { Thinking::Adaptive } else { Thinking::Budget }),
        api: None,
        price: price(id, &model["pricing"]),
    };
    let aliases = texts(&model["aliases"]).map(str::to_owned).collect();
    Some(Listed { id: id.to_owned(), facts, aliases, can_chat: !is_hidden && !is_other })
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

fn takes_images(model: &Value) -> Option<bool> {
    let capabilities = &model["capabilities"];
    let inputs = [&model["architecture"]["input_modalities"], &model["input_modalities"]];
    let inputs = inputs.into_iter().find(|inputs| inputs.is_array());
    (capabilities["image_input"]["supported"].as_bool())
        .or(capabilities["vision"].as_bool())
        .or(inputs.map(|inputs| texts(inputs).any(|input| input == "image")))
}

/// Anthropic has a flag for each level, and OpenRouter and Mistral a list.
fn efforts(model: &Value) -> Option<Vec<String>> {
    let flags = &model["capabilities"]["effort"];
    let lists = [&model["reasoning"]["supported_efforts"], &model["reasoning_efforts"]];
    let named = lists.into_iter().find(|list| list.is_array());
    if named.is_none() && flags["supported"] != true {
        return None;
    }
    let is_taken = |level: &&str| match named {
        Some(named) => texts(named).any(|name| name == *level),
        None => flags[level]["supported"] == true,
    };
    let must_reason = model["reasoning"]["mandatory"] == true;
    let levels = EFFORTS.into_iter().skip(must_reason.into());
    Some(levels.filter(is_taken).map(str::to_owned).collect())
}

/// OpenRouter and Groq give each price as text, in dollars for one token. A negative price means
/// that it varies.
fn price(model: &str, pricing: &Value) -> Option<Price> {
    let tier = |own: &Value| {
        let of = |field| {
            Some(own.get(field).or(pricing.get(field))?.as_str()?.parse::<f64>().ok()? * 1e6)
        };
        Some(Tier {
            above: own["min_prompt_tokens"].as_u64().unwrap_or(0),
            input: of("prompt")?,
            output: of("completion")?,
            cache_read: of("input_cache_read"),
            cache_write: of("input_cache_write"),
        })
    };
    // The other overrides go by the hour.
    let tiers = items(&pricing["overrides"]).iter().filter_map(tier).filter(|tier| tier.above > 0);
    let price = Price::new(model, tier(pricing)?, tiers.collect());
    price.check().is_ok().then_some(price)
}

/// The model with this name or, with no name, the first that can chat.
pub fn find<'a>(models: &'a [Listed], name: Option<&str>) -> Option<&'a Listed> {
    let Some(name) = name else { return models.iter().find(|model| model.can_chat) };
    let is_alias = |model: &&Listed| {
        model.id.strip_suffix(":latest") == Some(name) || model.aliases.iter().any(|it| it == name)
    };
    models.iter().find(|model| model.id == name).or_else(|| models.iter().find(is_alias))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_providers_entry_gives_its_facts() {
        let yes = json!({"supported": true});
        let anthropic = json!({"id": "a", "max_input_tokens": 9, "max_tokens": 3, "capabilities": {
            "image_input": yes, "thinking": {"types": {"adaptive": yes}},
            "effort": {"supported": true, "low": yes, "max": yes, "high": {"supported": false}},
        }});
        let openrouter = json!({"id": "o", "context_length": 9,
            "top_provider": {"max_completion_tokens": 3},
            "architecture": {"input_modalities": ["text", "image"]},
            "reasoning": {"mandatory": true, "supported_efforts": ["max", "low", "none"]},
            "pricing": {"prompt": "0.000001", "completion": "0.000002", "overrides": [
                {"min_prompt_tokens": 5, "prompt": "0.000004"}, {"utc_start": 100, "prompt": "0"},
            ]},
        });
        let mistral = json!({"id": "m", "max_context_length": 9, "max_tokens": 3,
            "capabilities": {"vision": true}, "reasoning_efforts": ["low", "max"]});
        let [anthropic, openrouter, mistral] =
            [anthropic, openrouter, mistral].map(|entry| read(&entry).unwrap().facts);
        for facts in [&anthropic, &openrouter, &mistral] {
            assert_eq!(
                (facts.window, facts.max_output, facts.images),
                (Some(9), Some(3), Some(true))
            );
            assert_eq!(facts.efforts.as_deref().unwrap(), ["low", "max"]);
        }
        assert_eq!(anthropic.thinking, Some(Thinking::Adaptive));
        let tier = Tier { above: 5, input: 4.0, output: 2.0, ..Tier::default() };
        assert_eq!(openrouter.price.unwrap().tiers, [tier]);
        let gemini = read(&json!({"id": "models/gemini-9", "owned_by": "google"})).unwrap();
        assert_eq!((gemini.id.as_str(), gemini.facts), ("gemini-9", Facts::default()));
    }
}
