//! One call of a server's tool.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value};

use super::connection::State;
use crate::net;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::{CallStatus, ExitKind, Image};
use crate::secrets::scrub;
use crate::text::counted;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::output::Capture;
use crate::tools::tool::{Changes, Request, Tool, Traits};
use crate::tools::toolbox::Toolbox;
use crate::tools::{arguments, marks, pictures, tool_rules};

const USUAL_TIMEOUT_S: u64 = 300;
const MAX_IMAGES: usize = 4;

pub fn parse(name: &str, written: &Value) -> Result<Request, Failure> {
    // A null can mean something to a server.
    let arguments =
        written.as_object().cloned().map_or_else(|| arguments::read(name, written), Ok)?;
    Ok(Arc::new(Mcp { tool: name.to_owned(), arguments }))
}

impl Tool for Mcp {
    fn name(&self) -> &str {
        &self.tool
    }

    fn title(&self) -> String {
        format!("{} {}", self.tool, self.written())
    }

    fn traits(&self) -> Traits {
        Traits { changes: Changes::Journaled, question: "Allow this call?", ..Traits::default() }
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        marks::check_sent("the arguments", &self.written())?;
        let gated = tool_rules::of_mcp(&self.tool, &self.arguments, &context.workspace, toolbox)?;
        let found = Assessment::of_exits(gated.into_iter().chain(bar(toolbox, self, context)?));
        // A server keeps the grants that it started with.
        Ok(Assessment { acts_unseen: true, ..found })
    }

    fn scope(&self, toolbox: &Toolbox, _: &Context) -> Option<Scope> {
        let grants = toolbox.mcp.find(&self.tool).map(|(it, _)| it.beyond.clone());
        Some(Scope { grants: grants.unwrap_or_default(), ..Scope::default() })
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        run(toolbox, self, context)
    }
}

/// What keeps the call from running, where no sandbox could.
fn bar(toolbox: &Toolbox, request: &Mcp, context: &Context) -> Result<Option<Exit>, Failure> {
    let (connection, offer) = toolbox.mcp.find(&request.tool)?;
    let why = if context.is_rehearsal {
        "a server is no part of a rehearsal"
    } else if context.read_only && (connection.writes || !offer.is_read_only) {
        "plan mode changes nothing, and this tool may"
    } else {
        return Ok(None);
    };
    let what = Grant::Consent(format!("this {} call", request.tool));
    Ok(Some(Exit::new(ExitKind::Gated, what).barred(why)))
}

fn run(toolbox: &Toolbox, request: &Mcp, context: &Context) -> Result<Outcome, Failure> {
    let (connection, offer) = toolbox.mcp.find(&request.tool)?;
    let State::Ready(peer, _) = connection.state() else {
        return Err(Failure::error("its server has just ended"));
    };
    let seconds = connection.config.timeout_s.unwrap_or(USUAL_TIMEOUT_S);
    let call = CallToolRequestParams::new(offer.own_name).with_arguments(request.arguments.clone());
    // Dropping the request tells the server to cancel it.
    let calling = context.stop.run_until_cancelled(async {
        tokio::time::timeout(Duration::from_secs(seconds), peer.call_tool(call)).await
    });
    let cut =
        |status, why: &str| Outcome::with_status(status, format!("{why}; it may be done in part"));
    let (status, mut text, images) = match net::serving::runtime()
        .map_err(Failure::error)?
        .block_on(calling)
    {
        None => return Ok(cut(CallStatus::Interrupted, "interrupted by the user")),
        Some(Err(_)) => return Ok(cut(CallStatus::TimedOut, &format!("no answer in {seconds} s"))),
        Some(Ok(Err(error))) => {
            (CallStatus::Failed, format!("the server failed: {error}"), Vec::new())
        }
        Some(Ok(Ok(result))) => {
            let (text, images) = content(&serde_json::to_value(&result).unwrap_or_default());
            let has_failed = result.is_error == Some(true);
            (if has_failed { CallStatus::Failed } else { CallStatus::Ok }, text, images)
        }
    };
    let log = connection.take_log();
    let mut remarks = Vec::new();
    if status == CallStatus::Failed && connection.config.command.is_some() {
        text.extend((!log.is_empty()).then(|| format!("\nIts log:\n{log}")));
        remarks.push("this server is sandboxed: only the user can give it `write` folders and `hosts`, in its config".to_owned());
    }
    let scratch = toolbox.sandbox.view(Scope::default())?.scratch;
    let mut capture = Capture::new(&scratch, &drop);
    capture.push(scrub::output(&text).as_bytes());
    let outcome = Outcome::ok(capture.text(), counted(text.lines().count(), "line"));
    Ok(Outcome { status, images, remarks, ..outcome })
}

fn content(result: &Value) -> (String, Vec<Image>) {
    let mut parts = Vec::new();
    let mut images = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let field = |name: &str| block[name].as_str().or(block["resource"][name].as_str());
        parts.push(match (field("text"), field("type").unwrap_or_default()) {
            (Some(text), _) => text.to_owned(),
            (_, "image") if images.len() < MAX_IMAGES => {
                let bytes = STANDARD.decode(field("data").unwrap_or_default()).unwrap_or_default();
                let read = pictures::read(&bytes)
                    .unwrap_or(Err(Failure::error("an image of an unknown kind")));
                images.extend(read.clone());
                format!("[{}]", read.map_or_else(|why| why.to_string(), |image| image.label()))
            }
            (_, kind) => format!("[{kind}, not shown: {}]", field("uri").unwrap_or("no address")),
        });
    }
    // Where there is text too, it is the same again.
    let structured = result.get("structuredContent").filter(|_| parts.is_empty());
    parts.extend(structured.map(Value::to_string));
    (parts.join("\n"), images)
}

pub struct Mcp {
    /// As the model knows it.
    pub tool: String,
    pub arguments: Map<String, Value>,
}

impl Mcp {
    pub fn written(&self) -> String {
        Value::from(self.arguments.clone()).to_string()
    }
}
