//! A server's answer, as the outcome of a call.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::connection::Connection;
use super::request::Answered;
use crate::planner::Scope;
use crate::protocol::{CallStatus, Image};
use crate::secrets::scrub;
use crate::text::counted;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::output::Capture;
use crate::tools::pictures;
use crate::tools::toolbox::Toolbox;

const MAX_IMAGES: usize = 4;

pub fn outcome(
    answered: Answered,
    connection: &Connection,
    toolbox: &Toolbox,
) -> Result<Outcome, Failure> {
    let Answered { result, mut remarks } = answered;
    let mut outcome = result.map_or_else(|outcome| *outcome, |result| read(&result));
    let log = connection.take_log();
    if outcome.status == CallStatus::Failed
        && connection.config().command.is_some()
        && connection.is_alive()
    {
        outcome.output.extend((!log.is_empty()).then(|| format!("\nIts log:\n{log}")));
        remarks.push("this server is sandboxed: only the user can give it `write` folders and `hosts`, in its config".to_owned());
    }
    Ok(Outcome { remarks, ..bounded(outcome, toolbox)? })
}

/// Cuts a long output as a command's is cut, with all of it in a file.
pub fn bounded(outcome: Outcome, toolbox: &Toolbox) -> Result<Outcome, Failure> {
    let scratch = toolbox.sandbox.view(Scope::default())?.scratch;
    let mut capture = Capture::new(&scratch, &drop);
    capture.push(scrub::output(&outcome.output).as_bytes());
    let summary = counted(outcome.output.lines().count(), "line");
    Ok(Outcome { output: capture.text(), summary, ..outcome })
}

/// A tool's result has `content`, a resource's `contents`, and a prompt's `messages`.
fn read(result: &Value) -> Outcome {
    let list = |key: &str| result[key].as_array().into_iter().flatten();
    let mut images = Vec::new();
    let mut parts: Vec<String> =
        list("content").chain(list("contents")).map(|it| part(it, &mut images)).collect();
    for message in list("messages") {
        let speaker =
            if message["role"] == "assistant" { "[an answer, as an example:] " } else { "" };
        parts.push(format!("{speaker}{}", part(&message["content"], &mut images)));
    }
    // Many servers send the same again as text, as the specification advises.
    let is_new = |structured: &&Value| {
        let is_same = |text: &String| {
            let only =
                structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
            only.is_some_and(|it| it == text)
                || serde_json::from_str::<Value>(text)
                    .is_ok_and(|it| it == **structured || Some(&it) == only)
        };
        !structured.is_null() && !parts.iter().any(is_same)
    };
    parts.extend(result.get("structuredContent").filter(is_new).map(Value::to_string));
    let status = if result["isError"] == true { CallStatus::Failed } else { CallStatus::Ok };
    Outcome { images, ..Outcome::with_status(status, parts.join("\n")) }
}

fn part(block: &Value, images: &mut Vec<Image>) -> String {
    let field = |name: &str| block[name].as_str().or(block["resource"][name].as_str());
    let media = field("mimeType").unwrap_or_default();
    let uri = field("uri").unwrap_or("no address");
    let bytes = field("data").or(field("blob")).and_then(|data| STANDARD.decode(data).ok());
    match (field("text"), field("type"), bytes) {
        (Some(text), ..) => text.to_owned(),
        (_, Some("resource_link"), _) => format!("[a link to the resource {uri}]"),
        (_, kind, Some(bytes))
            if (kind == Some("image") || media.starts_with("image/"))
                && images.len() < MAX_IMAGES =>
        {
            let read = pictures::read(&bytes)
                .unwrap_or(Err(Failure::error("an image of an unknown kind")));
            images.extend(read.clone());
            format!("[{}]", read.map_or_else(|why| why.to_string(), |image| image.label()))
        }
        (_, _, Some(bytes)) if media.starts_with("text/") => {
            String::from_utf8_lossy(&bytes).into_owned()
        }
        (_, kind, _) => format!(
            "[{}, not shown: {uri}]",
            if media.is_empty() { kind.unwrap_or("data") } else { media }
        ),
    }
}
