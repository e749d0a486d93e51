//! The three events of a tool call: its start, the decision on each of its exits, and its result.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::changes::FileDiff;
use super::exit_kind::ExitKind;
use super::image::Image;

/// Starts the id of a hook's call that gets an event. No model's id has its last character.
pub const EVENT_HOOK: &str = "event#";

/// Most runs of an event hook have nothing to say, so a front end waits for the result before it shows one.
pub fn is_event_hook(call_id: &str) -> bool {
    call_id.contains(EVENT_HOOK)
}

/// A tool call, as it begins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub arguments: serde_json::Value,
    /// The whole command for `shell`; otherwise a phrase such as `edit src/lib.rs`.
    pub title: String,
    /// The id of the `task` call within which it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// For a `task` call that runs beside others, and for the calls within it: its number in the turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_number: Option<u32>,
}

impl Call {
    /// The title, with the number that tells a task from those beside it: `task 2: find the bug`.
    pub fn numbered_title(&self) -> String {
        match (self.task_number, self.title.strip_prefix("task")) {
            (Some(number), Some(rest)) if self.task.is_none() => format!("task {number}{rest}"),
            (Some(number), _) => format!("[{number}] {}", self.title),
            (None, _) => self.title.clone(),
        }
    }

    /// A `task` call on one line.
    pub fn task_label(&self) -> String {
        crate::text::clipped(self.numbered_title().lines().next().unwrap_or_default(), 60)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub id: String,
    pub status: CallStatus,
    /// What the model is told. At most about 64 KB.
    pub output: String,
    /// A few words for the end of the call's line, such as `41 lines`, `exit 2` or `job 1`. May be empty.
    pub summary: String,
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    /// A few words for each thing that the sandbox blocked, such as `write ~/.config/app`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<String>,
    pub diffs: Vec<FileDiff>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hit: Option<Hit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The versions of files that the model knows from this call.
    #[serde(default, skip_serializing_if = "Seen::is_empty")]
    pub seen: Seen,
    /// The job that it has left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<u32>,
    /// A line for each new error that a language server has found. `output` has them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<String>,
}

impl CallResult {
    /// Whether an event hook had nothing to say. Its changes do not count, since many write a log at
    /// each call, and the turn's end names them.
    pub fn is_of_quiet_hook(&self) -> bool {
        self.status == CallStatus::Ok && self.output.is_empty() && is_event_hook(&self.id)
    }

    /// The output as the user is to see it.
    pub fn shown_output(&self) -> Cow<'_, str> {
        super::untrusted::unmarked(&self.output).map_or(Cow::Borrowed(&self.output), Cow::Owned)
    }
}

/// The output may hold a prompt injection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub score: f32,
    pub action: HitAction,
}

/// The decision on one exit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExitRecord {
    pub call: String,
    pub kind: ExitKind,
    /// The path, host or command, as a user would write it.
    pub resource: String,
    pub judge: Judge,
    pub allowed: bool,
    /// One whole sentence for the transcript, such as `you allowed a write to ~/notes, this call only`.
    pub summary: String,
    /// What the user wrote with their answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Whether it overrides a refusal, after that call has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overrides: bool,
    /// A rehearsal recorded it, and nobody decided it. `judge` says who would have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreseen: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    #[default]
    Ok,
    Failed,
    Refused,
    TimedOut,
    Interrupted,
}

/// By absolute path: the hash of the version that the model knows, or `None` once it has removed the file.
pub type Seen = BTreeMap<String, Option<String>>;

/// Who decided an exit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judge {
    Rule,
    Reviewer,
    User,
    /// Refused with no question: nobody may allow it, or nobody is attached.
    Nobody,
}

/// What is done to a result with an injection hit, from the laxest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HitAction {
    Mark,
    Redact,
    Withhold,
}

impl Judge {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rule => "rule",
            Self::Reviewer => "reviewer",
            Self::User => "user",
            Self::Nobody => "nobody",
        }
    }
}
