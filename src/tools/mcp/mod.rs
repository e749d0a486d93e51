//! A conversation's MCP servers.

pub mod call;
pub mod catalog;
mod connection;
mod grants;
mod link;
mod offer;
mod pipes;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use catalog::Entry;
use connection::{Connection, State};
pub use offer::Offer;

use super::Toolbox;
use crate::problem::Problem;
use crate::sandbox::guard::Quarantined;
use crate::sandbox::{Scope, Site};
use crate::sync::lock;

#[derive(Default)]
pub struct Servers(Mutex<BTreeMap<String, Arc<Connection>>>);

/// What becomes of the servers that have write grants.
#[derive(Clone, Copy, PartialEq)]
pub enum Writers {
    /// No turn has begun, so undo would miss their changes.
    Wait,
    ReadOnly,
    Start,
}

impl Servers {
    fn all(&self) -> BTreeMap<String, Arc<Connection>> {
        lock(&self.0).clone()
    }

    /// Like a job, such a one can change files between calls.
    pub fn has_writers(&self) -> bool {
        self.all().values().any(|it| it.writes && it.is_alive())
    }

    pub fn runs(&self, entry: &Entry) -> bool {
        self.all().get(&entry.name).is_some_and(|it| it.is_alive() && it.config == entry.server)
    }

    /// Those that have been starting for less than `patience`.
    pub fn awaited(&self, patience: Duration) -> Vec<String> {
        let is_awaited = |it: &Connection| {
            matches!(it.state(), State::Starting) && it.started.elapsed() < patience
        };
        self.all().into_iter().filter(|(_, it)| is_awaited(it)).map(|(name, _)| name).collect()
    }

    pub fn offers(&self) -> Vec<Offer> {
        let of = |connection: &Arc<Connection>| match connection.state() {
            State::Ready(_, offers) => offers.to_vec(),
            _ => Vec::new(),
        };
        self.all().values().flat_map(of).collect()
    }

    /// Each server's state in words, which are an `Err` unless it is ready.
    pub fn states(&self) -> BTreeMap<String, Result<String, String>> {
        let describe = |connection: &Connection| match connection.state() {
            State::Starting => Err("still starting; its tools come when it is ready".to_owned()),
            State::Ready(_, offers) => {
                let names: Vec<&str> = offers.iter().map(|offer| &*offer.own_name).collect();
                Ok(format!("ready, with the tools: {}", names.join(", ")))
            }
            State::Failed(why) => Err(format!("failed to start: {why}")),
            State::Ended(why) => Err(format!("gone until the next turn: {why}")),
        };
        self.all().into_iter().map(|(name, it)| (name, describe(&it))).collect()
    }

    fn find(&self, tool: &str) -> Result<(Arc<Connection>, Offer), String> {
        let found = self.all().into_values().find_map(|connection| {
            let State::Ready(_, offers) = connection.state() else { return None };
            Some((connection, offers.iter().find(|offer| offer.name == tool)?.clone()))
        });
        found
            .ok_or_else(|| format!("the server of {tool} has ended; the next turn starts it again"))
    }
}

impl Toolbox {
    /// Makes the running servers those of `entries`. It waits for no answer.
    pub fn sync_servers(
        &self,
        entries: &[Entry],
        (site, writers): (&Site, Writers),
        stop: &CancellationToken,
    ) -> Result<Vec<Quarantined>, Problem> {
        let writes = |entry: &Entry| writers != Writers::ReadOnly && !entry.server.write.is_empty();
        let terms = (site.settings.sandbox.backend, site.settings.network.mode);
        let wanted = || entries.iter().filter(|entry| entry.hold.is_none());
        // One that never came up is not tried again, or it would hold up every turn.
        self.stop_servers_but(|name, running| {
            !matches!(running.state(), State::Ended(_))
                && running.terms == terms
                && wanted().any(|it| {
                    (&*it.name, &it.server, writes(it)) == (name, &running.config, running.writes)
                })
        });
        let (running, mut planted) = (self.mcp.all(), Vec::new());
        for entry in wanted().filter(|entry| !running.contains_key(&entry.name)) {
            let start = || {
                let opened = link::open(self, &entry.server, site, writes(entry));
                let connection =
                    Connection::start(&entry.name, &entry.server, (writes(entry), terms), opened);
                lock(&self.mcp.0).insert(entry.name.clone(), Arc::new(connection));
            };
            if !writes(entry) {
                start();
            } else if writers == Writers::Start {
                self.outset();
                let (scope, has_jobs) = (Scope::default(), || self.has_jobs());
                let (_, aftermath) =
                    self.oversight.around(&self.sandbox, scope, &[], &has_jobs, stop, start)?;
                planted.extend(aftermath.quarantined);
            }
        }
        Ok(planted)
    }

    /// The next turn starts them again.
    pub fn stop_writing_servers(&self) {
        self.stop_servers_but(|_, connection| !connection.writes);
    }

    fn stop_servers_but(&self, stays: impl Fn(&str, &Connection) -> bool) {
        let gone: Vec<_> = lock(&self.mcp.0).extract_if(.., |name, it| !stays(name, it)).collect();
        gone.iter().for_each(|(_, connection)| connection.stop());
        if gone.iter().any(|(_, connection)| connection.writes) && !self.has_jobs() {
            self.oversight.undo.jobs_ended();
        }
    }
}
