//! A conversation's MCP servers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::catalog::ServerEntry;
use super::connection::{Connection, State};
use super::offer::Offer;
use crate::sync::lock;
use crate::tools::outcome::Failure;

#[derive(Default)]
pub struct Servers(pub(super) Mutex<BTreeMap<String, Arc<Connection>>>);

impl Servers {
    pub fn all(&self) -> BTreeMap<String, Arc<Connection>> {
        lock(&self.0).clone()
    }

    /// Like a job, such a one can change files between calls.
    pub fn has_writers(&self) -> bool {
        self.all().values().any(|it| it.writes && it.is_alive())
    }

    pub fn runs(&self, entry: &ServerEntry) -> bool {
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

    pub fn states(&self) -> BTreeMap<String, State> {
        self.all().into_iter().map(|(name, connection)| (name, connection.state())).collect()
    }

    pub fn find(&self, tool: &str) -> Result<(Arc<Connection>, Offer), Failure> {
        let found = self.all().into_values().find_map(|connection| {
            let State::Ready(_, offers) = connection.state() else { return None };
            Some((connection, offers.iter().find(|offer| offer.name == tool)?.clone()))
        });
        found.ok_or_else(|| {
            format!("the server of {tool} has ended; the next turn starts it again").into()
        })
    }
}
