//! Connections to a host that a granted secret or a lent token is bound to. The command holds only
//! a stand-in, and the value never enters the sandbox:
//!
//! ```text
//! command ── Authorization: Bearer standin… ──► proxy ── Authorization: Bearer VALUE ──► host
//! command ◄── the answer, with VALUE starred ── proxy ◄── the answer ─────────────────── host
//! ```
//!
//! To read the headers the proxy must end the command's TLS, with a certificate from `authority`.
//! It does so only for these hosts. Start with `Routes::carry`, and then `exchange`.

mod authority;
pub mod binding;
mod exchange;
pub mod tokens;
mod verifier;

use std::io::{self, Cursor};
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::sync::CancellationToken;

pub use authority::certificate;
pub use binding::Audience;
use binding::{Binding, Caller, Kind};
use exchange::Exchange;

use super::gate::Why;
use super::routes::Routes;
use super::streams::{Client, Server, Stream};
use super::{pump, upstream};
use crate::diagnostics::OrLog;
use crate::policy::exit::Grant;
use crate::protocol::Host;
use crate::sync::lock;

const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Tls,
    Plain,
    /// A plain request to the proxy, after which the client may mean another host.
    Proxied,
}

impl Routes {
    fn bindings_for(&self, host: &Host, caller: Caller) -> Vec<Binding> {
        let tokens = lock(&self.tokens);
        let is_secrets = self.bindings.iter().any(|binding| binding.hosts.contains(host));
        let lent = tokens.bindings().iter().filter(|_| caller == Caller::Borrower || is_secrets);
        self.bindings.iter().chain(lent).filter(|it| it.hosts.contains(host)).cloned().collect()
    }

    /// Off this machine a value travels only under TLS, unless it is the user's login for a plain URL.
    fn plain_bindings_for(&self, host: &Host) -> Vec<Binding> {
        let mut bindings = self.bindings_for(host, Caller::Borrower);
        bindings.retain(|binding| match &binding.kind {
            Kind::Secret => host.is_loopback(),
            Kind::Login(audience) => audience.is_plain,
        });
        bindings
    }

    pub(super) fn swaps_in_plain(&self, host: &Host) -> bool {
        !self.plain_bindings_for(host).is_empty()
    }

    /// Carries a tunnel or a forwarded connection.
    pub(super) async fn join(
        &self,
        client: Client,
        server: Server,
        host: &Host,
        caller: Caller,
    ) -> io::Result<()> {
        let outdated = match caller {
            Caller::Borrower => lock(&self.tokens).outdated(host),
            Caller::Other => CancellationToken::new(),
        };
        let end_of_pass = self.gate.end_of_pass(host).unwrap_or_default();
        tokio::select! {
            biased;
            () = outdated.cancelled() => Ok(()),
            () = end_of_pass.cancelled() => Ok(()),
            carried = self.carry(client, server, host, caller) => carried,
        }
    }

    async fn carry(
        &self,
        mut client: Client,
        server: Server,
        host: &Host,
        caller: Caller,
    ) -> io::Result<()> {
        let bindings = self.bindings_for(host, caller);
        if bindings.is_empty() {
            pump::join(client, server).await
        } else if client.fill_buf().await?.first() == Some(&TLS_HANDSHAKE) {
            let server = secure(host, server, &bindings).await;
            let client = authority::acceptor(host)?.accept(client).await?;
            self.converse(client, server, host, bindings, Arrival::Tls).await
        } else if self.swaps_in_plain(host) {
            self.converse(client, Ok(server), host, self.plain_bindings_for(host), Arrival::Plain)
                .await
        } else {
            pump::join(client, server).await
        }
    }

    /// Carries a plain request to the proxy, whose `head` has been read.
    pub(super) async fn swap_in_plain(
        &self,
        head: Vec<u8>,
        client: Client,
        server: Server,
        host: &Host,
    ) -> io::Result<()> {
        let (reading, writing) = tokio::io::split(client);
        let client = tokio::io::join(Cursor::new(head).chain(reading), writing);
        self.converse(client, Ok(server), host, self.plain_bindings_for(host), Arrival::Proxied)
            .await
    }

    async fn converse(
        &self,
        client: impl Stream,
        server: io::Result<Server>,
        host: &Host,
        bindings: Vec<Binding>,
        arrival: Arrival,
    ) -> io::Result<()> {
        let (sender, connection) = match server {
            Ok(server) => {
                let mut http = hyper::client::conn::http1::Builder::new();
                let opened = http.title_case_headers(true).handshake(TokioIo::new(server)).await;
                let (sender, connection) = opened.map_err(io::Error::other)?;
                (Ok(tokio::sync::Mutex::new(sender)), Some(connection))
            }
            Err(error) => (Err(Arc::new(error)), None),
        };
        let default_port = if arrival == Arrival::Tls { 443 } else { 80 };
        let exchange = Arc::new(Exchange::new(host.clone(), default_port, bindings, sender));
        let service = hyper::service::service_fn(|request| {
            let exchange = exchange.clone();
            async move {
                Ok::<_, io::Error>(exchange.pass(request).await.unwrap_or_else(|cause| {
                    exchange::refusal(
                        &self.gate.note(Grant::Host(host.clone()), Why::Failed(cause.to_string())),
                        &cause,
                    )
                }))
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.keep_alive(arrival != Arrival::Proxied)
            .title_case_headers(true)
            .auto_date_header(false);
        let mut serving = std::pin::pin!(http.serve_connection(TokioIo::new(client), service));
        if let Some(connection) = connection {
            tokio::select! {
                served = &mut serving => return served.map_err(io::Error::other),
                // The client learns of it as it would directly, and connects again.
                ended = connection => { ended.or_log(); serving.as_mut().graceful_shutdown(); }
            }
        }
        serving.await.map_err(io::Error::other)
    }
}

async fn secure(host: &Host, server: Server, bindings: &[Binding]) -> io::Result<Server> {
    let mut roots = Vec::new();
    for binding in bindings {
        match &binding.kind {
            Kind::Login(audience) => roots.extend(audience.roots.iter().cloned()),
            // What git trusts is not enough for a stored secret.
            Kind::Secret => return upstream::secure(host, server).await,
        }
    }
    if roots.is_empty() {
        return upstream::secure(host, server).await;
    }
    upstream::secure_with(verifier::config(roots)?, host, server).await
}
