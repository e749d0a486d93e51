//! `shell`: a line for bash, in the sandbox unless a run outside is allowed. A hook of the user's runs in
//! the same way.

pub mod contained;
pub mod exchange;
mod outside;
mod publishing;
pub mod request;
mod script;
pub mod secrets;
pub mod state;
mod terminal;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use exchange::Exchange;
use request::{Needs, Shell};

use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Changes, Request, Tool, Traits};
use super::toolbox::Toolbox;
use super::{arguments, marks};
use crate::config;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::policy::command::{Handles, Line};
use crate::policy::exit::{Exit, Grant};
use crate::protocol::ExitKind;
use crate::sync::lock;

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    let shell: Shell = arguments::read(name, arguments)?;
    if shell.command.trim().is_empty() || shell.command.contains('\0') {
        return Err(arguments::bad(name, "command is empty, or holds a NUL"));
    }
    let handles = Handles::read(&shell.command).map_err(Failure::error)?;
    let Needs { write, sockets, devices, read, .. } = &shell.needs;
    arguments::check_paths(
        name,
        [write, sockets, devices, read].into_iter().flatten().map(String::as_str),
    )?;
    Ok(Arc::new(Shell { line: Line::read(&handles.script), handles, ..shell }))
}

fn of_commands() -> Traits {
    Traits {
        takes_rules: true,
        takes_permits: true,
        changes: Changes::Journaled,
        reviewed: &["command"],
        ..Traits::default()
    }
}

impl Tool for Shell {
    fn name(&self) -> &str {
        "shell"
    }

    fn title(&self) -> String {
        self.command.clone()
    }

    fn traits(&self) -> Traits {
        let is_read_only = self.line.is_plainly_read_only() && !self.is_job();
        let runs_alongside =
            is_read_only && self.needs.is_empty() && !self.line.programs().contains(&"cd");
        let works_on_copy = !self.is_job() && !self.line.may_change_repository();
        Traits { is_read_only, runs_alongside, works_on_copy, ..of_commands() }
    }

    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        marks::check_code("the command", &self.command).map(|()| Assessment::default())
    }

    /// Also for a line that looks read-only: a program can do more than its name says.
    fn scope(&self, toolbox: &Toolbox, context: &Context) -> Option<Scope> {
        let folder = lock(&toolbox.shell).folder(&context.workspace);
        Some(contained::scope(self, &folder, context))
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        match context.is_outside() {
            true => outside::run(toolbox, self, context),
            false => contained::run(toolbox, self, context),
        }
    }

    fn shell_line(&self) -> Option<&Shell> {
        Some(self)
    }
}

/// The user's own command. No model can call it, and its line is not judged.
pub struct Hook(Shell);

impl Hook {
    /// `files` become its `"$@"`.
    pub fn new(hook: &config::Hook, files: &[PathBuf]) -> Self {
        let words = files.iter().filter_map(|file| shlex::try_quote(file.to_str()?).ok());
        let script = format!("set -- {}; {}", words.collect::<Vec<_>>().join(" "), hook.command);
        Self::of_script(hook, script, None)
    }

    /// Scripts that were written for Claude Code find the project by its variable.
    pub fn for_event(hook: &config::Hook, project: &Path, exchange: Arc<Exchange>) -> Self {
        let project = project.to_string_lossy();
        let project = shlex::try_quote(&project).unwrap_or_default();
        let script = format!("export CLAUDE_PROJECT_DIR={project}; {}", hook.command);
        Self::of_script(hook, script, Some(exchange))
    }

    fn of_script(hook: &config::Hook, script: String, exchange: Option<Arc<Exchange>>) -> Self {
        Self(Shell {
            command: hook.command.clone(),
            timeout_s: hook.timeout_s.map(f64::from),
            background: None,
            tty: None,
            needs: Needs { outside: Some(hook.outside), ..Needs::default() },
            line: Line::read(&script),
            handles: Handles { script, ..Handles::default() },
            is_hook: true,
            exchange,
        })
    }
}

impl Tool for Hook {
    fn name(&self) -> &str {
        "hook"
    }

    fn title(&self) -> String {
        format!("hook: {}", self.0.command)
    }

    fn traits(&self) -> Traits {
        Traits { is_users_own: true, works_on_copy: true, ..of_commands() }
    }

    fn assess(&self, _: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        let is_outside_hook = self.0.needs.outside == Some(true);
        let exit = Exit::new(ExitKind::Outside, Grant::Outside).for_user("there is no sandbox");
        let found = Assessment::of_exits((is_outside_hook || !context.contained).then_some(exit));
        // It may run what the model wrote.
        Ok(Assessment {
            is_outside_hook,
            acts_unseen: !context.workspace.capabilities.confines,
            ..found
        })
    }

    fn scope(&self, _: &Toolbox, context: &Context) -> Option<Scope> {
        Some(contained::scope(&self.0, &context.workspace.folder, context))
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        self.0.run(toolbox, context)
    }
}
