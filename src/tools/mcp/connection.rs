//! The handle of one server. Its life runs on a thread of its own, so that nothing waits for a slow one.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use tokio::sync::Notify;

use super::life::{Life, State};
use super::link::Opened;
use super::listing::Listing;
use super::watch::{Gone, Watch};
use crate::config::{BackendName, McpServer, NetworkMode};
use crate::diagnostics::OrLog;
use crate::net::ExitRequest;
use crate::policy::exit::Grant;
use crate::sync::lock;
use crate::tools::outcome::{Failure, Outcome};

/// The settings that a running server cannot follow.
pub type Terms = (BackendName, NetworkMode);

pub struct Connection {
    pub writes: bool,
    pub terms: Terms,
    pub beyond: Vec<Grant>,
    started: Instant,
    life: Arc<Life>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Connection {
    pub(super) fn start(
        name: &str,
        config: &McpServer,
        writes: bool,
        terms: Terms,
        opened: Result<Opened, Failure>,
        changed: Arc<Notify>,
    ) -> Self {
        let life = Arc::new(Life::new(name, config, changed));
        let mut beyond = Vec::new();
        let thread = opened.map_err(|failure| Outcome::from(failure).output).and_then(|opened| {
            let life = life.clone();
            beyond = opened.beyond;
            *lock(&life.exit_queue) = opened.exit_queue;
            let live = move || life.live(opened.link, opened.keeper);
            std::thread::Builder::new().name("mcp".into()).spawn(live).map_err(|it| it.to_string())
        });
        let thread = thread.map_err(|why| life.enter(State::Failed(why))).ok();
        Self { writes, terms, beyond, started: Instant::now(), life, thread: Mutex::new(thread) }
    }

    pub fn name(&self) -> &str {
        &self.life.name
    }

    pub fn config(&self) -> &McpServer {
        &self.life.config
    }

    pub fn state(&self) -> State {
        lock(&self.life.state).clone()
    }

    pub fn listing(&self) -> Option<Arc<Listing>> {
        let State::Ready(_, listing) = self.state() else { return None };
        Some(listing)
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.state(), State::Starting | State::Ready(..))
    }

    /// Since when it has been starting, or listing what it has changed.
    pub fn busy_since(&self) -> Option<Instant> {
        match self.state() {
            State::Starting => Some(self.started),
            State::Ready(..) => self.life.watch.stale_since(),
            _ => None,
        }
    }

    /// For one that has failed: whether another try would cost little.
    pub(super) fn has_failed_quickly(&self) -> bool {
        !matches!(self.life.watch.why_gone(), Gone::Silent(_) | Gone::Flood)
    }

    /// Whether its start has asked for a host, and nobody has taken that up.
    pub fn wants_exit(&self) -> bool {
        lock(&self.life.exit_queue).as_ref().is_some_and(|queue| !queue.is_empty())
    }

    pub(super) fn next_exit(&self) -> Option<ExitRequest> {
        lock(&self.life.exit_queue).as_mut()?.try_recv().ok()
    }

    pub(super) fn watch(&self) -> &Watch {
        &self.life.watch
    }

    /// What it has written to its standard error since the last time, with the sandbox's blocks.
    pub fn take_log(&self) -> String {
        self.life.take_log()
    }

    /// Returns once its processes are gone, and its state says why.
    pub(super) fn end(&self, why: Gone) {
        self.life.watch.end(why);
        lock(&self.thread).take().and_then(|thread| thread.join().or_warn());
    }

    pub fn stop(&self) {
        self.life.stop.cancel();
        self.end(Gone::Stopped);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop();
    }
}
