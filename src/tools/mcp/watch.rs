//! Looks at all that a server sends, before rmcp does: for a flood, for a change to its lists, for an
//! error that names no request, and for its end.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::model::{
    ClientJsonRpcMessage, ErrorCode, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
    ServerNotification,
};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::sync::lock;

/// A server can send this many bytes that nobody asked for at once, and this many each second.
const BURST: f64 = (64 << 20) as f64;
const RATE: f64 = (1 << 20) as f64;
/// What a notification counts as, since each costs us a task.
const MESSAGE_COST: usize = 4 << 10;

/// Why the talk with a server ended.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Gone {
    #[error("{0}")]
    Broken(String),
    #[error("it wants a login; run `backstay mcp login {0}`, or put a token in its `headers`")]
    WantsLogin(String),
    #[error("it did not answer as an MCP server: {0}")]
    NoServer(String),
    #[error("it lists no tools: {0}")]
    NoTools(String),
    #[error("it did not answer in {} s", .0.as_secs())]
    Silent(Duration),
    #[error("it no longer answers")]
    Stalled,
    #[error("the connection is lost: {0}")]
    Lost(String),
    #[error("it sent a flood of messages or log lines")]
    Flood,
    #[error("it closed the connection")]
    Closed,
    #[error("it was stopped")]
    Stopped,
}

#[derive(Default)]
pub struct Watch {
    /// The bytes that count against `BURST`, and when they were counted.
    unasked: Mutex<Option<(f64, Instant)>>,
    why_gone: Mutex<Option<Gone>>,
    pub gone: CancellationToken,
    pub is_greeted: AtomicBool,
    /// Since when its lists are known to be out of date, and whether they changed again during a listing.
    stale: Mutex<Option<(Instant, bool)>>,
    list_changed: Notify,
}

impl Watch {
    /// The first reason stands.
    pub fn end(&self, why: Gone) {
        lock(&self.why_gone).get_or_insert(why);
        self.gone.cancel();
    }

    pub fn why_gone(&self) -> Gone {
        lock(&self.why_gone).clone().unwrap_or(Gone::Stopped)
    }

    pub fn count_unasked(&self, bytes: usize) {
        let mut unasked = lock(&self.unasked);
        let left = unasked.map_or(0.0, |(level, at)| level - RATE * at.elapsed().as_secs_f64());
        let level = left.max(0.0) + bytes as f64;
        *unasked = Some((level, Instant::now()));
        if level > BURST {
            self.end(Gone::Flood);
        }
    }

    pub fn stale_since(&self) -> Option<Instant> {
        lock(&self.stale).map(|(since, _)| since)
    }

    /// Waits for a change to the server's lists, and then runs `list`.
    pub async fn relist(&self, list: impl Future<Output = ()>) {
        self.list_changed.notified().await;
        lock(&self.stale).iter_mut().for_each(|(_, has_changed)| *has_changed = false);
        list.await;
        lock(&self.stale).take_if(|(_, has_changed)| !*has_changed);
    }

    fn note_change(&self) {
        lock(&self.stale).get_or_insert((Instant::now(), true)).1 = true;
        self.list_changed.notify_one();
    }
}

pub struct Watched<T> {
    inner: T,
    watch: Arc<Watch>,
    /// `None` over pipes, where an error with no id is mostly about a notification.
    unanswered: Option<HashSet<RequestId>>,
    ready: VecDeque<ServerJsonRpcMessage>,
}

impl<T> Watched<T> {
    pub fn new(inner: T, watch: &Arc<Watch>, is_http: bool) -> Self {
        Self {
            inner,
            watch: watch.clone(),
            unanswered: is_http.then(HashSet::new),
            ready: VecDeque::new(),
        }
    }

    fn take(&mut self, message: ServerJsonRpcMessage) {
        use ServerNotification::*;
        match (&message, &mut self.unanswered) {
            (JsonRpcMessage::Notification(sent), _) => {
                self.watch.count_unasked(MESSAGE_COST);
                if matches!(
                    sent.notification,
                    ToolListChangedNotification(_)
                        | PromptListChangedNotification(_)
                        | ResourceListChangedNotification(_)
                ) {
                    self.watch.note_change();
                }
            }
            (JsonRpcMessage::Request(_), _) => self.watch.count_unasked(MESSAGE_COST),
            (JsonRpcMessage::Response(answer), Some(unanswered)) => {
                _ = unanswered.remove(&answer.id)
            }
            (JsonRpcMessage::Error(failure), Some(unanswered)) => match &failure.id {
                Some(id) => _ = unanswered.remove(id),
                None if failure.error.code == ErrorCode::METHOD_NOT_FOUND => {}
                // So answers a server that has forgotten its session. rmcp would let each request wait.
                None => {
                    let fail = |id| JsonRpcMessage::error(failure.error.clone(), Some(id));
                    return self.ready.extend(unanswered.drain().map(fail));
                }
            },
            _ => {}
        }
        self.ready.push_back(message);
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let (JsonRpcMessage::Request(request), Some(unanswered)) =
            (&message, &mut self.unanswered)
        {
            unanswered.insert(request.id.clone());
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.ready.is_empty() {
            let Some(message) = self.watch.gone.run_until_cancelled(self.inner.receive()).await?
            else {
                // Before the greeting has succeeded, its own error says more.
                if self.watch.is_greeted.load(Ordering::Relaxed) {
                    self.watch.end(Gone::Closed);
                }
                return None;
            };
            self.take(message);
        }
        self.ready.pop_front()
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
