//! The only route from a sandbox to the network. Its listeners live on the sandbox's loopback and
//! are served from here, so the host opens no port.

mod doorman;
mod proxy;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use doorman::{Doorman, Knock};

use crate::policy::host::Host;

const MAX_CONNECTIONS: usize = 256;
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// One call's proxy and forwarded ports. Every connection ends with it.
pub struct Gateway {
    routes: Arc<Routes>,
    open: DropGuard,
    thread: JoinHandle<()>,
}

struct Routes {
    /// Jobs share the loopback, and must not borrow a call's hosts.
    authorization: String,
    allowed: Vec<Host>,
    blocked: Mutex<BTreeSet<Host>>,
}

pub fn password() -> io::Result<String> {
    let mut bytes = [0; 16];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

impl Gateway {
    pub fn open(
        proxy: OwnedFd,
        password: &str,
        allowed: Vec<Host>,
        forwards: Vec<(OwnedFd, Host)>,
    ) -> io::Result<Self> {
        let routes = Arc::new(Routes {
            authorization: proxy::authorization(password),
            allowed,
            blocked: Mutex::default(),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for (listener, host) in forwards
            .into_iter()
            .map(|(listener, host)| (listener, Some(host)))
            .chain([(proxy, None)])
        {
            runtime.spawn(accept(listener, host, routes.clone()));
        }
        let closing = CancellationToken::new();
        let open = closing.clone().drop_guard();
        let thread = std::thread::Builder::new().name("proxy".into()).spawn(move || {
            runtime.block_on(closing.cancelled());
            // A name lookup cannot be cancelled, and is not worth waiting for.
            runtime.shutdown_background();
        })?;
        Ok(Self { routes, open, thread })
    }

    /// Returns the hosts that were refused.
    pub fn close(self) -> Vec<Host> {
        drop(self.open);
        let _ = self.thread.join();
        self.routes.blocked.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

/// Serves a port that is forwarded to `host`, or else the proxy.
async fn accept(listener: OwnedFd, host: Option<Host>, routes: Arc<Routes>) -> io::Result<()> {
    let listener = std::net::TcpListener::from(listener);
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = room.clone().acquire_owned().await;
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (host, routes) = (host.clone(), routes.clone());
        tokio::spawn(async move {
            let _place = place;
            client.set_nodelay(true)?;
            match host {
                Some(host) => splice(&mut client, &mut dial(&host).await?).await,
                None => proxy::serve(client, &routes).await,
            }
        });
    }
}

/// Resolves once, and dials only the addresses that passed the check.
async fn dial(host: &Host) -> io::Result<TcpStream> {
    let connect = async {
        let found = tokio::net::lookup_host((host.name.as_str(), host.port)).await?;
        let addresses: Vec<_> = found.filter(|address| host.may_dial(address.ip())).collect();
        if addresses.is_empty() {
            return Err(io::Error::other(
                "its name leads only to private addresses, which must be granted by address",
            ));
        }
        TcpStream::connect(addresses.as_slice()).await
    };
    let stream = tokio::time::timeout(DIAL_TIMEOUT, connect).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn splice(client: &mut TcpStream, server: &mut TcpStream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(client, server, 64 << 10, 64 << 10).await.map(drop)
}
