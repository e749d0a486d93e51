//! One call of a server's tool.

use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, ClientRequest, CustomRequest, ErrorCode};
use serde_json::{Map, Value, json};

use super::client::Service;
use super::{content, request};
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::ExitKind;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::tool::{Changes, Request, Tool, Traits};
use crate::tools::toolbox::Toolbox;
use crate::tools::{arguments, marks, tool_rules};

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
        let (connection, offer) = toolbox.mcp.find(&self.tool)?;
        let call =
            CallToolRequestParams::new(offer.own_name).with_arguments(self.arguments.clone());
        let answered =
            request::make(&connection, context, async |service| call_tool(service, call).await)?;
        content::outcome(answered, &connection, toolbox)
    }
}

/// In the protocol of November 2025 a tool can insist on being a task, and rmcp drops the field that says so.
async fn call_tool(service: &Service, call: CallToolRequestParams) -> Result<Value, ServiceError> {
    let mut as_task = json!(call);
    let answer = service.call_tool(call).await.map(|result| json!(result));
    let has_tasks =
        service.peer().peer_info().is_some_and(|it| it.capabilities.extra.contains_key("tasks"));
    // The official SDK gives that refusal as the tool's own error.
    let insists = has_tasks
        && match &answer {
            Ok(result) => {
                result["isError"] == true
                    && result["content"][0]["text"]
                        .as_str()
                        .is_some_and(|it| it.starts_with("MCP error -32601"))
            }
            Err(error) => {
                matches!(error, ServiceError::McpError(it) if it.code == ErrorCode::METHOD_NOT_FOUND)
            }
        };
    if !insists {
        return answer;
    }
    let send = async |method: &str, given: Value| {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(given)));
        service.peer().send_request(request).await.map(|result| json!(result))
    };
    as_task["task"] = json!({});
    let started = send("tools/call", as_task).await?;
    send("tasks/result", json!({"taskId": started["task"]["taskId"]})).await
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
