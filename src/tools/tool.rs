//! What a tool implements. A value of it is one call's arguments, read and checked.

use std::sync::Arc;

use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::shell::request::Shell;
use super::tool_rules;
use super::toolbox::Toolbox;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::protocol::PlanStep;

pub type Request = Arc<dyn Tool>;

/// Its methods that take a `Toolbox` block.
pub trait Tool: Send + Sync {
    /// As the model and the user's tool rules know it.
    fn name(&self) -> &str;

    /// For the transcript and for questions. It is never shortened.
    fn title(&self) -> String;

    fn traits(&self) -> Traits;

    /// Finds what must be allowed first, and changes nothing. A tool with exits of its own still adds
    /// that of the user's tool rules.
    fn assess(&self, _: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::of_exits(tool_rules::of_tool(self.name(), &context.workspace)?))
    }

    /// What undo and the guard must cover while it runs. `None` if it can write nothing.
    fn scope(&self, _: &Toolbox, context: &Context) -> Option<Scope> {
        (!self.traits().is_read_only).then(|| context.scope(Vec::new()))
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure>;

    /// A shell line of the model's, whose exits `call::assess` finds.
    fn shell_line(&self) -> Option<&Shell> {
        None
    }

    /// Work that the conversation does in the place of `run`.
    fn delegated(&self) -> Option<Delegated<'_>> {
        None
    }
}

/// What holds for a call, whatever its paths and hosts. The default is the most cautious.
#[derive(Clone, Copy)]
pub struct Traits {
    pub is_read_only: bool,
    /// It is a file tool that writes.
    pub is_edit: bool,
    /// Its order among the calls of one answer cannot matter.
    pub runs_alongside: bool,
    /// It takes the files from the sandbox's plan alone, and leaves nothing running. So a task's copy can stand in for them.
    pub works_on_copy: bool,
    /// It carries out what earlier calls were allowed, so cautious mode does not ask again.
    pub is_approved: bool,
    /// The user wrote it, and no model.
    pub is_users_own: bool,
    /// Saved rules answer for its exits.
    pub takes_rules: bool,
    /// It gets what is allowed for the conversation without naming that, since a script cannot ask.
    pub takes_permits: bool,
    /// What it starts keeps its grants after the call has ended.
    pub starts_server: bool,
    /// It runs through many turns, and a plain yes lasts for one.
    pub spans_turns: bool,
    /// No model thinks before it, so a snapshot would keep it waiting, and may not be needed.
    pub is_whole_turn: bool,
    /// Its output can hold a stranger's words, and is screened for an injection.
    pub is_screened: bool,
    pub changes: Changes,
    /// The arguments that the reviewer sees. No other can plead with it.
    pub reviewed: &'static [&'static str],
    /// The title of cautious mode's question.
    pub question: &'static str,
}

impl Default for Traits {
    fn default() -> Self {
        Self {
            is_read_only: false,
            is_edit: false,
            runs_alongside: false,
            works_on_copy: false,
            is_approved: false,
            is_users_own: false,
            takes_rules: false,
            takes_permits: false,
            starts_server: false,
            spans_turns: false,
            is_whole_turn: false,
            is_screened: true,
            changes: Changes::Unseen,
            reviewed: &[],
            question: "Run this in the sandbox?",
        }
    }
}

impl Traits {
    pub fn read_only() -> Self {
        Self { is_read_only: true, ..Self::default() }
    }
}

/// How undo hears of a change before it is made. That matters where a snapshot is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Changes {
    /// It does not, so the whole call asks first.
    Unseen,
    /// By the conversation's journal, if there is one.
    Journaled,
    /// The tool sees to that itself.
    Announced,
}

/// The arguments of a `task` call.
#[derive(serde::Deserialize)]
pub struct Brief {
    pub prompt: String,
    /// A custom agent's name. Models that know Claude Code use the other name.
    #[serde(default, alias = "subagent_type")]
    pub agent: Option<String>,
}

pub enum Delegated<'a> {
    Task(&'a Brief),
    Plan(&'a [PlanStep]),
    Question { question: &'a str, choices: &'a [String] },
    Skill { name: &'a str, arguments: &'a str },
}
