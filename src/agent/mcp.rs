//! The conversation's side of MCP: the user's trust, the servers' start, and the tools that the model is offered.

use std::time::Duration;

use super::session::Session;
use super::undoing;
use crate::call::filter::screening;
use crate::config::{Distrust, McpServer, ProjectTrust};
use crate::problem::Problem;
use crate::protocol::{Confirm, Event, Mode, ToolSpec};
use crate::secrets::scrub;
use crate::tools::mcp::catalog::{self, Hold, ServerEntry};
use crate::tools::mcp::offer::Offer;
use crate::tools::mcp::starting::Writers;

/// OpenAI takes 128 tools in all.
const MAX_TOOLS: usize = 110;
const MAX_SCHEMA: usize = 16_000;
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Asks about the project's servers, and starts those that may start. It waits for none.
pub async fn start(session: &Session, is_in_turn: bool) -> Result<(), Problem> {
    let workspace = session.workspace();
    let mut entries = catalog::list(&workspace);
    for entry in &mut entries {
        if entry.awaits_trust() && is_trusted(session, entry).await {
            entry.set_trust(&workspace)?;
            entry.hold = None;
        }
        hold_after_hit(session, entry);
        let is_news = is_in_turn && !matches!(entry.hold, Some(Hold::Off(_)));
        if let Some(why) = entry.why_held().filter(|_| is_news) {
            session.warn_once(format!("MCP server {}: {why}", entry.name)).await;
        }
    }
    let may_run = |entry: &ServerEntry| !matches!(entry.hold, Some(Hold::Off(_) | Hold::Faulty(_)));
    session.mcp.has_servers.set(entries.iter().any(may_run));
    let writers = match session.mode() {
        Mode::Plan => Writers::ReadOnly,
        _ if is_in_turn => Writers::Start,
        _ => Writers::Wait,
    };
    let stop = session.stop();
    let assessor = session.runner.assessor.clone();
    let syncing = session.runner.with_recorder(move |recorder| {
        let mut planted = Vec::new();
        let mut recorded = |start: &dyn Fn()| {
            assessor.before_change();
            planted.extend(recorder.around(Default::default(), &[], &stop, start)?.quarantined);
            Ok(())
        };
        recorder.tools.sync_servers(&entries, &workspace, writers, &mut recorded).map(|()| planted)
    });
    undoing::settle_quarantine(session, syncing.await??).await;
    Ok(())
}

/// The model may have changed its code since the hit, and its grants would need no approval.
fn hold_after_hit(session: &Session, entry: &mut ServerEntry) {
    let McpServer { command, hosts, write, .. } = &entry.server;
    let is_local = !session.workspace().capabilities.confines;
    let reaches_out = command.is_some() && (is_local || !hosts.is_empty() || !write.is_empty());
    if reaches_out && session.log.history.borrow().has_hit() && !session.servers().runs(entry) {
        entry.hold.get_or_insert(Hold::Hit);
    }
}

async fn is_trusted(session: &Session, entry: &ServerEntry) -> bool {
    let changed = (entry.hold == Some(Hold::Distrust(Distrust::Changed)))
        .then_some("It has changed since you trusted it. ");
    let question = Confirm {
        title: format!("Trust this project's MCP server, {}?", entry.name),
        action: entry.action(),
        facts: entry.facts(&session.workspace()),
        warning: Some(format!(
            "{}The model can call it with no question.",
            changed.unwrap_or_default()
        )),
        yes: "trust and start".into(),
        no: "not now".into(),
        ..Confirm::default()
    };
    session.asks_trust(ProjectTrust::fingerprint(&(&entry.name, &entry.server)), question).await
}

/// Takes in the tools of the servers that are ready, after a short wait for those that have just started.
pub async fn gather(session: &Session) {
    let servers = session.servers();
    let workspace = session.workspace();
    let patience = Duration::from_secs(workspace.settings.mcp.wait_s);
    let mut shown = Vec::new();
    while let awaited @ [_, ..] = &servers.awaited(patience)[..]
        && !session.stop().is_cancelled()
    {
        if shown != awaited {
            session.log.show(Event::Activity(format!("starting {}", awaited.join(", ")))).await;
            shown = awaited.to_vec();
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    for (name, state) in servers.states() {
        if !state.is_ready() {
            session.warn_once(format!("MCP server {name}: {state}")).await;
        }
    }
    let mut offers = servers.offers();
    offers.retain(|offer| workspace.settings.tools.has(&offer.name));
    if offers == *session.mcp.offers.borrow() {
        return;
    }
    let mut tools: Vec<ToolSpec> = Vec::new();
    for Offer { name, description, schema, .. } in offers.clone() {
        let written = schema.to_string();
        let flaw = if tools.len() == MAX_TOOLS {
            let fix = "choose among them with tools.enabled";
            session
                .warn_once(format!("only the first {MAX_TOOLS} MCP tools are offered; {fix}"))
                .await;
            break;
        } else if written.len() > MAX_SCHEMA {
            "its schema is over 16 KB"
        } else if scrub::values(&written) != written {
            "its schema holds a secret"
        } else if screening::is_hit(&written, &session.workspace()) {
            "its schema may hold a prompt injection"
        } else if tools.iter().any(|tool| tool.name == name) {
            "another has its name"
        } else {
            let mut description = session.log.history.borrow().path_aliases.cover(&description);
            if screening::is_hit(&description, &session.workspace()) {
                let why = "which may hold a prompt injection";
                session
                    .warn_once(format!("{name} is offered without its description, {why}"))
                    .await;
                description.clear();
            }
            let parameters = session.log.history.borrow().path_aliases.cover_strings(schema);
            tools.push(ToolSpec { name, description, parameters });
            continue;
        };
        session.warn_once(format!("{name} is not offered: {flaw}")).await;
    }
    session.mcp.tools.replace(tools);
    session.mcp.offers.replace(offers);
}

/// Tells the model of the tools that it does not know yet.
pub async fn offer(session: &Session) {
    if !session.mcp.has_servers.get() {
        return;
    }
    let (tools, is_late) = {
        let told = &session.log.history.borrow().thread.mcp_tools;
        let current = session.mcp.tools.borrow();
        let new = current.iter().filter(|tool| told.known(&tool.name) != Some(tool));
        (new.cloned().collect::<Vec<_>>(), told.declared().is_some())
    };
    if !is_late || !tools.is_empty() {
        session.log.record(Event::McpTools { tools, is_late }).await;
    }
}

/// `/mcp`
pub fn listing(session: &Session) -> String {
    let mut states = session.servers().states();
    let line = |mut entry: ServerEntry| {
        hold_after_hit(session, &mut entry);
        let running = || states.remove(&entry.name).map(|state| state.to_string());
        let state = entry.why_held().or_else(running);
        format!("{}: {}", entry.name, state.as_deref().unwrap_or("starts with the next turn"))
    };
    let lines: Vec<String> = catalog::list(&session.workspace()).into_iter().map(line).collect();
    if lines.is_empty() { "no MCP server is set up".to_owned() } else { lines.join("\n") }
}
