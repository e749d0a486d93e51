//! The conversation's side of MCP: the user's trust, and the servers' start. `offering` tells the model of
//! their tools, and `prompts` runs their prompts as slash commands.

pub mod offering;
pub mod prompts;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::session::Session;
use super::undoing;
use crate::call::Pending;
use crate::config::{Distrust, McpServer, ProjectTrust};
use crate::problem::Problem;
use crate::protocol::{Confirm, Event, Mode, ToolCall};
use crate::tools::mcp::catalog::{self, Hold, ServerEntry};
use crate::tools::mcp::download::{self, Download};
use crate::tools::mcp::starting::{Moment, Writers};

/// How often servers that have ended are started again within one turn.
const MAX_RESTARTS: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Asks about the project's servers, and starts those that may start. It waits for none.
pub async fn start(session: &Session, is_in_turn: bool) -> Result<(), Problem> {
    session.mcp.restarts.set(0);
    sync(session, is_in_turn, Moment::Turn).await
}

async fn sync(session: &Session, is_in_turn: bool, moment: Moment) -> Result<(), Problem> {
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
            planted.extend(recorder.around(Default::default(), &stop, start)?.quarantined);
            Ok(())
        };
        recorder
            .tools
            .sync_servers(&entries, &workspace, writers, moment, &mut recorded)
            .map(|()| planted)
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
        action: catalog::action(&entry.server),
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

/// Starts again those that have ended, and waits a little for those that are starting.
pub async fn settle(session: &Session) -> Result<(), Problem> {
    let servers = session.servers();
    if servers.has_lost_one()
        && session.mcp.restarts.get() < MAX_RESTARTS
        && !session.is_rehearsing()
    {
        session.mcp.restarts.update(|count| count + 1);
        sync(session, true, Moment::Step).await?;
    }
    let patience = Duration::from_secs(session.workspace().settings.mcp.wait_s);
    let mut shown = Vec::new();
    while !session.stop().is_cancelled() {
        let mut all = servers.all().into_values();
        if let Some(waiting) =
            all.find(|it| it.is_alive() && it.wants_exit() && !session.is_rehearsing())
        {
            if !download(session, waiting.name(), waiting.config()).await {
                break;
            }
            continue;
        }
        let awaited = servers.awaited(patience);
        if awaited.is_empty() {
            break;
        } else if shown != awaited {
            session.log.show(Event::Activity(format!("starting {}", awaited.join(", ")))).await;
            shown = awaited;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    for (name, state) in servers.states() {
        if !state.is_ready() {
            session.warn_once(format!("MCP server {name}: {state}")).await;
        }
    }
    offering::take_in(session).await;
    Ok(())
}

/// Has the hosts decided that a server's download wants. False if that call never began.
async fn download(session: &Session, name: &str, server: &McpServer) -> bool {
    let command = catalog::action(server);
    let arguments = json!({"server": name, "command": command});
    let request = Arc::new(Download { server: name.to_owned(), command });
    let pending = Pending::new(&ToolCall::fresh_id(), download::NAME, arguments, Ok(request));
    let ended = Box::pin(session.call(&pending, None)).await;
    ended.map(|ended| session.extensions.own_reach.borrow_mut().extend(ended.reach)).is_some()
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
