//! The way to a host: decide, resolve, check the address, and dial that very address.
//!
//! A name is looked up only once it is allowed, since the lookup itself could carry data out. The
//! address that was checked is the one dialled, so a second lookup cannot lead into a private
//! network. Behind the user's own proxy the name is looked up here as well, for two seconds at
//! most, so that a private address can still be asked about.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::gate::{Trouble, Why};
use super::routes::Routes;
use super::streams::{Server, hung_up};
use super::upstream::Proxy;
use crate::diagnostics::OrLog;
use crate::policy::exit::Grant;
use crate::protocol::Host;

const PATIENCE: Duration = Duration::from_secs(30);
/// Behind a company proxy there is often no resolver that answers.
const PATIENCE_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// An address that does not answer holds up the next one only this long (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// How the client asked for its connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Tunnel,
    /// One HTTP request.
    Plain,
    /// A connection that the command made with no proxy in mind.
    Forward,
}

impl Routes {
    /// Decides `host` and connects to it. If a plain request has to go to the user's proxy, that
    /// proxy is returned too.
    pub(super) async fn reach(
        &self,
        host: &Host,
        manner: Manner,
        client: &TcpStream,
    ) -> Result<(Server, Option<Proxy>), Trouble> {
        let is_tunnel = manner == Manner::Tunnel;
        let gone = || async move {
            // A forwarded client believes that it is connected, and may close its side as soon as
            // it has sent all that it has.
            if manner == Manner::Forward {
                std::future::pending::<()>().await;
            }
            hung_up(client).await
        };
        self.gate.admit(host, None, is_tunnel, gone()).await?;
        let failed = |error: io::Error| {
            self.gate.note(Grant::Host(host.clone()), Why::Failed(error.to_string()))
        };
        let proxy = self.upstream.for_host(host, manner == Manner::Plain).map_err(failed)?;
        let found = match proxy {
            Some(_) => self.resolve(host, PATIENCE_BEHIND_PROXY).await.or_log().unwrap_or_default(),
            None => self.resolve(host, PATIENCE).await.map_err(failed)?,
        };
        self.gate.check_addresses(host, &found)?;
        let is_named = |address: &IpAddr| {
            let by_name = Host { name: "localhost".into(), port: host.port };
            self.gate.holds(&Host::at(*address, host.port))
                || (address.is_loopback() && self.gate.holds(&by_name))
        };
        let (mut open, private): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|address| host.may_dial(*address) || is_named(address));
        // A company proxy picks the address itself, so there no private one may go unasked.
        let to_ask = match proxy {
            Some(_) => private.len(),
            None => usize::from(open.is_empty()),
        };
        for address in private.into_iter().take(to_ask) {
            self.gate.admit(&Host::at(address, host.port), Some(host), is_tunnel, gone()).await?;
            open.push(address);
        }
        let connect = async {
            let Some(proxy) = proxy else { return Ok((self.dial(&open, host.port).await?, None)) };
            let through = async {
                let addresses = self.resolve(&proxy.host, PATIENCE).await?;
                let server = proxy.secure(self.dial(&addresses, proxy.host.port).await?).await?;
                if manner == Manner::Plain && proxy.speaks_http() {
                    return Ok((server, Some(proxy.clone())));
                }
                Ok((proxy.tunnel(server, host).await?, None))
            };
            through.await.map_err(|error| proxy.blame(&error))
        };
        let reached = within(PATIENCE, connect).await.map_err(failed)?;
        self.gate.reached(host);
        Ok(reached)
    }

    /// The host's addresses; never an empty list.
    async fn resolve(&self, host: &Host, patience: Duration) -> io::Result<Vec<IpAddr>> {
        // RFC 6761 keeps `localhost` and `invalid` from every name server.
        let found = match (host.address(), host.name.rsplit('.').next()) {
            (Some(address), _) => Ok(vec![address]),
            (_, Some("localhost")) => {
                Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
            }
            (_, Some("invalid")) => Ok(Vec::new()),
            _ => within(patience, self.internet.resolve(&host.name)).await,
        };
        match found {
            Ok(found) if found.is_empty() => {
                Err(io::Error::other(format!("{} has no address", host.name)))
            }
            Ok(found) => Ok(found.iter().map(IpAddr::to_canonical).collect()),
            Err(error) => Err(io::Error::other(format!("cannot resolve {}: {error}", host.name))),
        }
    }

    async fn dial(&self, addresses: &[IpAddr], port: u16) -> io::Result<Server> {
        let mut rest = addresses.iter().map(|address| SocketAddr::new(*address, port));
        let mut attempts = FuturesUnordered::new();
        let mut errors = Vec::new();
        loop {
            if let Some(address) = rest.next() {
                attempts.push(self.internet.dial(address).map(move |dialled| (address, dialled)));
            }
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Some((_, Ok(server))) => return Ok(server),
                    Some((address, Err(error))) => errors.push(format!("{address}: {error}")),
                    None => return Err(io::Error::other(errors.join("; "))),
                },
                () = sleep(HEAD_START), if rest.len() > 0 => {}
            }
        }
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::other(format!("no answer in {} s", patience.as_secs()));
    timeout(patience, work).await.map_err(late)?
}
