//! The calls that read a server's resource or prompt. What they bring is screened as a tool's output is.

use std::sync::Arc;

use rmcp::model::{GetPromptRequestParams, Prompt, ReadResourceRequestParams};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::listing::Listing;
use super::{content, request};
use crate::config::mcp::server::slug;
use crate::policy::assessment::Assessment;
use crate::protocol::{CallStatus, ToolSpec};
use crate::tools::context::Context;
use crate::tools::knowledge::words_of;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::tool::{Request, Tool, Traits};
use crate::tools::toolbox::Toolbox;
use crate::tools::{arguments, marks, tool_rules};

pub const READER: &str = "read_mcp_resource";
pub const PROMPTER: &str = "get_mcp_prompt";

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: READER.to_owned(),
        description: "Read an MCP server's resource. With no uri, list them.".to_owned(),
        parameters: json!({
            "type": "object",
            "properties": {"server": {"type": "string"}, "uri": {"type": "string"}},
            "required": ["server"],
        }),
    }
}

#[derive(Deserialize)]
struct ReadResource {
    server: String,
    uri: Option<String>,
}

pub fn parse(name: &str, written: &Value) -> Result<Request, Failure> {
    Ok(Arc::new(arguments::read::<ReadResource>(name, written)?))
}

/// The user's rules for a server hold for these calls as for one of its tools, of this name.
pub fn name_in_rules(server: &str, kind: &str) -> String {
    format!("mcp__{}__{kind}", slug(server))
}

fn assess(
    name: &str,
    arguments: &Map<String, Value>,
    toolbox: &Toolbox,
    context: &Context,
) -> Result<Assessment, Failure> {
    if context.is_rehearsal {
        return Err(Failure::Refused("refused: a server is no part of a rehearsal".into()));
    }
    marks::check_sent("the arguments", &json!(arguments).to_string())?;
    let gated = tool_rules::of_mcp(name, arguments, &context.workspace, toolbox)?;
    Ok(Assessment { acts_unseen: true, ..Assessment::of_exits(gated) })
}

impl Tool for ReadResource {
    fn name(&self) -> &str {
        READER
    }

    fn title(&self) -> String {
        match &self.uri {
            Some(uri) => format!("read {}:{uri}", self.server),
            None => format!("list the resources of {}", self.server),
        }
    }

    fn traits(&self) -> Traits {
        Traits::read_only()
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        let name = name_in_rules(toolbox.mcp.named(&self.server)?.name(), "resources");
        if !context.workspace.settings.tools.has(&name) {
            return Err(Failure::Refused(format!("refused: tools.enabled leaves out {name}")));
        }
        assess(&name, &Map::from_iter([("uri".to_owned(), json!(self.uri))]), toolbox, context)
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let connection = toolbox.mcp.named(&self.server)?;
        let Some(uri) = &self.uri else {
            let listing =
                connection.listing().ok_or_else(|| format!("it is {}", connection.state()))?;
            return content::bounded(Outcome::ok(list_resources(&listing), ""), toolbox);
        };
        let wanted = ReadResourceRequestParams::new(uri.clone());
        let answered = request::make(&connection, context, async |service| {
            service.read_resource(wanted).await
        })?;
        content::outcome(answered, &connection, toolbox)
    }
}

fn list_resources(listing: &Listing) -> String {
    let fixed = listing.resources.iter().map(|it| (&it.uri, &it.name, &it.description));
    let templates =
        listing.templates.iter().map(|it| (&it.uri_template, &it.name, &it.description));
    let line = |(uri, name, about): (&String, &String, &Option<String>)| {
        format!("{uri}  {}", about.as_ref().unwrap_or(name))
    };
    let lines: Vec<String> = fixed.chain(templates).map(line).collect();
    if lines.is_empty() { "it lists no resources".to_owned() } else { lines.join("\n") }
}

/// Only the user can run one.
pub struct GetPrompt {
    server: String,
    name: String,
    pub arguments: Map<String, Value>,
}

/// Its arguments as a menu shows them, such as `city [state]`.
pub fn usage(prompt: &Prompt) -> String {
    let word = |it: &rmcp::model::PromptArgument| {
        if it.required == Some(true) { it.name.clone() } else { format!("[{}]", it.name) }
    };
    prompt.arguments.iter().flatten().map(word).collect::<Vec<_>>().join(" ")
}

impl GetPrompt {
    /// Words such as `name=value` go by name. The others go in order, and the last takes the rest.
    pub fn new(server: &str, prompt: &Prompt, typed: &str) -> Result<Self, String> {
        let declared = prompt.arguments.as_deref().unwrap_or_default();
        let mut arguments = Map::new();
        let mut words = words_of(typed);
        words.retain(|word| {
            let named =
                word.split_once('=').filter(|(name, _)| declared.iter().any(|it| it.name == *name));
            named.map(|(name, value)| arguments.insert(name.to_owned(), value.into())).is_none()
        });
        let open: Vec<_> = declared.iter().filter(|it| !arguments.contains_key(&it.name)).collect();
        if words.len() > open.len() && !open.is_empty() {
            let rest = words.split_off(open.len() - 1).join(" ");
            words.push(rest);
        }
        arguments.extend(open.iter().zip(words).map(|(it, word)| (it.name.clone(), word.into())));
        match declared
            .iter()
            .find(|it| it.required == Some(true) && !arguments.contains_key(&it.name))
        {
            Some(missing) => Err(format!("it needs a value for {}", missing.name)),
            None => Ok(Self { server: server.to_owned(), name: prompt.name.clone(), arguments }),
        }
    }
}

impl Tool for GetPrompt {
    fn name(&self) -> &str {
        PROMPTER
    }

    fn title(&self) -> String {
        format!("prompt {}:{} {}", self.server, self.name, json!(self.arguments))
    }

    fn traits(&self) -> Traits {
        Traits { is_users_own: true, ..Traits::read_only() }
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        assess(&name_in_rules(&self.server, "prompts"), &self.arguments, toolbox, context)
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let connection = toolbox.mcp.named(&self.server)?;
        let wanted =
            GetPromptRequestParams::new(self.name.clone()).with_arguments(self.arguments.clone());
        let answered =
            request::make(&connection, context, async |service| service.get_prompt(wanted).await)?;
        let mut outcome = content::outcome(answered, &connection, toolbox)?;
        let remark = "the user ran this prompt as a command, so it is to be followed";
        outcome.remarks.extend((outcome.status == CallStatus::Ok).then(|| remark.to_owned()));
        Ok(outcome)
    }
}
