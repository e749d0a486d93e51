//! The model's part of `backstay status`: what is known of it, and the result of `--probe`.

use serde_json::{Value, json};

use crate::config::ModelSettings;
use crate::model::{self, Endpoint, LIST_WAIT, Probed};
use crate::problem::Problem;
use crate::text::tokens;

/// Asks the server about the model, as a conversation does, and then for one answer.
pub async fn probe(endpoint: &mut Endpoint, settings: &ModelSettings) -> Result<Probed, Problem> {
    endpoint.hide_key();
    endpoint.ask(LIST_WAIT).await;
    model::probe(endpoint.clone(), settings).await
}

pub fn json(endpoint: &Endpoint, settings: &ModelSettings) -> Value {
    let facts = endpoint.facts();
    json!({
        "name": endpoint.model, "api": endpoint.api(), "base_url": endpoint.base_url(),
        "source": endpoint.source, "key_source": endpoint.key_source(),
        "context_window": facts.window, "max_output_tokens": facts.max_output,
        "images": facts.images, "efforts": facts.efforts, "price": endpoint.price(settings),
    })
}

/// Where it is and with which key, and on a second line what is known of it.
pub fn text(endpoint: &Endpoint, settings: &ModelSettings) -> String {
    let key =
        endpoint.key_source().map_or("no key".to_owned(), |source| format!("key from {source}"));
    let Endpoint { model, source, .. } = endpoint;
    let mut text = format!(
        "{model} at {} ({}), from {source}; {key}",
        endpoint.base_url(),
        endpoint.api().name()
    );
    let facts = endpoint.facts();
    let known = [
        facts.window.map(|window| format!("a window of {} tokens", tokens(window))),
        endpoint.price(settings).map(|price| {
            format!("${:.2} in and ${:.2} out for a million", price.input, price.output)
        }),
        facts.efforts.filter(|all| !all.is_empty()).map(|all| format!("effort {}", all.join(", "))),
    ];
    let known: Vec<String> = known.into_iter().flatten().collect();
    if !known.is_empty() {
        text += &format!("\n  {}", known.join("; "));
    }
    text
}

pub fn probe_json(probed: &Result<Probed, Problem>) -> Value {
    match probed {
        Ok(Probed { took, usage, warnings }) => {
            json!({"passed": true, "duration_ms": took.as_millis() as u64, "usage": usage, "warnings": warnings})
        }
        Err(problem) => {
            json!({"passed": false, "error": {"message": problem.message, "fix": problem.fix}})
        }
    }
}

pub fn probe_text(probed: &Result<Probed, Problem>) -> String {
    match probed {
        Ok(Probed { took, usage, warnings }) => format!(
            "passed: the model called a tool in {:.1} s, with {} tokens in and {} out{}",
            took.as_secs_f64(),
            usage.input,
            usage.output,
            String::from_iter(warnings.iter().map(|warning| format!("\n  warning: {warning}")))
        ),
        Err(problem) => format!("failed: {problem}"),
    }
}
