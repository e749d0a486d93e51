//! The public hosts that an install reaches with no question.
//!
//! A package's script runs as the same user as its installer, so it can read the installer's password, take
//! its sockets, or write the files that it reads next. To tell their processes apart would therefore prove
//! nothing. Instead the pass is a span of time: the supervisor opens it when the installer starts, and ends
//! it before the first code that is not the installer's may run.
//!
//! ```text
//! Watched            Installing                    Over
//! the line starts    the installer starts          other code is about to run
//!                    |<------ public hosts ------->|
//! ```
//!
//! Tunnels end with the pass, except those to the package index. So a git dependency that is first
//! needed after a build is an exit.
//!
//! If the user's config names no index, the first hosts that a full pass lets through become the
//! index. They stay open for the whole line if that install's inputs held no URL. Otherwise they
//! are open only to the installer, since the project may have chosen them.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::policy::install::Watch;
use crate::protocol::Host;
use crate::sync::lock;

/// The hosts of one installer's default index, as this conversation has seen it use them.
pub type SeenIndex = Arc<Mutex<Vec<IndexHost>>>;

#[derive(Clone)]
pub struct IndexHost {
    host: Host,
    /// No file of the project could have named it, so a package's scripts may reach it too.
    is_certain: bool,
}

/// Who could have chosen the hosts that an installer is about to ask.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Steering {
    /// Its inputs only name packages.
    Nobody,
    /// They may name hosts, and are as the user left them.
    Project,
    /// A command has had a hand in them, and could have put what it read into a URL.
    #[default]
    Command,
}

/// What the assessment of an install line has settled about its pass.
#[derive(Default)]
pub struct Terms {
    /// `None` if the line could run other code unseen, so that the pass never opens.
    pub watch: Option<Watch>,
    pub steering: Steering,
    pub index: SeenIndex,
    /// The installer's first so many hosts are its index. It is 0 if the user's config names the index.
    pub index_hosts: usize,
}

/// How far an install line has come, as its supervisor reports.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, serde::Serialize, serde::Deserialize)]
pub enum Stage {
    /// No supervisor has spoken, and perhaps there is none.
    Unwatched,
    /// The line runs, and has yet to start its installer.
    Watched,
    Installing,
    /// Code that is not the installer's may have run.
    Over,
}

pub struct InstallPass {
    pub terms: Terms,
    /// Only the supervisor knows it, so no command can open the pass.
    pub key: String,
    stage: Mutex<Stage>,
    ended: CancellationToken,
    /// The hosts that it has let through, in order.
    passed: Mutex<Vec<Host>>,
}

impl InstallPass {
    pub fn new(terms: Terms) -> std::io::Result<Self> {
        Ok(Self {
            terms,
            key: crate::secrets::random::password()?,
            stage: Mutex::new(Stage::Unwatched),
            ended: CancellationToken::new(),
            passed: Mutex::default(),
        })
    }

    /// Whether the line was watched to its end, and ran neither an installer nor any code but the user's.
    pub fn saw_only_set_up(&self) -> bool {
        self.stage() == Stage::Watched
    }

    fn stage(&self) -> Stage {
        *lock(&self.stage)
    }

    /// Moves on to `next`, if `key` is the supervisor's. A stage is never taken back.
    pub(super) fn advance(&self, key: &str, next: Stage) {
        let mut stage = lock(&self.stage);
        if blake3::hash(key.as_bytes()) == blake3::hash(self.key.as_bytes()) && next > *stage {
            *stage = next;
        }
        if *stage == Stage::Over {
            self.ended.cancel();
        }
    }

    fn in_index(&self, host: &Host) -> Option<IndexHost> {
        lock(&self.terms.index).iter().find(|known| known.host == *host).cloned()
    }

    pub(super) fn covers(&self, host: &Host) -> bool {
        let is_open = self.stage() == Stage::Installing;
        match self.in_index(host) {
            Some(known) => known.is_certain || is_open,
            None => is_open && self.terms.steering != Steering::Command,
        }
    }

    pub(super) fn has_passed(&self, host: &Host) -> bool {
        lock(&self.passed).contains(host)
    }

    pub(super) fn note_passed(&self, host: &Host) {
        let mut passed = lock(&self.passed);
        passed.push(host.clone());
        let mut index = lock(&self.terms.index);
        let is_early = passed.len() <= self.terms.index_hosts;
        if is_early
            && index.len() < self.terms.index_hosts
            && !index.iter().any(|it| it.host == *host)
        {
            let is_certain = self.terms.steering == Steering::Nobody;
            index.push(IndexHost { host: host.clone(), is_certain });
        }
    }

    /// Tunnels to the index outlast the pass, since an installer builds one package while it fetches the next.
    pub(super) fn end_for(&self, host: &Host) -> Option<CancellationToken> {
        (self.has_passed(host) && self.in_index(host).is_none()).then(|| self.ended.clone())
    }
}
