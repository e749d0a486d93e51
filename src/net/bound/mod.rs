//! Connections to a host that a granted secret is bound to. Only these are opened, so that a stand-in in a
//! request's headers can become the value, which so never enters the sandbox.

mod authority;
mod exchange;

use std::io::{self, Cursor};
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

pub use authority::certificate;
use exchange::Exchange;

use super::{Client, Routes, Server, Stream, Why, pump, upstream};
use crate::policy::exit::Grant;
use crate::policy::host::Host;

const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Clone)]
pub struct Binding {
    pub stand_in: String,
    pub value: String,
    pub hosts: Vec<Host>,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Tls,
    Plain,
    /// A plain request to the proxy, after which the client may mean another host.
    Proxied,
}

impl Routes {
    fn is_bound(&self, host: &Host) -> bool {
        self.bindings.iter().any(|binding| binding.hosts.contains(host))
    }

    /// Off this machine, a value travels only under TLS.
    pub(super) fn swaps_in_plain(&self, host: &Host) -> bool {
        host.is_loopback() && self.is_bound(host)
    }

    /// Carries a tunnel or a forwarded connection.
    pub(super) async fn join(
        &self,
        mut client: Client,
        server: Server,
        host: &Host,
    ) -> io::Result<()> {
        if self.is_bound(host) && client.fill_buf().await?.first() == Some(&TLS_HANDSHAKE) {
            let server = upstream::secure(host, server).await;
            let client = authority::acceptor(host)?.accept(client).await?;
            self.converse(client, server, host, Arrival::Tls).await
        } else if self.swaps_in_plain(host) {
            self.converse(client, Ok(server), host, Arrival::Plain).await
        } else if let Some(end) = self.gate.end_of_pass(host) {
            end.run_until_cancelled(pump::join(client, server)).await.unwrap_or(Ok(()))
        } else {
            pump::join(client, server).await
        }
    }

    /// Carries a plain request to the proxy, whose `head` has been read.
    pub(super) async fn swap_in_plain(
        &self,
        (head, client): (Vec<u8>, Client),
        server: Server,
        host: &Host,
    ) -> io::Result<()> {
        let (reading, writing) = tokio::io::split(client);
        let client = tokio::io::join(Cursor::new(head).chain(reading), writing);
        self.converse(client, Ok(server), host, Arrival::Proxied).await
    }

    async fn converse(
        &self,
        client: impl Stream,
        server: io::Result<Server>,
        host: &Host,
        arrival: Arrival,
    ) -> io::Result<()> {
        let (sender, connection) = match server {
            Ok(server) => {
                let mut http = hyper::client::conn::http1::Builder::new();
                let opened = http.title_case_headers(true).handshake(TokioIo::new(server)).await;
                let (sender, connection) = opened.map_err(io::Error::other)?;
                (Ok(tokio::sync::Mutex::new(sender)), Some(connection))
            }
            Err(error) => (Err(format!("nothing was sent, since its TLS failed: {error}")), None),
        };
        let bindings = self.bindings.iter().filter(|binding| binding.hosts.contains(host));
        let default_port = if arrival == Arrival::Tls { 443 } else { 80 };
        let exchange = Arc::new(Exchange::new(
            host.clone(),
            default_port,
            bindings.cloned().collect(),
            sender,
        ));
        let service = hyper::service::service_fn(|request| {
            let exchange = exchange.clone();
            async move {
                Ok::<_, io::Error>(exchange.pass(request).await.unwrap_or_else(|cause| {
                    exchange::refusal(
                        &self.gate.note(Grant::Host(host.clone()), Why::Failed(cause)),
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
                _ = connection => serving.as_mut().graceful_shutdown(),
            }
        }
        serving.await.map_err(io::Error::other)
    }
}
