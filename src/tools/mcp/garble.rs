//! rmcp drops a line that it cannot read, and the request that it answers would wait out its time.
//! This notices such a line as it passes.

use std::sync::Arc;

use rmcp::model::ServerJsonRpcMessage;
use serde_json::Value;
use tokio::io::AsyncRead;
use tokio::sync::Notify;
use tokio_util::io::InspectReader;

use super::link::MAX_MESSAGE;

const GARBLED: &str = "it sent an answer that is malformed, or nested over 128 levels";

#[derive(Clone, Default)]
pub struct Alarm(Arc<Notify>);

impl Alarm {
    pub fn watch(self, answers: impl AsyncRead + Unpin) -> impl AsyncRead + Unpin {
        let mut line = Vec::new();
        InspectReader::new(answers, move |bytes: &[u8]| {
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                // rmcp refuses a longer one itself.
                if line.len() <= MAX_MESSAGE {
                    line.extend(piece);
                }
                if piece.ends_with(b"\n") && is_garbled_answer(&std::mem::take(&mut line)) {
                    self.0.notify_waiters();
                }
            }
        })
    }

    /// Fails if an answer is dropped meanwhile. Which request it was for cannot always be read.
    pub async fn guard<T>(&self, request: impl Future<Output = T>) -> Result<T, String> {
        tokio::select! {
            biased;
            () = self.0.notified() => Err(GARBLED.to_owned()),
            answer = request => Ok(answer),
        }
    }
}

/// Many servers also log to their standard output, some of them in JSON.
fn is_garbled_answer(line: &[u8]) -> bool {
    if line.len() > MAX_MESSAGE || serde_json::from_slice::<ServerJsonRpcMessage>(line).is_ok() {
        return false;
    }
    match serde_json::from_slice::<Value>(line) {
        Ok(json) => {
            ["jsonrpc", "id", "method"].map(|key| json.get(key).is_some()) == [true, true, false]
        }
        Err(_) => line.starts_with(b"{") && memchr::memmem::find(line, br#""jsonrpc""#).is_some(),
    }
}
