//! What the model is told of the servers: their instructions, and their tools, whole or by name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::agent::context::mcp_tools::CALLER;
use crate::agent::session::Session;
use crate::call::filter::screening;
use crate::model::is_declarable;
use crate::protocol::{Event, ToolSpec};
use crate::secrets::scrub;
use crate::text::clipped;
use crate::tools::mcp::loading::LOADER;
use crate::tools::mcp::offer::Offer;

/// Past either limit, a request only names the tools, and the model loads those that it needs.
const MAX_WHOLE: usize = 40;
const MAX_WHOLE_BYTES: usize = 32 << 10;
/// One tool with a larger schema is only named.
const MAX_SCHEMA: usize = 16_000;
/// With our three tools for MCP and the words around the names, that is 4 KB.
const MAX_NAMES: usize = 2900;
const MAX_INSTRUCTIONS: usize = 2 << 10;
const NAMES: &str = "the list of MCP tools";

/// Takes in the tools of the servers that are ready.
pub(super) async fn take_in(session: &Session) {
    let workspace = session.workspace();
    let listings = session.servers().listings();
    let is_same = {
        let known = session.mcp.listings.borrow();
        known.len() == listings.len()
            && known.values().zip(listings.values()).all(|(a, b)| Arc::ptr_eq(a, b))
    };
    if is_same {
        return;
    }
    let mut tools: Vec<ToolSpec> = Vec::new();
    let mut names = BTreeSet::new();
    let offers = listings.values().flat_map(|listing| &listing.tools);
    for offer in offers.filter(|offer| workspace.settings.tools.has(&offer.name)) {
        let spec = if names.insert(&offer.name) {
            checked(session, offer).await
        } else {
            Err("another has its name")
        };
        match spec {
            Ok(spec) => tools.push(spec),
            Err(flaw) => session.warn_once(format!("{} is not offered: {flaw}", offer.name)).await,
        }
    }
    let size = |tool: &ToolSpec| tool.description.len() + tool.parameters.to_string().len();
    let are_few = tools.len() <= MAX_WHOLE
        && tools.iter().map(size).filter(|it| *it <= MAX_SCHEMA).sum::<usize>() <= MAX_WHOLE_BYTES;
    let whole = tools
        .iter()
        .filter(|tool| are_few && size(tool) <= MAX_SCHEMA && is_declarable(&tool.parameters));
    session.mcp.sent_whole.replace(whole.cloned().collect());
    session.mcp.tools.replace(tools);
    session.mcp.listings.replace(listings);
}

async fn checked(
    session: &Session,
    Offer { name, description, schema, .. }: &Offer,
) -> Result<ToolSpec, &'static str> {
    let workspace = session.workspace();
    let written = schema.to_string();
    if scrub::values(&written) != written {
        return Err("its schema holds a secret");
    } else if screening::is_hit(&written, &workspace) {
        return Err("its schema may hold a prompt injection");
    }
    let aliases = session.log.history.borrow().path_aliases.clone();
    let mut description = aliases.cover(description);
    if screening::is_hit(&description, &workspace) {
        let why = "which may hold a prompt injection";
        session.warn_once(format!("{name} is offered without its description, {why}")).await;
        description.clear();
    }
    Ok(ToolSpec {
        name: name.clone(),
        description,
        parameters: aliases.cover_strings(schema.clone()),
    })
}

/// Tells the model what it does not know yet.
pub async fn offer(session: &Session) {
    if !session.mcp.has_servers.get() {
        return;
    }
    let log = &session.log;
    let (tools, is_late) = {
        let told = &log.history.borrow().thread.mcp_tools;
        let current = session.mcp.sent_whole.borrow();
        let new = current.iter().filter(|tool| told.known(&tool.name) != Some(tool));
        (new.cloned().collect::<Vec<_>>(), told.declared().is_some())
    };
    if !is_late || !tools.is_empty() {
        log.record(Event::McpTools { tools, is_late }).await;
    }
    for (source, text) in instructions(session).await {
        let is_known = log.history.borrow().instructions().get(&*source) == Some(&&*text);
        if !is_known {
            log.record(Event::Instructions { source, text }).await;
        }
    }
}

/// Each server's own words on its use, and the names of the tools that are not sent whole.
pub async fn instructions(session: &Session) -> Vec<(String, String)> {
    let listings = session.mcp.listings.borrow().clone();
    let mut all = Vec::new();
    for (name, listing) in listings {
        let Some(text) = listing.instructions.as_deref().filter(|it| !it.trim().is_empty()) else {
            continue;
        };
        // A server's words must not close the tag around them, and pass for ours or the user's.
        let text = clipped(&scrub::output(text), MAX_INSTRUCTIONS)
            .replace("</", "< /")
            .replace("<backstay", "< backstay");
        if screening::is_hit(&text, &session.workspace()) {
            session.warn_once(format!("MCP server {name}: its instructions are left out, since they may hold a prompt injection")).await;
        } else {
            all.push((format!("the MCP server {name}, on its own tools only"), text));
        }
    }
    let whole = session.mcp.sent_whole.borrow();
    let tools = session.mcp.tools.borrow();
    let named: Vec<&str> =
        tools.iter().filter(|tool| !whole.contains(tool)).map(|it| &*it.name).collect();
    all.extend((!named.is_empty()).then(|| (NAMES.to_owned(), list(&named))));
    all
}

/// The servers take turns, so that one with many tools does not crowd out another's.
fn list(names: &[&str]) -> String {
    let mut by_server: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for name in names {
        let (server, tool) = name["mcp__".len()..].split_once("__").unwrap_or_default();
        by_server.entry(server).or_default().push(tool);
    }
    let line = |(server, tools): (&&str, &Vec<&str>), most: usize| {
        let more = tools.len().saturating_sub(most);
        let more = if more > 0 { format!(" (and {more} more)") } else { String::new() };
        format!("{server}: {}{more}\n", tools[..most.min(tools.len())].join(" "))
    };
    let lines = |most| by_server.iter().map(|server| line(server, most)).collect::<String>();
    let counts: Vec<usize> = (1..=names.len()).collect();
    let most = counts.partition_point(|most| lines(*most).len() <= MAX_NAMES);
    format!(
        "Get a schema with {LOADER}, then use {CALLER} with mcp__SERVER__TOOL.\n{}",
        lines(most)
    )
}
