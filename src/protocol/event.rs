//! What the core tells a front end. The screen, `--json`, `history` and the model's messages are all folds
//! over the same events.

use serde::{Deserialize, Serialize};

use super::call::{Call, CallResult, ExitRecord};
use super::changes::{FileDiff, Review, Span};
use super::permit::Permit;
use super::question::Question;
use super::reply::{Purpose, Reply, Usage};
use super::status::{ModelChoices, PlanStep, Status};
use super::tally::{Rehearsed, Tally};
use super::tool_spec::ToolSpec;

/// A variant's name is its stored tag, so it cannot be renamed. The variants with `#[serde(skip)]`
/// are only for the moment, and are never stored.
///
/// All text in an event is untrusted: a front end makes it inert before showing it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    TurnStarted {
        turn: u32,
        prompt: String,
    },
    /// Something that the model is told beside the user's words, such as a change of mode. Not shown.
    Context {
        text: String,
    },
    /// The profile that this turn runs in, if the last one ran in another. Not shown.
    Profile {
        name: String,
    },
    /// What the user said during a turn.
    Steered {
        text: String,
    },
    /// What a file tells the agent. It is never the user's own word, and so no consent for an exit.
    Instructions {
        source: String,
        text: String,
    },
    /// The whole checklist.
    Plan {
        steps: Vec<PlanStep>,
    },
    /// `text` takes the place of all but the last `kept` messages.
    Compacted {
        text: String,
        kept: usize,
        /// The model has copied an injection into what stays.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        keeps_hits: bool,
    },
    /// The tokens of a request that has no `Reply` here: a review, a summary or a task's step.
    Spent {
        model: String,
        usage: Usage,
        #[serde(default)]
        purpose: Purpose,
    },
    /// One whole answer. It replaces the deltas before it; after an interrupt it holds the text so far.
    Reply {
        reply: Reply,
    },
    /// A call begins. Its `Result` always follows, unless the process is killed.
    Call(Call),
    Exit(ExitRecord),
    Result(CallResult),
    Notice {
        level: Level,
        text: String,
    },
    Error {
        message: String,
        fix: Option<String>,
    },
    /// `changed` holds paths, relative to the project when they lie in it, and with `~` for the home.
    TurnFinished {
        outcome: Outcome,
        changed: Vec<String>,
        #[serde(default)]
        tally: Tally,
    },

    /// An undo or a redo, here or by `backstay undo`. `rewind` says what it does to the conversation.
    Undone {
        operation: i64,
        rewind: Rewind,
        summary: String,
    },

    /// The user has allowed this for the rest of the conversation. Not shown.
    Permitted {
        permit: Permit,
    },
    PermitDropped {
        permit: Permit,
    },
    /// The user has cleared the injection hits so far.
    Trusted,
    /// The MCP tools that every request declares from now on, or if `is_late` those that a message
    /// announces. Not shown.
    McpTools {
        tools: Vec<ToolSpec>,
        is_late: bool,
    },
    /// This turn's prompt was blocked, or its command could not run, so no model gets it. Not shown.
    Withdrawn {
        turn: u32,
    },
    /// A skill or command that brings hooks has run, so they apply from now on. Not shown.
    Invoked {
        source: String,
    },
    /// What the model is told of the project at the start. Not shown.
    Bearings {
        text: String,
    },
    /// Something that the model is told once, in Backstay's own words. Not shown.
    Remark {
        text: String,
    },
    /// A job that the model knew of runs no more. `text` tells it so, unless a result has. Not shown.
    JobEnded {
        job: u32,
        text: Option<String>,
    },
    /// What the user typed in answer to `ask_user`. A choice that they only picked is not their word. Not shown.
    Answered {
        text: String,
    },

    #[serde(skip)]
    Review(Box<Review>),
    /// The notes and counts of the listed files from `first` on.
    #[serde(skip)]
    ReviewCounted {
        review: u64,
        first: usize,
        counted: Vec<FileDiff>,
    },
    /// A listed file's diff, with a span for each hunk that can be taken back.
    #[serde(skip)]
    ReviewOpened {
        review: u64,
        file: usize,
        diff: FileDiff,
        spans: Vec<Span>,
    },
    /// Text for the user to edit and send.
    #[serde(skip)]
    Draft(String),
    /// A mention to put into the draft, at its caret.
    #[serde(skip)]
    Mention(String),
    /// A rehearsal's result, when nobody is attached.
    #[serde(skip)]
    Rehearsed(Rehearsed),
    /// What the footer shows. Sent at the start and on every change.
    #[serde(skip)]
    Status(Status),
    #[serde(skip)]
    Models(ModelChoices),
    /// All that was asked for before a `Command::Settle` has ended.
    #[serde(skip)]
    Settled,
    /// Work that is no turn has begun, or with `None` ended. It can be interrupted.
    #[serde(skip)]
    Busy(Option<String>),
    /// The front end is to close this conversation, and open another.
    #[serde(skip)]
    Switch(Switch),
    /// What the status row shows while a turn runs.
    #[serde(skip)]
    Activity(String),
    /// The same for one `task` call, by its id. Its `Result` ends it.
    #[serde(skip)]
    TaskActivity {
        task: String,
        text: String,
    },
    #[serde(skip)]
    TextDelta(String),
    #[serde(skip)]
    ReasoningDelta(String),
    /// The stream broke: drop the deltas since the last `Reply`.
    #[serde(skip)]
    Discard,
    /// Live output of a running call. It is rate-limited, so it can have gaps, and may end in mid-line.
    #[serde(skip)]
    Output {
        call: String,
        text: String,
    },
    /// At most one is open at a time. `TurnFinished` closes it, if no answer has.
    #[serde(skip)]
    Question(Question),
    /// The call that asked this question has ended, and needs no answer now.
    #[serde(skip)]
    QuestionDropped(u64),
    /// Plain text that answers a `Command::Job`, `Ports`, `Mcp`, `Cost` or `Context`.
    #[serde(skip)]
    Job(String),
    #[serde(skip)]
    Files(FoundFiles),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FoundFiles {
    pub query: String,
    /// Relative to the working folder, the best first.
    pub paths: Vec<String>,
    pub is_final: bool,
}

/// The conversation to open next.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Switch {
    /// Its id, or `None` for a new conversation.
    pub conversation: Option<String>,
    pub draft: Option<String>,
    pub greeting: Option<String>,
    /// The worktree in which it is to start. Empty: one with a name of its own.
    pub worktree: Option<String>,
}

/// What an undo or a redo does to the conversation that the model sees.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewind {
    No,
    /// This turn and those after it leave the conversation.
    ToBefore(u32),
    /// The turns that the last rewind took out come back, unless it has gone on since.
    Reversed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A dim line.
    Info,
    Warning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Interrupted,
    Failed,
}
