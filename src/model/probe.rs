//! `backstay status --probe`: one real request, in which the model is to call a tool.

use std::time::{Duration, Instant};

use serde_json::json;

use super::client::connect;
use super::endpoint::Endpoint;
use super::types::{Message, Progress, Request};
use super::wire::json::object;
use crate::config::ModelSettings;
use crate::problem::Problem;
use crate::protocol::{Stop, ToolSpec, Usage};
use crate::text::clipped;

const TOOL: &str = "report";
const WORD: &str = "ready";

/// A probe that passed.
pub struct Probed {
    pub took: Duration,
    pub usage: Usage,
    pub warnings: Vec<String>,
}

pub async fn probe(endpoint: Endpoint, settings: &ModelSettings) -> Result<Probed, Problem> {
    let tools = [ToolSpec {
        name: TOOL.to_owned(),
        description: "Reports one word.".to_owned(),
        parameters: json!({
            "type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"],
        }),
    }];
    let text = format!("Call the tool {TOOL} with the word \"{WORD}\".");
    let request = Request {
        system: "This is a check of the connection. Use the tool that you are given.",
        tools: &tools,
        messages: &[Message::User { results: Vec::new(), text }],
        cache_key: "backstay-probe",
    };
    let model = connect(endpoint, &ModelSettings { retries: 0, ..settings.clone() });
    let (progress, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let started = Instant::now();
    let reply = model.complete(&request, progress).await?;
    if !reply.calls().any(|call| call.name == TOOL && object(&call.arguments).is_some()) {
        let said = reply.reason.clone().unwrap_or_else(|| reply.texts().collect());
        let (what, fix) = match reply.stop {
            Stop::Refusal => ("declined", "try another --model"),
            Stop::Length => ("reached its output limit", "raise model.max_output_tokens"),
            _ => (
                "answered, and made no sound tool call",
                "use a model that calls tools; llama.cpp needs --jinja, and vLLM --enable-auto-tool-choice",
            ),
        };
        return Err(
            Problem::failed(format!("{} {what}: {:?}", model.name(), clipped(&said, 200))).fix(fix)
        );
    }
    let warnings =
        std::iter::from_fn(|| reports.try_recv().ok()).filter_map(|report| match report {
            Progress::Warning(warning) => Some(warning),
            _ => None,
        });
    Ok(Probed { took: started.elapsed(), usage: reply.usage, warnings: warnings.collect() })
}
