//! The window with which a local server has loaded a model. Ollama and LM Studio choose it at that
//! moment, often far below the model's own, and leave it out of `/models`. Ollama then cuts a longer
//! prompt in silence.

use std::time::Duration;

use serde_json::json;

use super::http::{Call, Server};
use super::listing::fetch;
use super::wire::json::list;
use crate::config::Api;

/// Loading a large model from a slow disk takes minutes, and the first answer would wait for it too.
const LOAD_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub enum Loaded {
    Window(u64),
    /// The server tells windows, and has not loaded this model yet.
    NotYet,
    /// It is another kind of server.
    Untold,
}

/// `wait` is for each question, and not for the loading.
pub async fn window(server: &Server, model: &str, wait: Duration) -> Loaded {
    match of_ollama(server, model, wait).await {
        Loaded::NotYet => {
            // With no prompt, this only loads the model.
            let body = Some(&json!({"model": model}));
            ask(server, Call { body, ..Call::get(Api::Chat, "/api/generate") }, LOAD_WAIT).await;
            of_ollama(server, model, wait).await
        }
        Loaded::Untold => of_lm_studio(server, model, wait).await,
        told => told,
    }
}

async fn of_ollama(server: &Server, model: &str, wait: Duration) -> Loaded {
    let running = ask(server, Call::get(Api::Chat, "/api/ps"), wait).await;
    if !running["models"].is_array() {
        return Loaded::Untold;
    }
    let is_it = |name: &str| name == model || name.strip_suffix(":latest") == Some(model);
    let mut entries = list(&running["models"]).iter();
    let entry =
        entries.find(|it| ["name", "model"].iter().any(|key| it[key].as_str().is_some_and(is_it)));
    entry.map_or(Loaded::NotYet, |entry| told(&entry["context_length"]))
}

async fn of_lm_studio(server: &Server, model: &str, wait: Duration) -> Loaded {
    let all = ask(server, Call::get(Api::Chat, "/api/v1/models"), wait).await;
    let Some(entry) = list(&all["models"]).iter().find(|it| it["key"] == model) else {
        return Loaded::Untold;
    };
    let instance = list(&entry["loaded_instances"]).first();
    instance.map_or(Loaded::NotYet, |it| told(&it["config"]["context_length"]))
}

fn told(tokens: &serde_json::Value) -> Loaded {
    tokens.as_u64().filter(|&tokens| tokens > 0).map_or(Loaded::Untold, Loaded::Window)
}

/// Null for any failure, since most servers have none of these routes.
async fn ask(server: &Server, call: Call<'_>, wait: Duration) -> serde_json::Value {
    let answer = tokio::time::timeout(wait, fetch(server, call)).await;
    answer.ok().and_then(Result::ok).unwrap_or_default()
}
