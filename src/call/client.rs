//! What the path needs of whoever makes a call: the state of the conversation, a place for events, and
//! somebody to ask. The defaults are those of a caller with no conversation and no user.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::filter::path_aliases::PathAliases;
use crate::problem::Problem;
use crate::protocol::{Answer, Ask, Call, Event, Level, Mode, Permit, Seen};
use crate::review::Reviewer;
use crate::tools::{Delegated, Outcome};
use crate::workspace::Workspace;

pub trait Client {
    /// As they are now. They can change during a call, as when the user saves a rule.
    fn conditions(&self) -> Conditions;

    fn answers(&self) -> Answers;

    /// Stores an event, and then shows it.
    async fn record(&self, event: Event);

    /// Shows an event that is not stored.
    async fn show(&self, _: Event) {}

    /// Takes a running call's output, on the thread that waits for it.
    fn output_sink(&self, call: &Call) -> Arc<dyn Fn(String) + Send + Sync>;

    /// Fails if an event went unstored. Nothing may run that the store does not know of.
    fn check_stored(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// `None` if no answer came.
    async fn ask(&self, _: Ask) -> Option<Answer> {
        None
    }

    /// Comes before the user is asked about these exits. `Some` refuses them, and is the reason.
    async fn before_question(&self, _: &Call, _exits: &[String]) -> Option<String> {
        None
    }

    fn reviewer(&self) -> Option<Reviewer> {
        None
    }

    /// Reads the settings again, and opens the reads that have been allowed.
    async fn refresh(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// Makes the conditions as strict as the injection hits so far call for.
    async fn heed_hits(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// The user has cleared the injection hits, in a question about an exit.
    async fn trust(&self) {}

    /// Does the work of a tool that needs the conversation itself. `None` if there is none.
    async fn delegate(&self, _: &Call, _: Delegated<'_>) -> Option<Outcome> {
        None
    }

    async fn notice(&self, level: Level, text: impl Into<String>) {
        self.record(Event::Notice { level, text: text.into() }).await;
    }
}

#[derive(Clone)]
pub struct Conditions {
    pub workspace: Arc<Workspace>,
    pub mode: Mode,
    /// Whether the conversation is cautious, which holds also where a task's agent makes `mode` read-only.
    pub is_cautious: bool,
    /// False when the sandbox cannot start, so that each command asks to run without it.
    pub is_contained: bool,
    pub is_rehearsal: bool,
    /// Whether somebody can answer questions.
    pub is_attached: bool,
    pub turn: u32,
    /// The versions of files that the model knows.
    pub seen: Arc<Seen>,
    pub permits: Vec<Permit>,
    pub path_aliases: PathAliases,
    pub stop: CancellationToken,
    /// Follows `stop` when the user will not wait for a command to clean up.
    pub kill: CancellationToken,
}

/// What only the decision on an exit needs of the conversation.
#[derive(Default)]
pub struct Answers {
    /// All that the user typed, and nothing else: the only source of consent.
    pub said: Vec<String>,
    /// Each host that an exit has opened.
    pub known_hosts: Vec<String>,
}
