//! All that passes between the core and a front end. Stored events are a stored format:
//! add variants and defaulted fields, and change none.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::config::{HitAction, Mode};
use crate::image::Image;
use crate::model::{Reply, Usage};
use crate::policy::exit::{ExitKind, Judge};
use crate::policy::permit::Permit;
use crate::sandbox::PortAction;
use crate::tools::{CallStatus, JobAction, PlanStep, Rehearsed, Seen};
use crate::undo::{Extent, FileDiff, Span, Tally};

/// The most bytes that a front end takes for one message.
pub const MAX_PROMPT: usize = 4 << 20;
/// Starts the summary of an exit that a rehearsal recorded and nobody decided.
pub const FORESEEN: &str = "would need";

/// A front end's side of a conversation. Dropping `commands` ends the core, which then closes `events`.
pub struct Handle {
    pub commands: mpsc::UnboundedSender<Command>,
    pub events: mpsc::Receiver<Event>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Starts a turn. One that arrives during a turn waits for its end.
    Prompt(String),
    /// Reaches the model before its next step. With no turn running, it starts one.
    Steer(String),
    /// Starts a turn on a throw-away copy, and then asks whether to apply it.
    Rehearse(String),
    /// Stops the stream, the running command's whole tree and any open question, and drops waiting prompts.
    Interrupt,
    Answer {
        question: u64,
        allow: bool,
        note: Option<String>,
    },
    /// Says yes, in one of the question's other ways.
    Choose {
        question: u64,
        key: char,
    },
    /// Takes one of the question's options.
    Pick {
        question: u64,
        option: usize,
    },
    /// Summarises the conversation so far, with what the user wants kept.
    Compact(String),
    /// Writes the conversation to this file, as Markdown. Empty: to one in the working folder.
    Export(String),
    /// These three end in `Event::Switch`, the last two after a question.
    New,
    Resume,
    Fork,
    /// Switches to this one. Empty: asks which.
    Model(String),
    Effort(String),
    /// These four are for between turns, and about this conversation's. The first three ask before they act.
    Undo(Extent),
    Redo,
    Rewind,
    /// Answered by `Event::Review`.
    Diff(Extent),
    /// About the list with this id.
    Review {
        review: u64,
        request: ReviewRequest,
    },
    /// Asks about the reviewer's last refusal, once the running step has ended.
    Override,
    /// Ends the stricter approvals that an injection hit brought.
    Trust,
    /// Lists what is allowed for this conversation, and asks what to drop.
    Permissions,
    /// Tells the model, the reviewer and the sandbox in force, also during a turn.
    Status,
    /// Answered by `Event::Files`, as the search goes on. `None` ends it.
    FindFiles(Option<String>),
    /// Applies from the next call on.
    SetMode(Mode),
    /// Answered by `Event::Job`.
    Job(JobAction),
    /// So are these.
    Ports(PortAction),
    Mcp,
}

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
    /// A rehearsal's result, when nobody is attached.
    #[serde(skip)]
    Rehearsed(Rehearsed),
    /// What the footer shows. Sent at the start and on every change.
    #[serde(skip)]
    Status(Status),
    /// Work that is no turn has begun, or with `None` ended. It can be interrupted.
    #[serde(skip)]
    Busy(Option<String>),
    /// The front end is to close this conversation, and open another.
    #[serde(skip)]
    Switch(Switch),
    /// What the status row shows while a turn runs.
    #[serde(skip)]
    Activity(String),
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
    /// Plain text that answers a `Command::Job`, `Ports` or `Mcp`.
    #[serde(skip)]
    Job(String),
    #[serde(skip)]
    Files(FoundFiles),
}

/// A list of changed files. Requests name a file by its place in it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Review {
    pub id: u64,
    pub title: String,
    /// Such as `.git: main, the index`.
    pub repositories: Vec<String>,
    pub files: Vec<String>,
    /// The notes and counts of the first files, with no hunks.
    pub counted: Vec<FileDiff>,
    pub can_take_back: bool,
    pub can_redo: bool,
    /// If it renews the last list: what has been done to that.
    pub follows: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ReviewRequest {
    Count(Range<usize>),
    Open(usize),
    /// These two ask no question, and are answered by a new list or an error.
    TakeBack {
        file: usize,
        hunk: Option<Span>,
    },
    Redo,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FoundFiles {
    pub query: String,
    /// Relative to the working folder, the best first.
    pub paths: Vec<String>,
    pub is_final: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Switch {
    /// `None` for a new one.
    pub conversation: Option<String>,
    pub draft: Option<String>,
    pub greeting: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewind {
    No,
    /// This turn and those after it leave the conversation.
    ToBefore(u32),
    /// The turns that the last rewind took out come back, unless it has gone on since.
    Reversed,
}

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
}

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
}

impl CallResult {
    /// The output as the user is to see it.
    pub fn shown_output(&self) -> Cow<'_, str> {
        super::screening::unmarked(&self.output).map_or(Cow::Borrowed(&self.output), Cow::Owned)
    }
}

/// The output may hold a prompt injection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub score: f32,
    pub action: HitAction,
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
    /// Of every request so far, with their cost in dollars if each price is known.
    pub spent: Usage,
    pub cost: Option<f64>,
    pub plan: Vec<PlanStep>,
    /// The Markdown commands, with their descriptions.
    pub commands: Vec<(String, String)>,
    pub is_rehearsal: bool,
    /// Empty for the default one.
    pub profile: String,
    /// An injection hit has made approvals stricter.
    pub is_wary: bool,
    pub running_jobs: usize,
    /// The user's earlier prompts in this project, oldest first. Only the first `Status` has them.
    pub earlier_prompts: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Question {
    pub id: u64,
    /// Such as `Allow a write outside the project?`.
    pub title: String,
    /// The whole command, path or folder. Never shortened.
    pub action: String,
    /// Labelled rows that our code found, such as `("opens", "~/notes/report.md, this call only")`.
    pub facts: Vec<(String, String)>,
    /// The model's own reason: a claim, to be shown apart from the facts.
    pub claim: Option<String>,
    pub warning: Option<String>,
    /// What a yes would change.
    pub diffs: Vec<FileDiff>,
    /// The same in full, for the user to look through first.
    pub review: Option<Box<Review>>,
    /// Other ways to say yes: a key, and what it means.
    pub choices: Vec<(char, String)>,
    /// If there are any, the question is only which of them, and `Command::Pick` answers it.
    pub options: Vec<Pick>,
    /// What `y` and `n` mean, such as `allow` and `deny`. With options, `yes` may say what picking one does.
    pub yes: String,
    pub no: String,
    /// Whether a note can go to the model with the answer.
    pub takes_note: bool,
    /// A run outside is asking this on its terminal. The line that the user types is the answer's
    /// note. The call's `Result` closes the question.
    pub prompt: Option<TerminalPrompt>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pick {
    pub label: String,
    pub detail: String,
    /// More text by which a search finds it.
    pub hidden: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TerminalPrompt {
    pub text: String,
    pub echoes: bool,
}
