//! `backstay mcp`: the MCP servers, and the user's trust in a project's.

use std::time::Duration;

use super::app::App;
use super::print;
use crate::config::{ProjectTrust, Subject};
use crate::problem::Problem;
use crate::sandbox::Sandbox;
use crate::tools::Toolbox;
use crate::tools::mcp::catalog::{self, Hold, PROJECT_FILE, ServerEntry};
use crate::tools::mcp::starting::Writers;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List your servers and the project's, with all that each would get; starts none
    List,
    /// Start each server that may start, with no write grant, and list its tools
    Check,
    /// Let a server of the project's .mcp.json start, for as long as its config stays the same
    Trust {
        /// The server's name in .mcp.json
        name: String,
    },
    /// Take back your trust in a server of the project's
    Untrust {
        /// The server's name in .mcp.json
        name: String,
    },
}

pub fn run(app: &App, action: Action) -> Result<u8, Problem> {
    let (workspace, _) = app.workspace_under_policy()?;
    let entries = catalog::list(&workspace);
    let project = &workspace.project.path;
    let unknown = |what: String| Problem::failed(what).fix("`backstay mcp list` shows the servers");
    match action {
        Action::List | Action::Check if entries.is_empty() => {
            print::err(format!("no MCP server is set up in the config or in {PROJECT_FILE}"));
        }
        Action::List => entries.iter().for_each(|entry| describe(entry, &workspace)),
        Action::Check => return check(&entries, &workspace),
        Action::Trust { name } => {
            let found = entries.into_iter().find(|entry| entry.is_projects && entry.name == name);
            let entry =
                found.ok_or_else(|| unknown(format!("{PROJECT_FILE} has no server {name}")))?;
            if let Some(why) = entry.why_held().filter(|_| !entry.awaits_trust()) {
                return Err(unknown(format!("{name}: {why}")));
            }
            entry.set_trust(&workspace)?;
            describe(&ServerEntry { hold: None, ..entry }, &workspace);
        }
        Action::Untrust { name } => {
            if !ProjectTrust::set(&workspace.dirs, project, Subject::Server(&name), None)? {
                return Err(unknown(format!("no server {name} is trusted in this project")));
            }
            print::out(format!(
                "{name} is no longer trusted; a conversation stops it at its next turn"
            ));
        }
    }
    Ok(0)
}

fn describe(entry: &ServerEntry, workspace: &Workspace) {
    let source = entry.source();
    let state = entry.why_held().unwrap_or_else(|| "trusted".to_owned());
    print::out(format!("{} ({source}): {state}", entry.name));
    if !matches!(entry.hold, Some(Hold::Faulty(_))) {
        let facts =
            entry.facts(workspace).into_iter().map(|(label, it)| format!("\n{label:8}{it}"));
        print::out(print::indented(&(entry.action() + &facts.collect::<String>()), "  "));
    }
}

fn check(entries: &[ServerEntry], workspace: &Workspace) -> Result<u8, Problem> {
    let toolbox = Toolbox::new(Sandbox::passing(workspace.clone())?, drop);
    toolbox.sync_servers(entries, workspace, Writers::ReadOnly, &mut |_| Ok(()))?;
    while !toolbox.mcp.awaited(Duration::MAX).is_empty() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let mut states = toolbox.mcp.states();
    let mut has_failed = false;
    for entry in entries {
        let running = states.remove(&entry.name);
        let is_off = matches!(entry.hold, Some(Hold::Off(_)));
        has_failed |= !is_off && !running.as_ref().is_some_and(|state| state.is_ready());
        let state = entry.why_held().or(running.map(|state| state.to_string()));
        print::out(format!("{}: {}", entry.name, state.as_deref().unwrap_or("it did not start")));
    }
    Ok(has_failed.into())
}
