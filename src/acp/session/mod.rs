//! One session's task: it opens the conversation, serves it, and ends it. `driver` holds the state between
//! the client's requests and the core's events.

mod driver;
mod waiting;

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    ContentBlock, LoadSessionResponse, NewSessionResponse, ResumeSessionResponse,
};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver};
use tokio_util::sync::CancellationToken;

use super::client::{Client, refuse, respond};
use super::conversations::Opened;
use super::errors::unknown_session;
use super::options::Change;
use crate::protocol::{Command, Event, Handle};
use driver::Driver;

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    New,
    /// The client gets the stored conversation before the response.
    Load,
    Resume,
}

pub enum Request {
    Prompt(Vec<ContentBlock>, Responder),
    SetMode(Change, Responder),
    SetOption(Change, Responder),
    Cancel,
}

impl Request {
    /// For a session that is not open.
    pub fn refuse(self) {
        if let Self::Prompt(_, responder)
        | Self::SetMode(_, responder)
        | Self::SetOption(_, responder) = self
        {
            refuse(responder, unknown_session());
        }
    }
}

/// It returns once the conversation has ended, with its jobs.
pub async fn run(
    client: Client,
    opened: Opened,
    how: Opening,
    responder: Responder,
    requests: &mut UnboundedReceiver<Request>,
    closing: &CancellationToken,
) {
    let Handle { commands, mut events } = opened.handle;
    let mut driver = Driver::new(client, commands, opened.place);
    match closing.run_until_cancelled(open(&mut driver, &mut events, how)).await.flatten() {
        Some(early) => {
            announce(&mut driver, how, responder);
            opened.remarks.iter().for_each(|remark| driver.transcript.remark(remark));
            early.into_iter().for_each(|event| driver.take_event(event));
            serve(&mut driver, &mut events, requests, closing).await;
        }
        None => refuse(responder, Error::request_cancelled()),
    }
    let unanswered = driver.leave();
    while events.recv().await.is_some() {}
    unanswered.end(closing.is_cancelled());
}

/// Waits for all that the response holds. Gives the events that came meanwhile and are not stored ones.
/// `None` if the core has ended.
async fn open(
    driver: &mut Driver,
    events: &mut Receiver<Event>,
    how: Opening,
) -> Option<Vec<Event>> {
    driver.send(Command::ListModels);
    let mut early = Vec::new();
    let mut has_status = false;
    let mut has_models = false;
    while !(has_status && has_models) {
        match events.recv().await? {
            Event::Status(status) => {
                driver.options.take_status(status);
                has_status = true;
            }
            Event::Models(choices) => {
                driver.options.choices = choices;
                has_models = true;
            }
            event if has_status => early.push(event),
            // Stored events come before the first status.
            stored if how == Opening::Load => {
                driver.transcript.apply(stored);
                driver.flush();
            }
            _ => {}
        }
    }
    driver.transcript.end_replay();
    driver.flush();
    if how == Opening::Load {
        // The plan is part of what is replayed.
        driver.options.tell_modes();
        driver.options.tell_options();
        driver.client.update(driver.options.news());
    }
    Some(early)
}

fn announce(driver: &mut Driver, how: Opening, responder: Responder) {
    let modes = driver.options.tell_modes();
    let options = driver.options.tell_options();
    match how {
        Opening::New => {
            let response = NewSessionResponse::new(driver.client.session.clone());
            respond(responder, Ok(response.modes(modes).config_options(options)));
        }
        Opening::Load => {
            respond(responder, Ok(LoadSessionResponse::new().modes(modes).config_options(options)))
        }
        Opening::Resume => respond(
            responder,
            Ok(ResumeSessionResponse::new().modes(modes).config_options(options)),
        ),
    }
    driver.client.update(driver.options.news());
}

async fn serve(
    driver: &mut Driver,
    events: &mut Receiver<Event>,
    requests: &mut UnboundedReceiver<Request>,
    closing: &CancellationToken,
) {
    loop {
        driver.advance();
        tokio::select! {
            biased;
            () = closing.cancelled() => return,
            Some(request) = requests.recv() => match request {
                Request::Prompt(blocks, responder) => driver.take_prompt(blocks, responder),
                Request::SetMode(change, responder) => driver.take_change(change, responder, true),
                Request::SetOption(change, responder) => driver.take_change(change, responder, false),
                Request::Cancel => driver.cancel(),
            },
            decision = driver.decision() => driver.take_decision(decision),
            event = events.recv() => match event {
                Some(event) => driver.take_event(event),
                None => return,
            },
        }
    }
}
