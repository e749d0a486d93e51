//! A conversation's MCP servers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use super::catalog::ServerEntry;
use super::connection::Connection;
use super::life::State;
use super::listing::Listing;
use super::offer::Offer;
use crate::config::mcp::server::slug;
use crate::sync::lock;
use crate::tools::outcome::Failure;

#[derive(Default)]
pub struct Servers {
    pub(super) running: Mutex<BTreeMap<String, Arc<Connection>>>,
    /// Hears when one gets ready, changes its lists or ends.
    pub changed: Arc<Notify>,
}

impl Servers {
    pub fn all(&self) -> BTreeMap<String, Arc<Connection>> {
        lock(&self.running).clone()
    }

    /// Like a job, such a one can change files between calls.
    pub fn has_writers(&self) -> bool {
        self.all().values().any(|it| it.writes && it.is_alive())
    }

    pub fn runs(&self, entry: &ServerEntry) -> bool {
        self.all().get(&entry.name).is_some_and(|it| it.is_alive() && *it.config() == entry.server)
    }

    /// Those that have been starting, or listing a change, for less than `patience`.
    pub fn awaited(&self, patience: Duration) -> Vec<String> {
        let is_awaited =
            |it: &Connection| it.busy_since().is_some_and(|since| since.elapsed() < patience);
        self.all().into_iter().filter(|(_, it)| is_awaited(it)).map(|(name, _)| name).collect()
    }

    /// Whether one that was ready has ended since.
    pub fn has_lost_one(&self) -> bool {
        self.all().values().any(|it| matches!(it.state(), State::Ended(_)))
    }

    /// Those of the servers that are ready, by name.
    pub fn listings(&self) -> BTreeMap<String, Arc<Listing>> {
        self.all().into_iter().filter_map(|(name, it)| Some((name, it.listing()?))).collect()
    }

    pub fn offers(&self) -> Vec<Offer> {
        self.listings().values().flat_map(|listing| listing.tools.clone()).collect()
    }

    pub fn states(&self) -> BTreeMap<String, State> {
        self.all().into_iter().map(|(name, connection)| (name, connection.state())).collect()
    }

    /// By its own name, or by the one that it has among tools.
    pub fn named(&self, server: &str) -> Result<Arc<Connection>, Failure> {
        let all = self.all();
        let found = all.get(server).or_else(|| all.values().find(|it| slug(it.name()) == server));
        found.cloned().ok_or_else(|| {
            let names: Vec<&str> = all.keys().map(String::as_str).collect();
            format!("no MCP server {server} is running; there are: {}", names.join(", ")).into()
        })
    }

    pub fn find(&self, tool: &str) -> Result<(Arc<Connection>, Offer), Failure> {
        let found = self.all().into_values().find_map(|connection| {
            let offer =
                connection.listing()?.tools.iter().find(|offer| offer.name == tool)?.clone();
            Some((connection, offer))
        });
        found
            .ok_or_else(|| format!("the server of {tool} has ended, or no longer offers it").into())
    }
}
