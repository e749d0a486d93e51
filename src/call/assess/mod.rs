//! The first step of a call: finds every exit that it needs before it runs. The tool names its own, `line`
//! reads a shell line, and the cautions that hold for every tool are added here. Nothing changes.

pub mod assessed;
mod disposable;
mod host_losses;
mod install;
mod line;
pub mod losses;
mod machine;
mod needs;
mod outside_run;
mod programs;
mod secrets;

use std::sync::Arc;
use std::time::SystemTime;

use assessed::Assessed;
use install::{Allowance, Installs};
pub use losses::Purpose;

use crate::config::{Gate, NetworkMode, names_tool};
use crate::policy::assessment::Assessment;
use crate::policy::exit::{Exit, Grant};
use crate::policy::gating::Ruling;
use crate::policy::hazards;
use crate::policy::why::Why;
use crate::protocol::{Call, ExitKind};
use crate::tools::{Context, Failure, Request, Tool, Toolbox, gates, tool_rules};
use crate::workspace::Workspace;

/// Its methods block.
pub struct Assessor {
    tools: Arc<Toolbox>,
    pub installs: Arc<Installs>,
    /// A temporary file that was made since is taken for one of the conversation's own.
    opened: SystemTime,
}

impl Assessor {
    pub fn new(tools: Arc<Toolbox>) -> Self {
        Self { tools, installs: Arc::default(), opened: SystemTime::now() }
    }

    /// The same conversation's, for a task that has tools of its own.
    pub fn with_tools(&self, tools: Arc<Toolbox>) -> Self {
        Self { tools, installs: self.installs.clone(), opened: self.opened }
    }

    pub fn assess(
        &self,
        call: Call,
        request: Request,
        context: &Context,
        purpose: Purpose,
    ) -> Result<Assessed, Failure> {
        let workspace = &context.workspace;
        let mut found = request.assess(&self.tools, context)?;
        let mut install = None;
        if let Some(shell) = request.shell_line() {
            let reader = line::Reader {
                tools: &self.tools,
                installs: &self.installs,
                opened: self.opened,
                purpose,
                context,
            };
            let own = std::mem::take(&mut found.exits);
            (found, install) = reader.assess(shell)?;
            found.exits.extend(own);
        }
        add_cautions(&*request, &mut found, workspace)?;
        if let Some(shell) = request.shell_line() {
            let uses = secrets::exits(&self.tools, shell, found.leaves(), context)?;
            // An install reaches hosts unasked, and its scripts could send a value there.
            install.take_if(|_| {
                uses.iter().filter_map(|exit| exit.grant.secret()).any(|used| !used.is_bound())
            });
            found.exits.extend(uses);
        }
        if let Some(policy) = &workspace.policy {
            policy.settle(&mut found.exits);
        }
        if let Some(install) = &install {
            add_mirrors(install, &mut found, workspace);
        }
        let traits = request.traits();
        found.takes_rules = traits.takes_rules;
        found.is_models_change =
            !traits.is_read_only && !traits.is_users_own && !traits.is_approved;
        Ok(Assessed { call, request, found, install, mode: context.mode })
    }

    /// Must come before the conversation's first change, so that an install can tell later ones.
    pub fn before_change(&self) {
        self.installs.baseline_time(&self.tools.sandbox);
    }
}

/// Adds what follows from code that runs on the host, and from an injection hit.
fn add_cautions(
    request: &dyn Tool,
    found: &mut Assessment,
    workspace: &Workspace,
) -> Result<(), Failure> {
    if found.is_unchecked && workspace.settings.commands.ask_unreadable {
        let what = "code on the host that the command policy cannot read";
        found.exits.push(hazards::exit(what.into(), "commands.ask_unreadable is set"));
    }
    let name = request.name();
    let is_named = |tool: &String| {
        names_tool(tool, name) || tool_rules::done_by(name).contains(&tool.as_str())
    };
    let is_listed = workspace.settings.screen.approve_tools.iter().any(is_named);
    let is_asked = found.exits.iter().any(|exit| matches!(exit.grant, Grant::Consent(_)));
    if workspace.tainted && (is_listed || found.acts_unseen) && !is_asked && !found.leaves() {
        found.exits.extend(
            gates::gating(name, workspace)?.exit(Ruling(Gate::Approve, Why::Tainted), None),
        );
    }
    Ok(())
}

/// An install's indexes are granted ahead, since one on the host's loopback needs its port forwarded.
fn add_mirrors(install: &Allowance, found: &mut Assessment, workspace: &Workspace) {
    if workspace.settings.network.mode == NetworkMode::Proxy {
        let open = workspace.open_hosts();
        let closed = install.mirrors.iter().filter(|mirror| !open.contains(mirror));
        found
            .exits
            .extend(closed.map(|mirror| Exit::new(ExitKind::Host, Grant::Host(mirror.clone()))));
    }
    found.mirrors = Some(install.mirrors.clone());
}
