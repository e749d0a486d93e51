//! `backstay mcp`: the MCP servers, their log-ins, and the user's trust in a project's.

mod adding;

use std::time::Duration;

use super::app::App;
use super::runtime::block_on;
use super::{browser_login, print};
use crate::config::mcp::logins;
use crate::config::{ProjectTrust, Subject};
use crate::problem::Problem;
use crate::sandbox::Sandbox;
use crate::tools::Toolbox;
use crate::tools::mcp::catalog::{self, Hold, PROJECT_FILE, ServerEntry};
use crate::tools::mcp::login;
use crate::tools::mcp::starting::{Moment, Writers};
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List your servers and the project's, with all that each would get; starts none
    List,
    /// Start each server that may start, with no write grant, and list its tools
    Check,
    /// Add a server to your config
    Add(adding::Args),
    /// Take a server out of your config
    Remove {
        /// The server's name
        name: String,
    },
    /// Log in to a server at an address, with OAuth in your browser
    Login {
        /// The server's name
        name: String,
    },
    /// Forget a server's log-in
    Logout {
        /// The server's name
        name: String,
    },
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
    let workspace = || app.workspace_under_policy().map(|(workspace, _)| workspace);
    match action {
        Action::Add(args) => adding::add(&app.dirs, args)?,
        Action::Remove { name } => adding::remove(&app.dirs, &name)?,
        Action::List => {
            let workspace = workspace()?;
            entries(&workspace).iter().for_each(|entry| describe(entry, &workspace));
        }
        Action::Check => return check(&workspace()?),
        Action::Login { name } => block_on(log_in(&workspace()?, &name))?,
        Action::Logout { name } => log_out(&workspace()?, &name)?,
        Action::Trust { name } => trust(&workspace()?, &name)?,
        Action::Untrust { name } => untrust(&workspace()?, &name)?,
    }
    Ok(0)
}

fn entries(workspace: &Workspace) -> Vec<ServerEntry> {
    let entries = catalog::list(workspace);
    if entries.is_empty() {
        print::err(format!("no MCP server is set up in the config or in {PROJECT_FILE}"));
    }
    entries
}

fn unknown(what: String) -> Problem {
    Problem::failed(what).fix("`backstay mcp list` shows the servers")
}

fn named(workspace: &Workspace, name: &str) -> Result<ServerEntry, Problem> {
    let found = catalog::list(workspace).into_iter().find(|entry| entry.name == name);
    found.ok_or_else(|| unknown(format!("there is no server {name}")))
}

async fn log_in(workspace: &Workspace, name: &str) -> Result<(), Problem> {
    let entry = named(workspace, name)?;
    if let Some(why) = entry.why_held() {
        return Err(unknown(format!("{name}: {why}")));
    }
    let attempt = login::Attempt::start(&entry.server, workspace).await?;
    let answer =
        browser_login::visit(&attempt.page, &attempt.callback, "backstay mcp login").await?;
    let stored = attempt.finish(&answer, &workspace.dirs).await?;
    print::out(format!("Logged in to {name}. {stored}"));
    Ok(())
}

fn log_out(workspace: &Workspace, name: &str) -> Result<(), Problem> {
    let url = login::address(&named(workspace, name)?.server, workspace)?;
    if !logins::forget(&workspace.dirs, url.as_str())? {
        return Err(unknown(format!("{name} has no log-in")));
    }
    print::out(format!("forgot the log-in of {name}; its provider's settings can revoke it too"));
    Ok(())
}

fn trust(workspace: &Workspace, name: &str) -> Result<(), Problem> {
    let found =
        catalog::list(workspace).into_iter().find(|entry| entry.is_projects && entry.name == name);
    let entry = found.ok_or_else(|| unknown(format!("{PROJECT_FILE} has no server {name}")))?;
    if let Some(why) = entry.why_held().filter(|_| !entry.awaits_trust()) {
        return Err(unknown(format!("{name}: {why}")));
    }
    entry.set_trust(workspace)?;
    describe(&ServerEntry { hold: None, ..entry }, workspace);
    Ok(())
}

fn untrust(workspace: &Workspace, name: &str) -> Result<(), Problem> {
    if !ProjectTrust::set(&workspace.dirs, workspace.origin(), Subject::Server(name), None)? {
        return Err(unknown(format!("no server {name} is trusted in this project")));
    }
    print::out(format!("{name} is no longer trusted; a conversation stops it at its next turn"));
    Ok(())
}

fn describe(entry: &ServerEntry, workspace: &Workspace) {
    let source = entry.source();
    let state = entry.why_held().unwrap_or_else(|| "trusted".to_owned());
    print::out(format!("{} ({source}): {state}", entry.name));
    if !matches!(entry.hold, Some(Hold::Faulty(_))) {
        let facts =
            entry.facts(workspace).into_iter().map(|(label, it)| format!("\n{label:8}{it}"));
        print::out(print::indented(
            &(catalog::action(&entry.server) + &facts.collect::<String>()),
            "  ",
        ));
    }
}

fn check(workspace: &Workspace) -> Result<u8, Problem> {
    let entries = &entries(workspace);
    if entries.is_empty() {
        return Ok(0);
    }
    let toolbox = Toolbox::new(Sandbox::passing(workspace.clone())?, drop);
    toolbox.sync_servers(entries, workspace, Writers::ReadOnly, Moment::Check, &mut |_| Ok(()))?;
    while !toolbox.mcp.states().values().all(|state| !state.is_starting()) {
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
