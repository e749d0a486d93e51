//! One server's life, on a thread of its own, so that nothing waits for a slow one.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rmcp::service::{Peer, RoleClient};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::link::{Gone, Keeper, Link, Opened};
use super::offer::Offer;
use crate::config::{BackendName, McpServer, NetworkMode};
use crate::diagnostics::OrLog;
use crate::net;
use crate::policy::exit::Grant;
use crate::sandbox::{self, Cut};
use crate::secrets::scrub;
use crate::sync::lock;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::output::Tail;

/// A first start may download the server.
const PATIENCE: Duration = Duration::from_secs(120);
/// For a process that has closed its output to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// The shell's exit status.
const NOT_FOUND: i32 = 127;
const MAX_PAGES: usize = 20;
const MAX_QUOTED: usize = 1000;

/// The settings that a running server cannot follow.
pub type Terms = (BackendName, NetworkMode);

pub struct Connection {
    pub config: McpServer,
    pub writes: bool,
    pub terms: Terms,
    pub beyond: Vec<Grant>,
    pub started: Instant,
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    log: Mutex<Tail>,
    stop: CancellationToken,
}

#[derive(Clone, Default)]
pub enum State {
    #[default]
    Starting,
    Ready(Peer<RoleClient>, Arc<[Offer]>),
    /// It never was ready.
    Failed(String),
    Ended(String),
}

impl State {
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready(..))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("still starting; its tools come when it is ready"),
            Self::Ready(_, offers) => {
                let names: Vec<&str> = offers.iter().map(|offer| &*offer.own_name).collect();
                write!(f, "ready, with the tools: {}", names.join(", "))
            }
            Self::Failed(why) => write!(f, "failed to start: {why}"),
            Self::Ended(why) => write!(f, "gone until the next turn: {why}"),
        }
    }
}

impl Connection {
    pub(super) fn start(
        name: &str,
        config: &McpServer,
        writes: bool,
        terms: Terms,
        opened: Result<Opened, Failure>,
    ) -> Self {
        let shared = Arc::new(Shared::default());
        let mut beyond = Vec::new();
        let thread = opened.map_err(|failure| Outcome::from(failure).output).and_then(|opened| {
            let shared = shared.clone();
            let name = name.to_owned();
            beyond = opened.beyond;
            let live = move || shared.live(&name, opened.link, opened.keeper);
            std::thread::Builder::new().name("mcp".into()).spawn(live).map_err(|it| it.to_string())
        });
        let thread = thread.map_err(|why| *lock(&shared.state) = State::Failed(why)).ok();
        let config = config.clone();
        let started = Instant::now();
        Self { config, writes, terms, beyond, started, shared, thread: Mutex::new(thread) }
    }

    pub fn state(&self) -> State {
        lock(&self.shared.state).clone()
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.state(), State::Starting | State::Ready(..))
    }

    /// What it has written to its standard error since the last time, with the sandbox's blocks.
    pub fn take_log(&self) -> String {
        self.shared.take_log()
    }

    /// Returns once its processes are gone.
    pub fn stop(&self) {
        self.shared.stop.cancel();
        lock(&self.thread).take().and_then(|thread| thread.join().or_warn());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn live(&self, name: &str, link: Link, keeper: Keeper) {
        let talk = |linger| {
            let runtime = net::serving::runtime().map_err(Gone::Io);
            let talking = self.stop.run_until_cancelled(async {
                let Err(why) = self.talk(name, link).await;
                tokio::time::sleep(linger).await;
                why
            });
            let why = runtime.map_or_else(Some, |runtime| runtime.block_on(talking));
            self.stop.cancel();
            why.unwrap_or(Gone::Stopped).to_string()
        };
        let why = match keeper {
            Keeper::Proxy(web) => {
                let why = talk(Duration::ZERO);
                web.gate().troubles_since(0).pop().map_or(why, |trouble| trouble.to_string())
            }
            Keeper::Process { process, errors, view } => std::thread::scope(|scope| {
                let talking = scope.spawn(|| talk(LAST_WORDS));
                // A server has had its notice, as the end of its input.
                let process = process.killed_by(&self.stop);
                let finished = process
                    .wait(Some(errors), None, &self.stop, &mut |it| lock(&self.log).push(it));
                self.stop.cancel();
                let why = talking.join().unwrap_or_default();
                let log = self.take_log();
                let closed = sandbox::closed_paths_met(&view, &finished, "", &log);
                lock(&self.log).push(log.as_bytes());
                match finished.cut {
                    None if let Some(path) = closed.first() => format!(
                        "it ended with exit status {}, and {} is closed to it; add that to sandbox.read_roots",
                        finished.status,
                        view.workspace.dirs.show(path)
                    ),
                    None if finished.status == NOT_FOUND => format!(
                        "it ended with exit status {NOT_FOUND}, so a program is missing; correct `command`, or install it where commands run"
                    ),
                    None => format!("it ended with exit status {}", finished.status),
                    Some(Cut::Fault(fault)) => fault,
                    Some(Cut::Limit(_)) => "it went over one of sandbox.limits".to_owned(),
                    Some(_) => why,
                }
            }),
        };
        let why = scrub::output(&why);
        let why = format!("{}\n{}", &why[..why.floor_char_boundary(MAX_QUOTED)], self.take_log());
        let mut state = lock(&self.state);
        let ended = if matches!(*state, State::Starting) { State::Failed } else { State::Ended };
        *state = ended(why.trim_end().to_owned());
    }

    /// Ends only with the reason why the server is gone.
    async fn talk(&self, name: &str, link: Link) -> Result<std::convert::Infallible, Gone> {
        let greeting = async {
            let service = link.greet().await?;
            let listed = service.peer().list_all_tools_with_max_pages(MAX_PAGES).await;
            let listed = listed.map_err(Gone::NoTools)?;
            Ok::<_, Gone>((service, listed.items))
        };
        let late = |_| Gone::Silent(PATIENCE);
        let (service, tools) = timeout(PATIENCE, greeting).await.map_err(late)??;
        let offers = tools.iter().map(|tool| Offer::of(name, tool)).collect();
        self.take_log();
        *lock(&self.state) = State::Ready(service.peer().clone(), offers);
        service.waiting().await.or_log();
        Err(Gone::Closed)
    }

    fn take_log(&self) -> String {
        let bytes = std::mem::take(&mut *lock(&self.log)).bytes();
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_QUOTED)..]).trim().to_owned()
    }
}
