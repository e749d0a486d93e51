//! Backstay's own requests on a model's behalf. They pass the same proxy and gate as a command's.
//!
//! They reach that proxy on a loopback port of the host, so it takes a random password.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use reqwest::{Client, Proxy, redirect};
use tokio_util::sync::CancellationToken;

use super::gate::Gate;
use super::lending::{Answer, Lender, Loan};
use super::upstream::{self, Upstream};
use super::{Gateway, Setup};

/// An HTTP client with a gateway of its own. Every connection ends with it.
pub struct Web {
    /// Follows no redirect. Use it on `serving::runtime`.
    pub client: Client,
    gateway: Gateway,
}

struct NoLogins;

impl Lender for NoLogins {
    fn lend(&self, _: &Loan, _: &CancellationToken) -> Answer {
        Err("no login is lent here".into())
    }
}

/// Must come before an HTTP client is built that brings no TLS settings of its own.
pub fn install_crypto() {
    // This fails only when a provider is installed already.
    Arc::unwrap_or_clone(upstream::provider()).install_default().ok();
}

impl Web {
    pub fn open(gate: Gate, upstream: Upstream) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let password = crate::secrets::random::password()?;
        let proxy = Proxy::all(format!("http://{}", listener.local_addr()?))
            .map_err(io::Error::other)?
            .basic_auth("backstay", &password);
        install_crypto();
        let builder = Client::builder()
            .user_agent(concat!("backstay/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .proxy(proxy);
        let client = builder.build().map_err(io::Error::other)?;
        let lender = Arc::new(NoLogins);
        let setup = Setup { password, gate, upstream, lender, bindings: Vec::new(), agent: None };
        Ok(Self { client, gateway: Gateway::open(listener.into(), setup)? })
    }

    pub fn gate(&self) -> &Gate {
        self.gateway.gate()
    }
}
