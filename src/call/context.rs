//! Makes the context that a tool is given, and the channels on which the running tool can ask.

use std::time::Instant;

use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::client::Client;
use crate::net::{ExitRequest, ExitRequests};
use crate::protocol::{Call, Mode};
use crate::tools::{Context, Question, Tool};

/// What a running call wants of its client.
pub struct Requests {
    pub exits: UnboundedReceiver<ExitRequest>,
    pub questions: UnboundedReceiver<Question>,
}

/// Nothing is granted in it yet.
pub fn for_call(call: &Call, request: &dyn Tool, client: &impl Client) -> (Context, Requests) {
    let conditions = client.conditions();
    let (exit_requests, exits) = ExitRequests::new();
    let (asker, questions) = mpsc::unbounded_channel();
    // In cautious mode, the kernel holds a command that goes unasked to its word.
    let goes_unasked = request.traits().is_read_only
        && request.shell_line().is_none_or(|shell| shell.needs.is_empty());
    let context = Context {
        workspace: conditions.workspace,
        mode: conditions.mode,
        read_only: conditions.mode == Mode::Plan
            || (conditions.mode == Mode::Cautious && goes_unasked),
        contained: conditions.is_contained,
        is_rehearsal: conditions.is_rehearsal,
        granted: Vec::new(),
        lasting: Vec::new(),
        is_users_choice: false,
        turn: conditions.turn,
        began: Instant::now(),
        seen: conditions.seen,
        stop: conditions.stop,
        kill: conditions.kill,
        live: client.output_sink(call),
        exit_requests,
        questions: conditions.is_attached.then_some(asker),
    };
    (context, Requests { exits, questions })
}
