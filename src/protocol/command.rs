//! What a front end asks of the core.

use std::path::PathBuf;

use super::changes::{Extent, ReviewRequest};
use super::status::Mode;

/// The most bytes that a front end takes for one message.
pub const MAX_PROMPT: usize = 4 << 20;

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
    /// Lets the running command go on as a job.
    Background,
    /// Gives the model the output of the user's own command, with its next step.
    Share {
        command: String,
        output: String,
    },
    /// What the model gets with its next step, in place of any that it has yet to get.
    Attach(Vec<Attachment>),
    /// Saves the clipboard's image. Answered by `Event::Mention`.
    PasteImage,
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
    /// `New`, `Resume` and `Fork` end in `Event::Switch`, the last two after a question.
    New,
    Resume,
    Fork,
    /// Like `New`, in the git worktree of this name. Empty: in a new one.
    Worktree(String),
    /// Switches to this model, or with `Effort` to this level. Empty: asks which.
    Model(String),
    Effort(String),
    /// Answered by `Event::Models`, also during a turn.
    ListModels,
    /// `Undo`, `Redo`, `Rewind` and `Diff` work between turns, on this conversation's changes. The
    /// first three ask before they act.
    Undo(Extent),
    Redo,
    Rewind,
    /// Answered by `Event::Review`.
    Diff(Extent),
    /// A request about the list of changes with this id.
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
    /// These four are answered by `Event::Job` too, `Context` once no turn runs.
    Ports(PortAction),
    Mcp,
    Cost,
    Context,
    /// Each is answered by an `Event::Settled`, once no work runs and none waits. An interrupt drops none.
    Settle,
}

/// What comes with a prompt, and is not the user's own word.
#[derive(Debug, Clone, PartialEq)]
pub enum Attachment {
    /// A file or a folder to read, by its absolute path.
    Path(PathBuf),
    /// A file or a part of it, as an editor has it. It is shown only if `read_file` would show that file.
    Buffer { path: PathBuf, content: Vec<u8> },
    /// Text or an image that is no file's. `source` says where it is from.
    Other { source: String, content: Vec<u8> },
}

/// What the user can do to a job.
#[derive(Debug, Clone, PartialEq)]
pub enum JobAction {
    List,
    Output { id: u32 },
    Input { id: u32, text: String },
    Stop { id: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PortAction {
    List,
    Publish(u16),
    /// Publishes a port although nothing may listen on it yet, until the last job has ended.
    Serve(u16),
    Unpublish(u16),
}
