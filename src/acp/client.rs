//! The way to the client, for one session. A failure to send means that the client has gone, which ends
//! every session anyway.

use agent_client_protocol::v1::schema::{SessionId, SessionNotification, SessionUpdate};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Error, JsonRpcResponse};

use crate::diagnostics::OrLog;

pub type Connection = ConnectionTo<agent_client_protocol::Client>;

pub struct Client {
    pub connection: Connection,
    pub session: SessionId,
}

impl Client {
    pub fn update(&self, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            let notification = SessionNotification::new(self.session.clone(), update);
            self.connection.send_notification(notification).or_log();
        }
    }
}

pub fn respond<T: JsonRpcResponse>(responder: Responder, result: Result<T, Error>) {
    responder.cast().respond_with_result(result).or_log();
}

pub fn refuse(responder: Responder, error: Error) {
    responder.respond_with_error(error).or_log();
}
