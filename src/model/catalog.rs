//! Reads a server's `/models`: the names that it offers and, where it tells them, each model's
//! window and price.

use std::time::Duration;

use serde_json::Value;

use super::http::{self, Server};
use crate::config::Price;
use crate::problem::Problem;

pub const WAIT: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 16 << 20;
/// Lists do not say what a model is for, but names do.
const NOT_FOR_CHAT: [&str; 4] = ["embed", "rerank", "whisper", "tts"];
/// Where a list gives the context window: at OpenRouter, vLLM, Anthropic and llama.cpp.
const WINDOWS: [&str; 4] =
    ["/context_length", "/max_model_len", "/max_input_tokens", "/meta/n_ctx"];

/// A model as its server lists it.
pub struct Listed {
    pub id: String,
    pub context_window: Option<u64>,
    pub price: Option<Price>,
}

impl Listed {
    pub fn can_chat(&self) -> bool {
        !NOT_FOR_CHAT.iter().any(|word| self.id.to_lowercase().contains(word))
    }
}

/// OpenRouter gives each price as text, in dollars for one token. A negative price means that it
/// varies.
fn price(model: &str, pricing: &Value) -> Option<Price> {
    let of = |field: &str| Some(pricing[field].as_str()?.parse::<f64>().ok()? * 1e6);
    let price = Price {
        model: model.to_owned(),
        input: of("prompt")?,
        output: of("completion")?,
        cache_read: of("input_cache_read"),
        cache_write: of("input_cache_write"),
    };
    price.check().is_ok().then_some(price)
}

pub async fn list(server: &Server, wait: Duration) -> Result<Vec<Listed>, Problem> {
    let fetch = async { http::body(server.send("models", None).await?, MAX_BYTES).await };
    let unlisted = |cause: &str| {
        Problem::failed(format!("{}/models {cause}", server.url))
            .fix("check the address, which usually ends in /v1, or name a model with --model")
    };
    let text = tokio::time::timeout(wait, fetch)
        .await
        .map_err(|_| unlisted(&format!("did not answer in {} s", wait.as_secs())))?
        .map_err(|failure| failure.problem)?;
    let list: Value = serde_json::from_str(&text).unwrap_or_default();
    let models = match list.get("data").unwrap_or(&list) {
        Value::Array(models) => models.as_slice(),
        // Ollama, before a model is pulled.
        Value::Null if list.is_object() => &[],
        _ => return Err(unlisted("is not a list of models")),
    };
    let listed = models.iter().filter_map(|model| {
        let id = model["id"].as_str().filter(|id| (1..=512).contains(&id.len()))?.to_owned();
        let window = WINDOWS.iter().find_map(|field| model.pointer(field)?.as_u64());
        Some(Listed {
            price: price(&id, &model["pricing"]),
            id,
            context_window: window.filter(|&tokens| tokens > 0),
        })
    });
    Ok(listed.collect())
}

/// The model with this name or, with no name, the first that can chat.
pub fn find<'a>(models: &'a [Listed], name: Option<&str>) -> Option<&'a Listed> {
    models.iter().find(|model| match name {
        Some(name) => model.id == name || model.id.strip_suffix(":latest") == Some(name),
        None => model.can_chat(),
    })
}
