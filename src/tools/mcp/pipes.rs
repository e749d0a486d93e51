//! The transport to a server that runs as a process: one JSON message on each line of its pipes.
//!
//! rmcp's own transport drops a line that it cannot read, so the request that the line answers
//! would wait out its time limit. This one gives that request an error in the answer's place.
//! Other lines that are no message are skipped, since many servers log to their standard output.

use std::collections::{HashSet, VecDeque};
use std::io::{self, PipeReader, PipeWriter};
use std::sync::Arc;

use rmcp::model::{
    ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Empty};
use tokio::net::unix::pipe;

use super::watch::Watch;
use crate::diagnostics::OrLog;

/// The most bytes in one message, over pipes or over HTTP.
pub const MAX_MESSAGE: usize = 16 << 20;

/// What a line that is no message counts as in a flood, beside its bytes.
const LINE_COST: usize = 256;

pub struct Pipes {
    /// rmcp still writes the requests, since it never leaves half of one in the pipe.
    requests: AsyncRwTransport<RoleClient, Empty, pipe::Sender>,
    answers: BufReader<pipe::Receiver>,
    watch: Arc<Watch>,
    /// The line so far. It is kept here because rmcp may drop `receive` in the middle of a line.
    line: Vec<u8>,
    /// Whether `line` goes on from a line that was too long.
    is_overflow: bool,
    unanswered: HashSet<RequestId>,
    ready: VecDeque<ServerJsonRpcMessage>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
enum BadAnswer {
    #[error("it sent an answer that is malformed, or nested over 128 levels")]
    Malformed,
    #[error("it sent an answer of over {} MB", MAX_MESSAGE >> 20)]
    TooLong,
}

impl Pipes {
    pub fn new(answers: &PipeReader, requests: &PipeWriter, watch: Arc<Watch>) -> io::Result<Self> {
        let requests = pipe::Sender::from_owned_fd(requests.try_clone()?.into())?;
        Ok(Self {
            requests: AsyncRwTransport::new(tokio::io::empty(), requests),
            answers: BufReader::new(pipe::Receiver::from_owned_fd(answers.try_clone()?.into())?),
            watch,
            line: Vec::new(),
            is_overflow: false,
            unanswered: HashSet::new(),
            ready: VecDeque::new(),
        })
    }

    /// `line` lacks its line break if it was cut for being too long.
    fn take_line(&mut self, line: &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if !line.trim_ascii_start().starts_with(b"{") {
            return;
        }
        if !line.ends_with(b"\n") {
            return self.fail(None, BadAnswer::TooLong);
        }
        let Ok(json) = serde_json::from_slice::<Value>(line) else {
            if memchr::memmem::find(line, br#""jsonrpc""#).is_some() {
                self.fail(None, BadAnswer::Malformed);
            }
            return;
        };
        let has = |key| json.get(key).is_some();
        let is_answer = has("jsonrpc") && has("id") && !has("method");
        let id = RequestId::deserialize(&json["id"]).ok();
        match serde_json::from_value(json) {
            Ok(message) => {
                if let Some(id) = id.filter(|_| is_answer) {
                    self.unanswered.remove(&id);
                }
                self.ready.push_back(message);
            }
            Err(_) if is_answer => self.fail(id, BadAnswer::Malformed),
            Err(_) => {}
        }
    }

    /// Fails the request with this id. Where no id could be read, it fails all that wait.
    fn fail(&mut self, id: Option<RequestId>, why: BadAnswer) {
        let failed = id.map_or_else(|| self.unanswered.iter().cloned().collect(), |id| vec![id]);
        for id in failed {
            self.unanswered.remove(&id);
            let error = ErrorData::parse_error(why.to_string(), None);
            self.ready.push_back(JsonRpcMessage::error(error, Some(id)));
        }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message {
            self.unanswered.insert(request.id.clone());
        }
        self.requests.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.ready.is_empty() {
            let room = MAX_MESSAGE - self.line.len();
            (&mut self.answers)
                .take(room as u64)
                .read_until(b'\n', &mut self.line)
                .await
                .or_log()?;
            let line = std::mem::take(&mut self.line);
            let is_cut = !line.ends_with(b"\n");
            if is_cut && line.len() < MAX_MESSAGE {
                // The server has closed its output.
                return None;
            }
            if !self.is_overflow {
                self.take_line(&line);
            }
            self.is_overflow = is_cut;
            if self.ready.is_empty() {
                self.watch.count_unasked(line.len() + LINE_COST);
                // A buffer full of short lines must not keep the server's end from being noticed.
                tokio::task::coop::consume_budget().await;
            }
        }
        self.ready.pop_front()
    }

    async fn close(&mut self) -> io::Result<()> {
        self.requests.close().await
    }
}
