//! What a front end gives a conversation to start with.

use std::sync::Arc;

use super::budget::Budget;
use super::models::Models;
use super::output_schema::OutputSchema;
use super::piped::Piped;
use crate::config::Settings;
use crate::problem::Problem;
use crate::workspace::Workspace;

pub struct Setup {
    pub workspace: Workspace,
    pub models: Models,
    pub budget: Budget,
    pub script: Script,
    /// A stored conversation to go on with.
    pub resume: Option<String>,
    /// Whether somebody can answer questions, and wants to see what came before.
    pub attached: bool,
    /// Nothing of the conversation is kept.
    pub is_dry: bool,
    /// A line for the user, before anything else.
    pub greeting: Option<String>,
    /// Reads the settings again, before each turn.
    pub reload: Box<dyn Fn() -> Result<Settings, Problem> + Send>,
}

/// What a script gives `exec` beside the prompt.
#[derive(Default)]
pub struct Script {
    pub piped: Option<Piped>,
    /// What the turn's last answer must fit.
    pub output_schema: Option<Arc<OutputSchema>>,
}
