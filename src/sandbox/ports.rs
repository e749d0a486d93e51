//! `/ports`: the conversation's servers, and which of them the host's loopback leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use tokio_util::sync::DropGuard;

use super::launch::Launcher;
use super::launcher::porter::Errand;
use super::launcher::wire::{Failure, Order};
use crate::problem::Problem;
use crate::sync::lock;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PortAction {
    List,
    Publish(u16),
    Unpublish(u16),
}

pub struct Ports {
    porter: Arc<Porter>,
    /// For each port in the sandbox, the one on the host.
    published: BTreeMap<u16, (u16, DropGuard)>,
}

struct Porter(Mutex<Launcher>);

impl Porter {
    fn send(&self, errand: &Errand) -> io::Result<(BTreeSet<u16>, Vec<OwnedFd>)> {
        let launcher = lock(&self.0);
        launcher.channel.send(errand, &[])?;
        launcher.channel.receive()?.ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

impl Ports {
    pub fn start(namespaces: &[BorrowedFd]) -> Result<Self, Failure> {
        let launcher = Launcher::start()?;
        launcher.order(&Order::Porter, namespaces)?;
        let porter = Arc::new(Porter(Mutex::new(launcher.hear()?.0)));
        Ok(Self { porter, published: BTreeMap::new() })
    }

    /// The answer is for the user.
    pub fn act(&mut self, action: PortAction) -> Result<String, Problem> {
        let (listening, _) = self.porter.send(&Errand::List).map_err(|error| {
            Problem::caused("cannot list the sandbox's ports", &error).fix("start Backstay again")
        })?;
        Ok(match action {
            PortAction::List => {
                let all: BTreeSet<_> = listening.iter().chain(self.published.keys()).collect();
                let lines: Vec<_> =
                    all.into_iter().map(|port| self.line(*port, &listening)).collect();
                if lines.is_empty() { "no job listens on a port".into() } else { lines.join("\n") }
            }
            PortAction::Publish(port) if self.published.contains_key(&port) => {
                self.line(port, &listening)
            }
            PortAction::Publish(port) if !listening.contains(&port) => {
                format!("no job listens on port {port} · /ports lists those that do")
            }
            PortAction::Publish(port) => {
                let moved = self.publish(port).map_err(|error| {
                    Problem::caused(format!("cannot publish port {port}"), &error)
                })?;
                self.line(port, &listening) + &moved
            }
            PortAction::Unpublish(port) => match self.published.remove(&port) {
                Some(_) => format!("port {port} is no longer published"),
                None => format!("port {port} is not published"),
            },
        })
    }

    /// Says why the host's port is another, if it is.
    fn publish(&mut self, port: u16) -> io::Result<String> {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let (listener, moved) = match listen(port) {
            Ok(listener) => (listener, String::new()),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                (listen(0)?, format!(", since {port} is taken on the host"))
            }
            Err(error) => return Err(error),
        };
        let (outer, porter) = (listener.local_addr()?.port(), self.porter.clone());
        let open = crate::net::publish(listener, move || {
            let (_, mut connection) = porter.send(&Errand::Dial(port))?;
            connection.pop().map(Into::into).ok_or(io::ErrorKind::ConnectionRefused.into())
        })?;
        self.published.insert(port, (outer, open));
        Ok(moved)
    }

    fn line(&self, port: u16, listening: &BTreeSet<u16>) -> String {
        let idle = if listening.contains(&port) { "" } else { "; nothing listens on it now" };
        match self.published.get(&port) {
            Some((outer, _)) => {
                format!("port {port} is published at http://127.0.0.1:{outer}{idle}")
            }
            None => format!("port {port} is only in the sandbox · /ports publish {port}"),
        }
    }
}
