//! The only route from a sandbox to the network. Its listeners live in the sandbox and are served
//! from here, so no command needs a port of the host.
//!
//! Each command gets a `Gateway`. A connection takes these steps, and `route` is the place to start
//! reading:
//!
//! ```text
//! proxy    reads the request: HTTP, SOCKS (socks/), or our own helpers' protocol (own)
//! gate     decides the host, and raises an exit if it is not granted
//! route    resolves the name, checks the address, dials it or the user's proxy (upstream)
//! pump     carries a tunnel; plain relays one HTTP request; bound/ swaps secrets in
//! ```
//!
//! Beside that, `agent/` lends the user's SSH keys, `publish` serves a sandbox's port on the host,
//! and `web` sends Backstay's own fetches through a gateway. The manual's page is
//! `docs/reference/network.md`.

mod agent;
mod answer;
mod bound;
mod exit_requests;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gate;
mod head;
mod install_pass;
mod internet;
pub mod lending;
pub mod own;
mod plain;
mod proxy;
pub mod publish;
mod pump;
mod refusal;
mod route;
mod routes;
mod server_side;
pub mod serving;
mod socks;
mod streams;
#[cfg(test)]
mod tests;
mod upstream;
mod web;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio_util::sync::{CancellationToken, DropGuard};

pub use agent::HostKey;
pub use agent::keys::{LentKeys, SshServer, UnusableKey};
pub use agent::wire::take_ssh_string;
pub use bound::binding::{Binding, Kind};
pub use bound::{Audience, certificate};
pub use exit_requests::{ExitRequest, ExitRequests, Unneeded};
pub use gate::{Gate, Traffic, Trouble, Why};
pub use install_pass::{InstallPass, SeenIndex, Stage, Steering, Terms};
pub use publish::publish;
use routes::Routes;
use serving::listen;
pub use upstream::Upstream;
pub use web::{Web, install_crypto};

/// What one command's gateway is made of.
pub struct Setup {
    /// The proxy's password. Jobs share the sandbox's loopback, and must not borrow a call's hosts.
    pub password: String,
    pub gate: Gate,
    pub upstream: Upstream,
    pub lender: Arc<dyn lending::Lender>,
    /// The bound secrets that this command was granted.
    pub bindings: Vec<Binding>,
    /// The socket that the command sees, and the user's SSH agent if they have one.
    pub agent: Option<(UnixListener, Option<PathBuf>)>,
}

/// One command's proxy and lent logins. Every connection ends with it.
pub struct Gateway {
    routes: Arc<Routes>,
    _open: DropGuard,
}

impl Gateway {
    pub fn open(proxy: OwnedFd, setup: Setup) -> io::Result<Self> {
        Self::open_to(Box::new(internet::Real), proxy, setup)
    }

    fn open_to(
        internet: Box<dyn internet::Internet>,
        proxy: OwnedFd,
        setup: Setup,
    ) -> io::Result<Self> {
        let Setup { password, gate, upstream, lender, bindings, agent } = setup;
        let closing = CancellationToken::new();
        let routes = Arc::new(Routes {
            password,
            gate,
            upstream,
            internet,
            lender,
            bindings,
            tokens: Mutex::default(),
            closing: closing.clone(),
        });
        let gateway = Self { routes: routes.clone(), _open: closing.clone().drop_guard() };
        if let Some((listener, real)) = agent {
            agent::listen(listener, real, routes.clone())?;
        }
        listen(proxy.into(), closing, move |client| proxy::serve(client, routes.clone()))?;
        Ok(gateway)
    }

    pub fn gate(&self) -> &Gate {
        &self.routes.gate
    }
}
