//! The runtime on which all of a process's listeners are served, and their accept loop.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::diagnostics::OrLog;

const MAX_CONNECTIONS: usize = 256;

/// One thread serves every command, so that a call pays for none.
pub fn runtime() -> io::Result<&'static Handle> {
    static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("proxy".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    });
    RUNTIME.as_ref().map_err(|error| io::Error::other(error.to_string()))
}

pub(super) fn listen<F: Future<Output = io::Result<()>> + Send + 'static>(
    listener: std::net::TcpListener,
    closing: CancellationToken,
    serve: impl Fn(TcpStream) -> F + Send + Sync + 'static,
) -> io::Result<()> {
    let _within = runtime()?.enter();
    listener.set_nonblocking(true)?;
    let listener = Arc::new(TcpListener::from_std(listener)?);
    let serve = Arc::new(serve);
    serve_each(closing, move || {
        let listener = listener.clone();
        let serve = serve.clone();
        async move {
            let (client, _) = listener.accept().await?;
            client.set_nodelay(true)?;
            Ok(serve(client))
        }
    });
    Ok(())
}

/// Runs what `accept` yields for each client, a bounded number at a time, until `closing`.
pub(super) fn serve_each<A, F>(closing: CancellationToken, accept: impl Fn() -> A + Send + 'static)
where
    A: Future<Output = io::Result<F>> + Send,
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = room.clone().acquire_owned().await;
            let Some(serving) = accept().await.or_warn() else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
                let _place = place;
                // Only the kind: a parser's error can quote what the command sent.
                serving.await.map_err(|error| error.kind()).or_log()
            }));
        }
    }));
}
