//! One call of a server's tool.

use std::sync::Arc;

use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value};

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
            request::make(&connection, context, async |service| service.call_tool(call).await)?;
        content::outcome(answered, &connection, toolbox)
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
