//! All that passes between the core and a front end: `Command`s one way, `Event`s the other, and every type
//! that they hold. A front end imports nothing else of the core.
//!
//! Most events are also stored, so whatever here derives `Serialize` is a stored format: add variants and
//! defaulted fields, and change none.
//!
//! Start with `command` and `event`. `ending`, `notes` and `slash` hold the wording that every front end
//! shares.

mod call;
mod changes;
pub mod command;
mod ending;
pub mod event;
pub mod exit_kind;
mod handle;
pub mod host;
mod image;
pub mod notes;
mod permit;
mod question;
mod receipt;
mod reply;
pub mod slash;
mod status;
pub mod tally;
mod tool_spec;
pub mod untrusted;

pub use call::{
    Call, CallResult, CallStatus, EVENT_HOOK, ExitRecord, Hit, HitAction, Judge, Seen,
    is_event_hook,
};
pub use changes::{Extent, FileDiff, Hunk, Review, ReviewRequest, Span};
pub use command::{Attachment, Command, JobAction, MAX_PROMPT, PortAction};
pub use ending::{EndLine, Ending, Reader};
pub use event::{Event, FoundFiles, Level, Outcome, Rewind, Switch};
pub use exit_kind::ExitKind;
pub use handle::Handle;
pub use host::Host;
pub use image::{Image, ImageError};
pub use permit::{Login, OutsideRun, Permit};
pub use question::{Answer, Ask, Confirm, ExitView, Pick, PickList, Question, TerminalPrompt};
pub use receipt::{Check, CheckKind, Receipt, Weakened};
pub use reply::{Block, Purpose, Reply, Stop, ToolCall, Usage};
pub use status::{
    Mode, ModelChoices, Notify, PlanStep, Status, StepStatus, TotalCost, USUAL_EFFORT,
};
pub use tally::{Rehearsed, Tally};
pub use tool_spec::ToolSpec;
