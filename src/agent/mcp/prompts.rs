//! A server's prompts as slash commands, `/SERVER:PROMPT` or `/mcp__SERVER__PROMPT`, and its resources as
//! `@SERVER:URI`. Each becomes a call, so a server's words never pass for the user's.

use std::sync::Arc;

use serde_json::json;

use crate::agent::invoking;
use crate::agent::session::Session;
use crate::call::Pending;
use crate::config::mcp::server::slug;
use crate::problem::Problem;
use crate::protocol::{CallStatus, Event, Reply, ToolCall};
use crate::text::clipped;
use crate::tools::knowledge::mention_forms;
use crate::tools::mcp::catalog;
use crate::tools::mcp::reading::{self, GetPrompt, PROMPTER, READER};

/// What cannot be typed in a command's name becomes `-`.
fn typed(prompt: &str) -> String {
    prompt.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "-")
}

/// Each name, with its line for the menu.
pub fn commands(session: &Session) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (server, listing) in session.servers().listings() {
        all.extend(listing.prompts.iter().map(|prompt| {
            let parts = [
                reading::usage(prompt),
                clipped(prompt.description.as_deref().unwrap_or_default(), 200),
            ];
            let help: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            (format!("{}:{}", slug(&server), typed(&prompt.name)), help.join(" · "))
        }));
    }
    all
}

/// Runs the prompt that these words of the user's name, if they start with a server's name.
pub async fn run(session: &Session, words: &str) -> Result<(), Problem> {
    let Some((name, arguments)) = invoking::split(words) else { return Ok(()) };
    let entries = catalog::list(&session.workspace());
    let Some((entry, wanted)) = entries.iter().find_map(|it| Some((it, it.prompt_in(name)?)))
    else {
        return Ok(());
    };
    super::settle(session).await?;
    let server = &entry.name;
    let Some(listing) = session.servers().listings().remove(server) else {
        let problem = Problem::failed(format!(
            "/{name} cannot run, since the MCP server {server} is not ready"
        ));
        return Err(problem.fix("`backstay mcp check` says why"));
    };
    let Some(prompt) = listing.prompts.iter().find(|it| typed(&it.name) == wanted) else {
        let names: Vec<String> = listing.prompts.iter().map(|it| typed(&it.name)).collect();
        let has = if names.is_empty() {
            "it has none".to_owned()
        } else {
            format!("it has {}", names.join(", "))
        };
        return Err(
            Problem::failed(format!("the MCP server {server} has no prompt {wanted}")).fix(has)
        );
    };
    let request = GetPrompt::new(server, prompt, arguments).map_err(|why| {
        Problem::failed(format!("/{name} cannot run: {why}"))
            .fix(format!("write /{name} {}", reading::usage(prompt)))
    })?;
    let arguments = json!({"server": server, "name": prompt.name, "arguments": request.arguments});
    let call = ToolCall::for_attachment(PROMPTER, &arguments);
    let pending = Pending::new(&call.id, PROMPTER, arguments, Ok(Arc::new(request)));
    session.log.record(Event::Reply { reply: Reply::of_calls(&[call]) }).await;
    match session.call(&pending, None).await.map(|ended| ended.result) {
        Some(result) if result.status != CallStatus::Ok => {
            Err(Problem::failed(format!("/{name} got no text from its server")))
        }
        _ => Ok(()),
    }
}

/// Each as `SERVER:URI`.
pub fn resources(session: &Session) -> Vec<String> {
    let mut all = Vec::new();
    for (server, listing) in session.servers().listings() {
        all.extend(listing.resources.iter().map(|it| format!("{}:{}", slug(&server), it.uri)));
    }
    all
}

/// The call that reads what `@mention` names, if that starts with the name of a server.
pub fn call_for(session: &Session, mention: &str) -> Option<ToolCall> {
    let (server, written) = mention.split_once(':')?;
    let listing = session.servers().named(server).ok()?.listing().unwrap_or_default();
    let listed =
        mention_forms(written).find(|uri| listing.resources.iter().any(|it| it.uri == *uri));
    let uri = listed.or(mention_forms(written).next_back())?;
    Some(ToolCall::for_attachment(READER, &json!({"server": server, "uri": uri})))
}
