//! Serves a sandbox's port on the host's loopback.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::pump;
use super::streams::{Client, Server};

/// `dial` connects within the sandbox, and may block. The port closes when the guard is dropped.
pub fn publish(
    listener: TcpListener,
    dial: impl Fn() -> io::Result<TcpStream> + Send + Sync + 'static,
) -> io::Result<DropGuard> {
    let closing = CancellationToken::new();
    let dial = Arc::new(dial);
    super::serving::listen(listener, closing.clone(), move |client| {
        let dial = dial.clone();
        async move {
            let server = tokio::task::spawn_blocking(move || dial()).await??;
            server.set_nonblocking(true)?;
            server.set_nodelay(true)?;
            let server = Server::Left(tokio::net::TcpStream::from_std(server)?);
            pump::join(Client::new(client), server).await
        }
    })?;
    Ok(closing.drop_guard())
}
