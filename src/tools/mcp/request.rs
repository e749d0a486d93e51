//! One request to a server, on behalf of a call: its time limit, its progress, the questions that the
//! server puts meanwhile, and the one error that a server's death or silence comes to.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ErrorCode, ListToolsRequest};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::client::{Attendant, Service};
use super::connection::Connection;
use super::elicitation;
use super::life::State;
use super::watch::Gone;
use crate::net;
use crate::problem::causes;
use crate::protocol::CallStatus;
use crate::sync::lock;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};

const USUAL_TIMEOUT_S: u64 = 300;
/// For the answer that shows a server to be alive.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
/// A server must not bury the user in questions.
const MAX_ELICITATIONS: usize = 20;

pub struct Answered {
    /// The result as JSON, or else the whole outcome of the call.
    pub result: Result<Value, Box<Outcome>>,
    pub remarks: Vec<String>,
}

enum Unanswered {
    Interrupted,
    TimedOut,
    Error(ServiceError),
}

pub fn make<T: Serialize>(
    connection: &Connection,
    context: &Context,
    request: impl AsyncFnOnce(&Service) -> Result<T, ServiceError>,
) -> Result<Answered, Failure> {
    let State::Ready(service, _) = connection.state() else {
        return Err(
            format!("the MCP server {} is {}", connection.name(), connection.state()).into()
        );
    };
    let seconds = connection.config().timeout_s.unwrap_or(USUAL_TIMEOUT_S);
    let runtime = net::serving::runtime().map_err(Failure::error)?;
    let mut remarks = Vec::new();
    let (elicitations, mut queue) = mpsc::channel(MAX_ELICITATIONS);
    *lock(&service.service().attendant) =
        Some(Attendant { live: context.live.clone(), elicitations });
    // The time that the user takes is not the server's.
    let attending = async {
        let mut left = MAX_ELICITATIONS;
        while let Ok(Some((asked, answer))) =
            timeout(Duration::from_secs(seconds), queue.recv()).await
            && left > 0
        {
            left -= 1;
            if context.questions.is_none() && remarks.is_empty() {
                remarks
                    .push("the server asked the user for input, and nobody is attached".to_owned());
            }
            drop(answer.send(elicitation::put(connection.name(), asked, context).await));
        }
    };
    // Dropping the request tells the server to cancel it.
    let answer = runtime.block_on(async {
        tokio::select! {
            biased;
            answer = request(&service) => answer.map_err(Unanswered::Error),
            () = context.stop.cancelled() => Err(Unanswered::Interrupted),
            () = connection.watch().gone.cancelled() => Err(Unanswered::Error(ServiceError::TransportClosed)),
            () = attending => Err(Unanswered::TimedOut),
        }
    });
    lock(&service.service().attendant).take();
    let (status, why) = match answer {
        Ok(result) => return Ok(Answered { result: Ok(serde_json::json!(result)), remarks }),
        Err(Unanswered::Interrupted) => {
            let outcome = Outcome::with_status(
                CallStatus::Interrupted,
                "interrupted by the user; it may be done in part",
            );
            return Ok(Answered { result: Err(outcome.into()), remarks });
        }
        Err(Unanswered::TimedOut) => {
            (CallStatus::TimedOut, format!("no answer in {seconds} s; it may be done in part"))
        }
        Err(Unanswered::Error(error)) => {
            (CallStatus::Failed, format!("the server failed: {}", in_words(&error)))
        }
    };
    let probed = runtime.block_on(context.stop.run_until_cancelled(probe(connection, &service)));
    let why = match probed.flatten() {
        None => why,
        Some(gone) => {
            connection.end(gone);
            remarks.push("Backstay starts this server again for the next call, which may work; what it kept in memory is lost".to_owned());
            let State::Ended(cause) = connection.state() else { return Err(why.into()) };
            if status == CallStatus::TimedOut {
                format!("{why}\n{cause}")
            } else {
                format!("the server failed: {cause}")
            }
        }
    };
    Ok(Answered { result: Err(Outcome::with_status(status, why).into()), remarks })
}

/// Tells a request that has failed from a server that has. Gives the reason if the server is gone.
async fn probe(connection: &Connection, service: &Arc<Service>) -> Option<Gone> {
    // The newest protocol has no ping.
    let asking =
        service.peer().send_request(ClientRequest::ListToolsRequest(ListToolsRequest::default()));
    match connection.watch().gone.run_until_cancelled(timeout(PROBE_PATIENCE, asking)).await {
        Some(Ok(Ok(_))) => None,
        Some(Ok(Err(ServiceError::McpError(error))))
            if error.code == ErrorCode::METHOD_NOT_FOUND =>
        {
            None
        }
        None | Some(Ok(Err(ServiceError::TransportClosed))) => Some(Gone::Closed),
        Some(Ok(Err(error))) => Some(Gone::Lost(in_words(&error))),
        Some(Err(_)) => Some(Gone::Stalled),
    }
}

fn in_words(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.to_string(),
        ServiceError::TransportSend(error) => causes(&*error.error),
        other => other.to_string(),
    }
}
