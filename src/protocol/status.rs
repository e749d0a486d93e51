//! The state of a conversation that a front end keeps in view.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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
