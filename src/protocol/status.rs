//! The state of a conversation that a front end keeps in view.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::question::Pick;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    pub mode: Mode,
    /// Such as `bwrap`, or `no sandbox`.
    pub sandbox: String,
    pub contained: bool,
    /// Such as `no network`.
    pub network: String,
    /// Such as `~/p/app`.
    pub project: String,
    pub branch: Option<String>,
    pub model: String,
    /// Tokens that the last request and its answer took, and the model's window if it is known.
    pub context_used: u64,
    pub context_window: Option<u64>,
    pub effort: Option<String>,
    pub cost: TotalCost,
    pub plan: Vec<PlanStep>,
    /// The Markdown commands, with their descriptions.
    pub commands: Vec<(String, String)>,
    pub is_rehearsal: bool,
    /// Empty for the default profile.
    pub profile: String,
    /// An injection hit has made approvals stricter.
    pub tainted: bool,
    pub running_jobs: usize,
    /// The user's earlier prompts in this project, oldest first. Only the first `Status` has them.
    pub earlier_prompts: Vec<String>,
}

impl Status {
    /// Whether a prompt that starts with this word runs a Markdown command or a server's prompt.
    pub fn has_command(&self, word: &str) -> bool {
        // Claude Code's name for a server's prompt. The core says so if there is none.
        word.starts_with("/mcp__")
            || self.commands.iter().any(|(name, _)| word.strip_prefix('/') == Some(name))
    }
}

/// What `Command::Model` and `Command::Effort` can be given, for a front end with menus of its own.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelChoices {
    /// Those that the server in use lists. Each label is a model's name.
    pub models: Vec<Pick>,
    /// The levels of the model in use, after `USUAL_EFFORT`. Empty if it does not reason.
    pub efforts: Vec<String>,
}

/// The level that leaves the effort to the provider.
pub const USUAL_EFFORT: &str = "default";

/// What every request so far has cost.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum TotalCost {
    #[default]
    Nothing,
    Dollars(f64),
    /// A subscription pays for the model in use.
    OnPlan,
    /// Some model's price is unknown.
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Commands and edits run at once, contained
    #[default]
    Auto,
    /// Contained too, and asks before each edit and each command that is not plainly read-only
    Cautious,
    /// The project is read-only
    Plan,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Auto, Self::Cautious, Self::Plan];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Auto => "commands and edits run at once; only what would leave the sandbox asks",
            Self::Cautious => {
                "asks before each edit, and each command that is not plainly read-only"
            }
            Self::Plan => "the project is read-only; the model explores and proposes",
        }
    }

    /// Every mode as a Markdown list, in which this one is marked.
    pub fn listing(self) -> String {
        let lines = Self::ALL.map(|mode| {
            let current = if mode == self { " (now)" } else { "" };
            format!("- **{}**{current}: {}", mode.name(), mode.description())
        });
        lines.join("\n")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cautious => "cautious",
            Self::Plan => "plan",
        }
    }
}

/// How to call a user whose terminal is out of focus.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    /// A desktop notice in a terminal that is known to show one, and otherwise the bell.
    #[default]
    Auto,
    Bell,
    Desktop,
    Off,
}

/// One step of the model's checklist. It is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    #[serde(alias = "content")]
    pub step: String,
    #[serde(default)]
    pub status: StepStatus,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

impl StepStatus {
    pub fn mark(self) -> &'static str {
        match self {
            Self::Pending => "[ ]",
            Self::InProgress => "[>]",
            Self::Completed => "[x]",
        }
    }
}
