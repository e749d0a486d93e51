//! The front end for editors and programs: version 1 of the Agent Client Protocol, on stdin and stdout.
//! It knows the core only by its commands and events, and decides nothing itself. It never asks the client
//! to touch a file or run a command.
//!
//! `stdio` carries the lines, and `router` gives each request to its `session`, which drives one
//! conversation. The other files translate: `prompt` what the user sends, `transcript` and `calls` what
//! happens, `questions` what the core asks, and `options` the mode, the model and the menu of commands.

mod calls;
mod client;
mod conversations;
mod errors;
mod markdown;
mod options;
mod prompt;
mod questions;
mod router;
mod session;
mod stdio;
mod transcript;

use agent_client_protocol::v1::schema::{CancelNotification, ClientRequest};
use agent_client_protocol::{Agent, on_receive_notification, on_receive_request};
use tokio::sync::mpsc;
use tokio::task::LocalSet;

pub use conversations::{Conversations, Opened, Place, Stored, Wanted};
pub use errors::OpenError;
use router::{Incoming, Router};

use crate::problem::Problem;

/// Serves until the client closes our input, or `stop` comes. Every conversation has ended by then.
pub async fn serve(
    conversations: impl Conversations + 'static,
    stop: impl Future,
) -> Result<(), Problem> {
    let transport = stdio::take_over()
        .map_err(|error| Problem::caused("cannot take over stdin and stdout", &error))?;
    // The handlers only pass messages on, since the next one is not read while a handler runs.
    let (requests, mut incoming) = mpsc::unbounded_channel();
    let cancels = requests.clone();
    let agent = Agent
        .v1()
        .on_receive_request(
            async move |request: ClientRequest, responder, _| {
                requests.send(Incoming::Request(Box::new(request), Box::new(responder))).ok();
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancels.send(Incoming::Cancel(cancel.session_id)).ok();
                Ok(())
            },
            on_receive_notification!(),
        );
    let mut router = Router::new(conversations);
    let serving = async {
        let connected = agent.connect_with(transport, async |connection| {
            loop {
                tokio::select! {
                    biased;
                    Some(message) = incoming.recv() => router.route(message, &connection),
                    () = connection.incoming_closed() => break,
                }
            }
            // The client may still be reading, and each of its requests gets an answer.
            router.close_all().await;
            Ok(())
        });
        let served = tokio::select! {
            served = connected => served,
            _ = stop => Ok(()),
        };
        router.close_all().await;
        served.map_err(|error| Problem::caused("the connection to the client broke", &error))
    };
    LocalSet::new().run_until(serving).await
}
