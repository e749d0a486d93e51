//! The only route from a sandbox to the network. Its listeners live in the sandbox and are served
//! from here, so no command needs a port of the host.

mod agent;
mod answer;
mod bound;
mod exit_requests;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gate;
mod head;
mod install_pass;
pub mod own;
mod plain;
mod proxy;
pub mod publish;
mod pump;
mod route;
mod server_side;
mod socks;
#[cfg(test)]
mod tests;
mod upstream;
mod web;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::either::Either;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use agent::{HostKey, LentKeys, SshServer, UnusableKey, take_ssh_string};
pub use bound::{Audience, Binding, Kind, certificate};
pub use exit_requests::{Doorman, Knock};
pub use gate::{Gate, Traffic, Trouble, Why};
pub use install_pass::{InstallPass, SeenIndex, Stage, Steering, Terms};
pub use publish::publish;
pub use upstream::Upstream;
pub use web::Web;

const MAX_CONNECTIONS: usize = 256;

type Client = BufReader<TcpStream>;
/// A bare socket, or a stream through a company proxy.
type Server = Either<TcpStream, Box<dyn Stream>>;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// What one command's gateway is made of.
pub struct Setup {
    /// Jobs share the loopback, and must not borrow a call's hosts.
    pub password: String,
    pub gate: Gate,
    pub upstream: Upstream,
    pub lender: Arc<dyn own::Lender>,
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

struct Routes {
    password: String,
    gate: Gate,
    upstream: Upstream,
    internet: Box<dyn route::Internet>,
    lender: Arc<dyn own::Lender>,
    bindings: Vec<Binding>,
    tokens: Mutex<bound::Tokens>,
    closing: CancellationToken,
}

impl Gateway {
    pub fn open(proxy: OwnedFd, setup: Setup) -> io::Result<Self> {
        Self::open_to(Box::new(route::Real), proxy, setup)
    }

    fn open_to(
        internet: Box<dyn route::Internet>,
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

fn listen<F: Future<Output = io::Result<()>> + Send + 'static>(
    listener: std::net::TcpListener,
    closing: CancellationToken,
    serve: impl Fn(TcpStream) -> F + Send + Sync + 'static,
) -> io::Result<()> {
    let _within = runtime()?.enter();
    listener.set_nonblocking(true)?;
    let (listener, serve) = (Arc::new(TcpListener::from_std(listener)?), Arc::new(serve));
    serve_each(closing, move || {
        let (listener, serve) = (listener.clone(), serve.clone());
        async move {
            let (client, _) = listener.accept().await?;
            client.set_nodelay(true)?;
            Ok(serve(client))
        }
    });
    Ok(())
}

/// Runs what `accept` yields for each client, a bounded number at a time, until `closing`.
fn serve_each<A, F>(closing: CancellationToken, accept: impl Fn() -> A + Send + 'static)
where
    A: Future<Output = io::Result<F>> + Send,
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = room.clone().acquire_owned().await;
            let Ok(serving) = accept().await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
                let _place = place;
                serving.await
            }));
        }
    }));
}

/// Ends once the client has closed its side. It reads nothing.
async fn hung_up(client: &TcpStream) {
    while client
        .ready(tokio::io::Interest::READABLE)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        // Unread data keeps it ready.
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
