//! Fits the core's stream of events into the protocol's prompts.
//!
//! A `Command::Settle` follows all that is sent to the core, so its answer tells when a turn, a slash
//! command or the conversation's opening is over. Only then does a prompt end, and the next one start.
//!
//! An editor shows messages and questions only during a prompt. What comes at another time, such as
//! "Register this folder?", waits for the next.

use std::collections::VecDeque;
use std::future::pending;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{ContentBlock, StopReason};
use tokio::sync::mpsc::UnboundedSender;

use super::waiting::{Prompt, Setting, Unanswered};
use crate::acp::client::{Client, refuse};
use crate::acp::conversations::Place;
use crate::acp::options::{Change, Options};
use crate::acp::prompt::{Meaning, Message};
use crate::acp::questions::{self, Asked, Decision};
use crate::acp::transcript::Transcript;
use crate::problem::Problem;
use crate::protocol::{Ask, Command, Event, Outcome, Question, Review, ReviewRequest, Stop};

const MAX_DIFFS: usize = 100;
const NO_TERMINAL: &str = "the command asks for input on a terminal, which an editor does not have, so it is interrupted; run it yourself, or in `backstay`";

pub struct Driver {
    pub client: Client,
    pub transcript: Transcript,
    pub options: Options,
    commands: UnboundedSender<Command>,
    place: Place,
    /// How many `Command::Settle`s have no answer yet. With none, the core is idle.
    unsettled: usize,
    /// Changes of model or effort, until the core is idle. In its own queue, a cancel would drop them.
    deferred: VecDeque<Command>,
    unanswered: Unanswered,
    question: Option<OpenQuestion>,
}

enum OpenQuestion {
    /// It waits for a prompt.
    Held(Question),
    Asked(Asked),
    /// The next prompt's words answer it.
    Typing(u64),
}

impl Driver {
    pub fn new(client: Client, commands: UnboundedSender<Command>, place: Place) -> Self {
        Self {
            client,
            transcript: Transcript::new(place.clone()),
            options: Options::default(),
            commands,
            place,
            unsettled: 0,
            deferred: VecDeque::new(),
            unanswered: Unanswered::default(),
            question: None,
        }
    }

    /// The core takes this as an interrupt, and ends.
    pub fn leave(self) -> Unanswered {
        self.unanswered
    }

    pub fn send(&mut self, command: Command) {
        // A core that has ended closes its events too, which ends the session.
        self.commands.send(command).and_then(|()| self.commands.send(Command::Settle)).ok();
        self.unsettled += 1;
    }

    pub fn flush(&mut self) {
        self.client.update(self.transcript.updates.drain(..));
    }

    pub fn take_prompt(&mut self, blocks: Vec<ContentBlock>, responder: Responder) {
        let mut message = match Message::read(blocks, &self.place) {
            Ok(message) => Some(message),
            Err(error) => return refuse(responder, error),
        };
        if let Some(OpenQuestion::Typing(question)) = self.question {
            self.question = None;
            match message.take_if(|message| !message.is_built_in_command()) {
                Some(Message { words, attachments }) => {
                    self.send(Command::Attach(attachments));
                    self.send(Command::Answer { question, allow: true, note: Some(words) });
                }
                None => self.send(Command::Interrupt),
            }
        }
        let prompt = Prompt { responder, message, stop: StopReason::EndTurn, failure: None };
        self.unanswered.prompts.push_back(prompt);
    }

    pub fn take_change(&mut self, change: Change, responder: Responder, is_set_mode: bool) {
        match self.options.want(change) {
            Ok(command @ Command::SetMode(_)) => self.send(command),
            Ok(command) => self.deferred.push_back(command),
            Err(error) => return refuse(responder, error),
        }
        self.unanswered.changes.push(Setting { responder, is_set_mode, failure: None });
    }

    /// A second interrupt would kill a command that is cleaning up, and a client cancels in two ways at once.
    pub fn cancel(&mut self) {
        let prompts = &mut self.unanswered.prompts;
        let is_new = prompts.front().is_some_and(|prompt| !prompt.is_cancelled());
        prompts.iter_mut().for_each(|prompt| prompt.stop = StopReason::Cancelled);
        if is_new {
            self.send(Command::Interrupt);
            self.close_question(false);
        }
    }

    /// The client's answer to the open question, or its `$/cancel_request` for the prompt.
    pub async fn decision(&mut self) -> Decision {
        let prompt = self.unanswered.prompts.front().filter(|prompt| !prompt.is_cancelled());
        let Some(cancellation) = prompt.map(|it| it.responder.cancellation()) else {
            return pending().await;
        };
        let answered = async {
            match &mut self.question {
                Some(OpenQuestion::Asked(asked)) => asked.decision().await,
                _ => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = cancellation.cancelled() => Decision::CancelTurn,
            decision = answered => decision,
        }
    }

    pub fn take_decision(&mut self, decision: Decision) {
        match decision {
            Decision::CancelTurn => self.cancel(),
            Decision::Send(command) => {
                self.close_question(!matches!(command, Command::Answer { allow: false, .. }));
                self.send(command);
            }
            Decision::Type => {
                if let Some(question) = self.close_question(true) {
                    self.wait_for_typing(&question);
                }
            }
        }
    }

    pub fn take_event(&mut self, event: Event) {
        let prompt = self.unanswered.prompts.front_mut().filter(|prompt| prompt.is_started());
        match (&event, prompt) {
            (Event::Error { message, fix }, prompt) => {
                let problem = Problem { fix: fix.clone(), ..Problem::failed(message) };
                let change = self.unanswered.changes.last_mut().map(|it| &mut it.failure);
                let displaced = match prompt.map(|it| &mut it.failure).or(change) {
                    Some(failure) => failure.replace(problem),
                    None => Some(problem),
                };
                return displaced.iter().for_each(|problem| self.transcript.error(problem));
            }
            (Event::Reply { reply }, Some(prompt)) if !prompt.is_cancelled() => {
                prompt.stop = match reply.stop {
                    _ if reply.calls().next().is_some() => StopReason::EndTurn,
                    Stop::Length => StopReason::MaxTokens,
                    Stop::Refusal => StopReason::Refusal,
                    Stop::Finished | Stop::Interrupted => StopReason::EndTurn,
                };
            }
            (Event::TurnFinished { outcome: Outcome::Done, .. }, Some(prompt)) => {
                prompt.failure.take().iter().for_each(|problem| self.transcript.error(problem));
            }
            _ => {}
        }
        match event {
            Event::Settled => self.unsettled -= 1,
            Event::Status(status) => {
                if self.options.take_status(status) {
                    self.send(Command::ListModels);
                }
                self.client.update(self.options.news());
            }
            Event::Models(choices) => self.options.choices = choices,
            Event::Question(question) => {
                self.close_question(false);
                self.question = Some(OpenQuestion::Held(question));
            }
            // A turn must not go on where no prompt shows it, and nothing can cancel it.
            Event::QuestionDropped(_) if matches!(self.question, Some(OpenQuestion::Typing(_))) => {
                self.question = None;
                self.send(Command::Interrupt);
            }
            Event::QuestionDropped(_) => drop(self.close_question(false)),
            Event::Review(review) => self.show_changes(review),
            // It would pile up until the next prompt, or take the place of a question's facts.
            Event::Output { call, text } if self.question.is_some() => {
                self.transcript.calls.add_output(&call, &text)
            }
            event => self.transcript.apply(event),
        }
    }

    /// `/diff`. The core sends the list, and each file's diff on request.
    fn show_changes(&mut self, review: Box<Review>) {
        let count = review.files.len();
        for file in 0..count.min(MAX_DIFFS) {
            self.send(Command::Review { review: review.id, request: ReviewRequest::Open(file) });
        }
        self.transcript.apply(Event::Review(review));
        if count > MAX_DIFFS {
            self.transcript
                .remark(&format!("these are the first {MAX_DIFFS}; name a path for others"));
        }
    }

    /// Does all that the state now allows.
    pub fn advance(&mut self) {
        self.put_question();
        while self.unsettled == 0 && self.take_next_step() {}
        if !self.unanswered.prompts.is_empty() {
            self.flush();
        }
        // These changes cannot wait for the core, which may be waiting for this very client.
        if self.question.is_some() || self.unanswered.prompts.iter().any(Prompt::is_started) {
            self.answer_changes();
        }
    }

    /// For an idle core. False if nothing is left to do.
    fn take_next_step(&mut self) -> bool {
        self.close_question(false);
        let first = self.unanswered.prompts.front();
        if first.is_some_and(|prompt| prompt.is_started() || prompt.is_cancelled()) {
            self.client.update(self.options.news());
            self.end_prompt();
        } else if let Some(command) = self.deferred.pop_front() {
            self.send(command);
        } else {
            self.options.settle();
            self.answer_changes();
            self.client.update(self.options.news());
            let first = self.unanswered.prompts.front_mut();
            let Some(message) = first.and_then(|prompt| prompt.message.take()) else {
                return false;
            };
            self.start(message);
        }
        true
    }

    fn start(&mut self, message: Message) {
        match message.meaning(&self.options.status) {
            Ok(Meaning::Command(command)) => {
                self.send(Command::Attach(message.attachments));
                self.send(command);
            }
            Ok(Meaning::ListModes) => self.transcript.say(&self.options.status.mode.listing()),
            Err(error) => {
                if let Some(prompt) = self.unanswered.prompts.pop_front() {
                    refuse(prompt.responder, error);
                }
            }
        }
    }

    fn end_prompt(&mut self) {
        let Some(mut prompt) = self.unanswered.prompts.pop_front() else { return };
        prompt.explain(&mut self.transcript);
        self.flush();
        self.transcript.end_prompt();
        prompt.answer();
    }

    fn answer_changes(&mut self) {
        for change in std::mem::take(&mut self.unanswered.changes) {
            change.answer(&mut self.options);
        }
    }

    fn put_question(&mut self) {
        let Some(prompt) = self.unanswered.prompts.front() else { return };
        let is_held = |open: &mut OpenQuestion| matches!(open, OpenQuestion::Held(_));
        let Some(OpenQuestion::Held(question)) = self.question.take_if(is_held) else { return };
        if prompt.is_cancelled() {
            self.send(questions::no(question.id));
        } else if let Ask::Terminal(_) = question.ask {
            self.transcript.remark(NO_TERMINAL);
            self.send(questions::no(question.id));
        } else if questions::needs_typing(&question.ask) {
            self.wait_for_typing(&question);
        } else {
            let asked = Asked::send(question, &self.client, &mut self.transcript, &self.place);
            self.question = Some(OpenQuestion::Asked(asked));
        }
    }

    /// The user can type only once the prompt has ended, so it ends while the turn waits.
    fn wait_for_typing(&mut self, question: &Question) {
        // A message that waits already was written before the question, and is no answer to it.
        if !self.unanswered.prompts.iter().all(Prompt::is_started) {
            return self.send(questions::no(question.id));
        }
        questions::invite_typing(&question.ask, &mut self.transcript);
        self.question = Some(OpenQuestion::Typing(question.id));
        self.end_prompt();
    }

    /// Gives the question, if the client had it.
    fn close_question(&mut self, is_yes: bool) -> Option<Question> {
        match self.question.take()? {
            OpenQuestion::Asked(asked) => Some(asked.close(is_yes, &mut self.transcript)),
            OpenQuestion::Held(_) | OpenQuestion::Typing(_) => None,
        }
    }
}
