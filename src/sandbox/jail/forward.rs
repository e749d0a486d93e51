//! Leads a command's connection to its own proxy, where it was meant for a forwarded port.
//!
//! Nothing listens on such a port. So a job cannot use a call's, and any number of commands can
//! have the same one.
//!
//! An allowed IP address is forwarded like a port, and any other port of `localhost` is the
//! sandbox's own. Under a policy file, `connect` waits for the proxy's answer even on a
//! non-blocking socket, and the peer's address is the proxy's.

use std::io::{self, Write};
use std::net::{
    IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6, TcpListener,
    TcpStream,
};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::thread;

use nix::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockType, SockaddrIn, SockaddrIn6, SockaddrStorage, bind,
    connect, recv, send, setsockopt, socket, sockopt,
};

use super::sys;
use super::wire::Proxy;
use crate::net::own::{self, Purpose, WireAnswer};
use crate::policy::file::net::Network;
use crate::protocol::Host;

pub struct Forwards {
    hosts: Vec<Host>,
    policy: Option<Network>,
    password: String,
    port: u16,
    pub has_own_loopback: bool,
}

impl Forwards {
    pub fn new(proxy: &Proxy, port: u16) -> Self {
        let hosts = proxy.forwards.iter().filter_map(|host| Host::parse(host, 0)).collect();
        Self {
            hosts,
            policy: proxy.policy.clone(),
            password: proxy.password.clone(),
            port,
            has_own_loopback: true,
        }
    }

    /// `None` if the connection is an ordinary one. `address` is a `struct sockaddr`.
    pub fn connect(&self, socket: BorrowedFd, address: &[u8]) -> Option<Result<()>> {
        let wanted = read(address)?;
        let purpose = self.purpose(SocketAddr::new(wanted.ip().to_canonical(), wanted.port()))?;
        (sys::socket_kind(socket).ok()?.1 == libc::SOCK_STREAM)
            .then(|| self.lead(socket, wanted.is_ipv4(), &purpose))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn is_proxy(&self, address: &[u8]) -> bool {
        read(address).is_some_and(|wanted| {
            wanted.ip().to_canonical() == own::ADDRESS && wanted.port() == self.port
        })
    }

    /// Returns once the proxy has taken note.
    pub fn tell(&self, purpose: &Purpose) -> io::Result<()> {
        let mut proxy = TcpStream::connect((own::ADDRESS, self.port))?;
        proxy.write_all(&purpose.opening(&self.password))?;
        Ok(hear_answer(proxy.as_fd())?)
    }

    /// Without a supervisor, as in a container, something must really listen on each loopback port.
    pub fn relay(self) {
        for host in self.hosts.iter().filter(|host| host.is_loopback()) {
            // A job's own server, or its forward, may have the port.
            let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, host.port)) else {
                continue;
            };
            let opening = Purpose::Forward(host.to_string()).opening(&self.password);
            let port = self.port;
            let relay = move |client: TcpStream| {
                let mut proxy = TcpStream::connect((own::ADDRESS, port))?;
                proxy.write_all(&opening)?;
                for (mut from, mut to) in
                    [(client.try_clone()?, proxy.try_clone()?), (proxy, client)]
                {
                    thread::Builder::new().spawn(move || {
                        io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
                    })?;
                }
                io::Result::Ok(())
            };
            let _ = thread::Builder::new().spawn(move || {
                listener.incoming().flatten().for_each(|client| drop(relay(client)))
            });
        }
    }

    fn purpose(&self, wanted: SocketAddr) -> Option<Purpose> {
        if wanted == own::DOOR.into() {
            return Some(Purpose::Proxy);
        }
        let is_local = wanted.ip().is_loopback() && wanted.ip() != own::ADDRESS;
        let mut on_port = self.hosts.iter().filter(|host| host.port == wanted.port());
        let exact = on_port.clone().find(|host| host.address() == Some(wanted.ip()));
        let mut direct = Host::at(wanted.ip(), wanted.port());
        if wanted.ip() == Ipv6Addr::LOCALHOST {
            // A client tries it first, and the server may be on the other address.
            direct.name = "localhost".into();
        }
        let is_admitted = wanted.ip() != own::ADDRESS
            && self.policy.as_ref().is_some_and(|policy| policy.admit(&direct).is_ok());
        let host = exact.or_else(|| on_port.find(|host| is_local && host.is_loopback()));
        let host = host.or(is_admitted.then_some(&direct))?;
        // The conversation's own server comes first. On the host's loopback, it cannot have that port.
        (!(is_local && self.has_own_loopback && is_served(wanted))).then(|| match self.policy {
            // No question can hold up the answer, so the caller can wait to hear of a closed port.
            Some(_) => Purpose::Tunnel(host.to_string()),
            None => Purpose::Forward(host.to_string()),
        })
    }

    fn lead(&self, socket: BorrowedFd, is_ipv4: bool, purpose: &Purpose) -> Result<()> {
        let raw = socket.as_raw_fd();
        let connected = if is_ipv4 {
            connect(raw, &SockaddrIn::from(SocketAddrV4::new(own::ADDRESS, self.port)))
        } else {
            connect(
                raw,
                &SockaddrIn6::from(SocketAddrV6::new(
                    own::ADDRESS.to_ipv6_mapped(),
                    self.port,
                    0,
                    0,
                )),
            )
        };
        match connected {
            // Our words must go first, so even a caller that would not wait does.
            Err(Errno::EINPROGRESS) => {
                poll(&mut [PollFd::new(socket, PollFlags::POLLOUT)], PollTimeout::NONE)?;
            }
            other => other?,
        }
        send(raw, &purpose.opening(&self.password), MsgFlags::MSG_NOSIGNAL)?;
        if matches!(purpose, Purpose::Tunnel(_)) { hear_answer(socket) } else { Ok(()) }
    }
}

/// A byte at a time, since what follows the line is the server's.
fn hear_answer(socket: BorrowedFd) -> Result<()> {
    const MAX_LINE: usize = 4096;
    let mut line = Vec::new();
    let mut byte = [0];
    while byte != *b"\n" && line.len() < MAX_LINE {
        match recv(socket.as_raw_fd(), &mut byte, MsgFlags::MSG_DONTWAIT) {
            Ok(1) => line.extend(byte),
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let _ = poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], PollTimeout::NONE);
            }
            _ => break,
        }
    }
    if matches!(serde_json::from_slice::<WireAnswer>(&line), Ok(Ok(_))) {
        return Ok(());
    }
    // An address of no family disconnects the socket, so that the caller can try again with it.
    let _ = sys::connect(socket, &[0; 16]);
    Err(Errno::ECONNREFUSED)
}

pub fn read(address: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(*address.first_chunk()?);
    let port = u16::from_be_bytes(*address.get(2..)?.first_chunk()?);
    let ip = match family.into() {
        libc::AF_INET => IpAddr::from(*address.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*address.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, port))
}

/// With `SO_REUSEADDR`, a bind fails only beside a listener, and stands in nobody's way.
fn is_served(wanted: SocketAddr) -> bool {
    let try_bind = |address: SocketAddr| {
        let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let probe = socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        setsockopt(&probe, sockopt::ReuseAddr, &true)?;
        bind(probe.as_raw_fd(), &SockaddrStorage::from(address))
    };
    // A client that tries `::1` first must go on to find a server on the other address.
    [wanted, (Ipv4Addr::LOCALHOST, wanted.port()).into()]
        .map(try_bind)
        .contains(&Err(Errno::EADDRINUSE))
}
