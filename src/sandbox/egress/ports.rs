//! `/ports`: the conversation's servers, and which of them the host's loopback leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use tokio_util::sync::DropGuard;

use crate::problem::Problem;
use crate::protocol::PortAction;
use crate::sandbox::jail::port_relay::Errand;
use crate::sandbox::jail::wire::{Failure, Order};
use crate::sandbox::process::launcher::Launcher;
use crate::sync::lock;

/// What the end of a turn says of ports.
#[derive(Default)]
pub struct PortSummary {
    pub addresses: Vec<String>,
    /// The ports that listen in the sandbox alone.
    pub unpublished: Vec<u16>,
}

pub struct Ports {
    relay: Arc<PortRelay>,
    /// By their port in the sandbox.
    published: BTreeMap<u16, Published>,
}

struct Published {
    address: String,
    ends_with_jobs: bool,
    /// Dropping it closes the host's port.
    _open: DropGuard,
}

struct PortRelay(Mutex<Launcher>);

impl PortRelay {
    fn send(&self, errand: &Errand) -> io::Result<(BTreeSet<u16>, Vec<OwnedFd>)> {
        let launcher = lock(&self.0);
        launcher.channel.send(errand, &[])?;
        launcher.channel.receive()?.ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

impl Ports {
    pub fn start(namespaces: &[BorrowedFd]) -> Result<Self, Failure> {
        let launcher = Launcher::start()?;
        launcher.order(&Order::PortRelay, namespaces)?;
        let relay = Arc::new(PortRelay(Mutex::new(launcher.hear()?.0)));
        Ok(Self { relay, published: BTreeMap::new() })
    }

    fn listening(&self) -> Result<BTreeSet<u16>, Problem> {
        let (listening, _) = self.relay.send(&Errand::List).map_err(|error| {
            Problem::caused("cannot list the sandbox's ports", &error).fix("start Backstay again")
        })?;
        Ok(listening)
    }

    pub fn summary(&self) -> Result<PortSummary, Problem> {
        let listening = self.listening()?.into_iter();
        Ok(PortSummary {
            addresses: self.published.values().map(|it| it.address.clone()).collect(),
            unpublished: listening.filter(|port| !self.published.contains_key(port)).collect(),
        })
    }

    /// Closes what `PortAction::Serve` published.
    pub fn stop_serving(&mut self) {
        self.published.retain(|_, published| !published.ends_with_jobs);
    }

    /// The answer is a sentence for the user or the model.
    pub fn act(&mut self, action: PortAction) -> Result<String, Problem> {
        let listening = self.listening()?;
        Ok(match action {
            PortAction::List => {
                let all: BTreeSet<_> = listening.iter().chain(self.published.keys()).collect();
                let lines: Vec<_> =
                    all.into_iter().map(|port| self.line(*port, &listening)).collect();
                if lines.is_empty() { "no job listens on a port".into() } else { lines.join("\n") }
            }
            PortAction::Publish(port) | PortAction::Serve(port)
                if self.published.contains_key(&port) =>
            {
                self.line(port, &listening)
            }
            PortAction::Publish(port) if !listening.contains(&port) => {
                format!("no job listens on port {port} · /ports lists those that do")
            }
            PortAction::Publish(port) | PortAction::Serve(port) => {
                let ends_with_jobs = action == PortAction::Serve(port);
                let (address, moved) = self.publish(port, ends_with_jobs).map_err(|error| {
                    Problem::caused(format!("cannot publish port {port}"), &error)
                })?;
                format!("port {port} is published at {address}{moved}")
            }
            PortAction::Unpublish(port) => match self.published.remove(&port) {
                Some(_) => format!("port {port} is no longer published"),
                None => format!("port {port} is not published"),
            },
        })
    }

    /// Gives the address, and why the host's port is another, if it is.
    fn publish(&mut self, port: u16, ends_with_jobs: bool) -> io::Result<(String, String)> {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let (listener, moved) = match listen(port) {
            Ok(listener) => (listener, String::new()),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                (listen(0)?, format!(", since {port} is taken on the host"))
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (listen(0)?, format!(", since only root may listen on {port}"))
            }
            Err(error) => return Err(error),
        };
        let address = format!("http://{}", listener.local_addr()?);
        let relay = self.relay.clone();
        let open = crate::net::publish(listener, move || {
            let (_, mut connection) = relay.send(&Errand::Dial(port))?;
            connection.pop().map(Into::into).ok_or(io::ErrorKind::ConnectionRefused.into())
        })?;
        self.published
            .insert(port, Published { address: address.clone(), ends_with_jobs, _open: open });
        Ok((address, moved))
    }

    fn line(&self, port: u16, listening: &BTreeSet<u16>) -> String {
        let idle = if listening.contains(&port) { "" } else { "; nothing listens on it now" };
        match self.published.get(&port) {
            Some(Published { address, .. }) => {
                format!("port {port} is published at {address}{idle}")
            }
            None => format!("port {port} is only in the sandbox · /ports publish {port}"),
        }
    }
}
