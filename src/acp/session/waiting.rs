//! The client's requests that wait for the core, and how each is answered.

use std::collections::VecDeque;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    PromptResponse, SetSessionConfigOptionResponse, SetSessionModeResponse, StopReason,
};

use crate::acp::client::{refuse, respond};
use crate::acp::errors;
use crate::acp::options::Options;
use crate::acp::prompt::Message;
use crate::acp::transcript::Transcript;
use crate::problem::Problem;

#[derive(Default)]
pub struct Unanswered {
    /// The first is the one in progress.
    pub prompts: VecDeque<Prompt>,
    pub changes: Vec<Setting>,
}

pub struct Prompt {
    pub responder: Responder,
    /// `None` once the core has it.
    pub message: Option<Message>,
    pub stop: StopReason,
    /// The error that it ends in, unless the work goes on after it.
    pub failure: Option<Problem>,
}

/// A `session/set_mode`, or a `session/set_config_option`.
pub struct Setting {
    pub responder: Responder,
    pub is_set_mode: bool,
    pub failure: Option<Problem>,
}

impl Prompt {
    pub fn is_cancelled(&self) -> bool {
        self.stop == StopReason::Cancelled
    }

    pub fn is_started(&self) -> bool {
        self.message.is_none()
    }

    /// A stop reason says more than an error can, and a cancelled prompt must not end in one. The error is
    /// then a line of the transcript.
    pub fn explain(&mut self, transcript: &mut Transcript) {
        if let Some(problem) = self.failure.take_if(|_| self.stop != StopReason::EndTurn) {
            transcript.error(&problem);
        }
    }

    pub fn answer(self) {
        let failure = self.failure.as_ref().map(errors::failed);
        respond(self.responder, failure.map_or(Ok(PromptResponse::new(self.stop)), Err));
    }
}

impl Setting {
    pub fn answer(self, options: &mut Options) {
        match self.failure {
            Some(problem) => refuse(self.responder, errors::failed(&problem)),
            None if self.is_set_mode => respond(self.responder, Ok(SetSessionModeResponse::new())),
            None => {
                let response = SetSessionConfigOptionResponse::new(options.tell_options());
                respond(self.responder, Ok(response));
            }
        }
    }
}

impl Unanswered {
    /// The conversation has ended: because it was closed, or else by a fault.
    pub fn end(self, was_closed: bool) {
        let ended = Problem::failed("the conversation has ended").fix("load it again");
        for prompt in self.prompts {
            let failure = (!was_closed).then(|| ended.clone());
            Prompt { stop: StopReason::Cancelled, failure, ..prompt }.answer();
        }
        for change in self.changes {
            refuse(change.responder, errors::failed(&ended));
        }
    }
}
