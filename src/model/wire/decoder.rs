//! What each protocol implements to turn its stream of events into a reply.

use serde_json::Value;

use crate::model::types::Progress;
use crate::protocol::{Reply, Usage};

pub(super) const MAX_BLOCKS: usize = 1024;

/// Why a stream gave no whole answer.
#[derive(Debug, PartialEq)]
pub enum Fault {
    Cut(&'static str),
    /// The server's own error.
    Reported(Value),
    /// The prompt and the answer so far fill the window.
    WindowFull,
    TooLarge,
    /// A web page, say, or an answer that was not streamed.
    Foreign,
}

pub(super) type Report<'a> = &'a mut (dyn FnMut(Progress) + Send);

pub(super) trait Decoder: Send {
    /// Tells whether the event was more than a keep-alive.
    fn event(&mut self, event: &Value, report: Report) -> Result<bool, Fault>;

    /// Whether the server has said that the answer is over.
    fn is_whole(&self) -> bool;

    /// Whether the rest of the stream can be left unread.
    fn has_ended(&self) -> bool;

    /// The server sent `[DONE]`.
    fn closed(&mut self) {}

    /// The tokens that the server has counted so far.
    fn usage(&self) -> Usage;

    fn reply(self: Box<Self>) -> Reply;
}

/// Reports a piece of text that has something in it, and tells whether it had.
pub(super) fn show(report: Report, kind: fn(String) -> Progress, piece: &str) -> bool {
    if !piece.is_empty() {
        report(kind(piece.to_owned()));
    }
    !piece.is_empty()
}
