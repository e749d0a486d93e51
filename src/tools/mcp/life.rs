//! What one server's thread does: it greets the server, keeps its lists fresh, and says why it is gone.

use std::convert::Infallible;
use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::SubscriptionFilter;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::Service;
use super::greeting;
use super::link::{Keeper, Link};
use super::listing::Listing;
use super::watch::{Gone, Watch};
use crate::config::McpServer;
use crate::diagnostics::OrLog;
use crate::net::{self, ExitRequest};
use crate::planner::View;
use crate::policy::exit::Grant;
use crate::sandbox::{self, Cut, Finished};
use crate::secrets::scrub;
use crate::sync::lock;
use crate::text::clipped;
use crate::tools::output::Tail;

/// For a start. One that may download the server waits for the user's answer too.
const PATIENCE: Duration = Duration::from_secs(120);
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(600);
/// For a process that has closed its output to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);
/// The shell's exit status.
const NOT_FOUND: i32 = 127;
const MAX_QUOTED: usize = 1000;

/// What the thread and the `Connection` share.
pub(super) struct Life {
    pub name: String,
    pub config: McpServer,
    pub state: Mutex<State>,
    /// Hears of each change of state.
    changed: Arc<Notify>,
    log: Mutex<Tail>,
    pub watch: Arc<Watch>,
    /// The hosts that it wants while it starts. `None` once it is ready, or if it downloads nothing.
    pub exit_queue: Mutex<Option<UnboundedReceiver<ExitRequest>>>,
    pub stop: CancellationToken,
}

#[derive(Clone)]
pub enum State {
    Starting,
    Ready(Arc<Service>, Arc<Listing>),
    /// It never was ready.
    Failed(String),
    Ended(String),
}

impl State {
    pub fn is_starting(&self) -> bool {
        matches!(self, Self::Starting)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready(..))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("still starting; its tools come when it is ready"),
            Self::Ready(_, listing) => write!(f, "ready, with {listing}"),
            Self::Failed(why) => write!(f, "failed to start: {why}"),
            Self::Ended(why) => write!(f, "gone until the next turn: {why}"),
        }
    }
}

impl Life {
    pub fn new(name: &str, config: &McpServer, changed: Arc<Notify>) -> Self {
        Self {
            name: name.to_owned(),
            config: config.clone(),
            state: Mutex::new(State::Starting),
            changed,
            log: Mutex::default(),
            watch: Arc::default(),
            exit_queue: Mutex::default(),
            stop: CancellationToken::new(),
        }
    }

    pub fn enter(&self, state: State) {
        *lock(&self.state) = state;
        self.changed.notify_one();
    }

    pub fn live(&self, link: Link, keeper: Keeper) {
        let has_process = matches!(keeper, Keeper::Process { .. });
        let talk = || {
            let talking = async {
                if let Some(Err(why)) = self.watch.gone.run_until_cancelled(self.talk(link)).await {
                    self.watch.end(why);
                }
                if has_process && !self.is_given_up() {
                    sleep(LAST_WORDS).await;
                }
            };
            match net::serving::runtime() {
                Ok(runtime) => drop(runtime.block_on(self.stop.run_until_cancelled(talking))),
                Err(error) => self.watch.end(Gone::Broken(error.to_string())),
            }
            self.stop.cancel();
        };
        let why = match keeper {
            Keeper::Proxy(web) => {
                talk();
                web.gate().troubles_since(0).pop().map(|trouble| trouble.to_string())
            }
            Keeper::Process { process, errors, view } => std::thread::scope(|scope| {
                scope.spawn(talk);
                let mut hear = |bytes: &[u8]| {
                    self.watch.count_unasked(bytes.len());
                    lock(&self.log).push(bytes);
                };
                let finished =
                    process.killed_by(&self.stop).wait(Some(errors), None, &self.stop, &mut hear);
                self.stop.cancel();
                self.why_it_ended(finished, &view)
            }),
        };
        self.watch.end(Gone::Closed);
        let why = why
            .filter(|_| !self.is_given_up())
            .unwrap_or_else(|| self.watch.why_gone().to_string());
        let why = format!("{}\n{}", clipped(&scrub::output(&why), MAX_QUOTED), self.take_log());
        let was_ready = lock(&self.state).is_ready();
        let ended = if was_ready { State::Ended } else { State::Failed };
        self.enter(ended(why.trim_end().to_owned()));
    }

    /// Whether we have closed its pipes for a fault, so that how its process ends tells nothing.
    fn is_given_up(&self) -> bool {
        matches!(self.watch.why_gone(), Gone::Flood | Gone::Stalled)
    }

    /// `None` if it was we who ended the process.
    fn why_it_ended(&self, finished: Finished, view: &View) -> Option<String> {
        let log = self.take_log();
        let closed = sandbox::closed_paths_met(view, &finished, "", &log);
        lock(&self.log).push(log.as_bytes());
        let ended = format!("it ended with exit status {}", finished.status);
        let host = finished.traffic.troubles.iter().find_map(|trouble| match &trouble.wanted {
            Grant::Host(host) if !matches!(trouble.why, net::Why::Failed(_)) => Some(host),
            _ => None,
        });
        Some(match finished.cut {
            None if let Some(host) = host => {
                format!("{ended}, and was not let through to {host}; add that to its `hosts`")
            }
            None if let Some(path) = closed.first() => {
                format!(
                    "{ended}, and {} is closed to it; add that to sandbox.read_roots",
                    view.workspace.dirs.show(path)
                )
            }
            None if finished.status == NOT_FOUND => {
                format!(
                    "{ended}, so a program is missing; correct `command`, or install it where commands run"
                )
            }
            // A server that was found wanting ends well once its input is closed.
            None if finished.status == 0
                && matches!(self.watch.why_gone(), Gone::NoServer(_) | Gone::NoTools(_)) =>
            {
                return None;
            }
            None => ended,
            Some(Cut::Fault(fault)) => fault,
            Some(Cut::Limit(_)) => "it went over one of sandbox.limits".to_owned(),
            Some(_) => return None,
        })
    }

    /// Ends only with the reason why the server is gone.
    async fn talk(&self, link: Link) -> Result<Infallible, Gone> {
        let patience = if lock(&self.exit_queue).is_some() { DOWNLOAD_PATIENCE } else { PATIENCE };
        let starting = async {
            let service = Arc::new(greeting::greet(&self.name, &link, &self.watch).await?);
            self.watch.is_greeted.store(true, Ordering::Relaxed);
            let listing = Listing::fetch(&self.name, &self.config, service.peer()).await?;
            Ok::<_, Gone>((service, listing))
        };
        let (service, listing) =
            timeout(patience, starting).await.map_err(|_| Gone::Silent(patience))??;
        self.take_log();
        lock(&self.exit_queue).take();
        self.enter(State::Ready(service.clone(), listing.into()));

        let relist = async || {
            let fetched =
                timeout(PATIENCE, Listing::fetch(&self.name, &self.config, service.peer())).await;
            if let Some(listing) = fetched.or_log().and_then(OrLog::or_log) {
                self.enter(State::Ready(service.clone(), listing.into()));
            }
        };
        let keeping_up = async {
            loop {
                self.watch.relist(relist()).await;
                sleep(BETWEEN_LISTINGS).await;
            }
        };
        futures_util::future::join(keeping_up, subscribe(&service)).await.0
    }

    pub fn take_log(&self) -> String {
        let bytes = std::mem::take(&mut *lock(&self.log)).bytes();
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_QUOTED)..]).trim().to_owned()
    }
}

/// In the newest protocol a server tells of changes only to a client that listens. `Watch` hears them.
async fn subscribe(service: &Service) {
    if service.peer().peer_info().is_none_or(|info| info.protocol_version.has_initialize()) {
        return;
    }
    let mut wanted = SubscriptionFilter::default();
    wanted.tools_list_changed = Some(true);
    wanted.prompts_list_changed = Some(true);
    wanted.resources_list_changed = Some(true);
    let Some(mut changes) = service.peer().listen(wanted).await.or_log() else { return };
    while let Ok(Some(_)) = changes.next().await {}
}
