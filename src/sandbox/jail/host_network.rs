//! Without a network namespace, a command's loopback is the host's. So the supervisor lets it
//! connect only to its proxy, and to servers that the conversation's own commands run.

use std::fs;
use std::net::SocketAddr;

use nix::Result;
use nix::errno::Errno;

use super::{forward, listeners};
use crate::fs::files::proc_number;

const MAX_DEPTH: usize = 200;

/// `address` is a `struct sockaddr` that names no socket file.
pub fn check(address: &[u8]) -> Result<()> {
    let family = address.first_chunk().map(|family| i32::from(u16::from_ne_bytes(*family)));
    match (family, forward::read(address)) {
        (None | Some(libc::AF_UNSPEC | libc::AF_NETLINK), _)
            if address.len() < 16 || family == Some(libc::AF_NETLINK) =>
        {
            Ok(())
        }
        (_, Some(wanted)) if is_local(wanted) && is_ours(wanted.port()) => Ok(()),
        (_, Some(wanted)) if !is_local(wanted) => Err(Errno::ENETUNREACH),
        _ => Err(Errno::ECONNREFUSED),
    }
}

fn is_local(address: SocketAddr) -> bool {
    let address = address.ip().to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// Whether something listens on the port, and all that does is confined and started by this Backstay.
fn is_ours(port: u16) -> bool {
    let on_port = listeners::all().into_iter().filter(|listener| listener.port == port);
    let mut sockets: Vec<String> = on_port.map(|it| format!("socket:[{}]", it.inode)).collect();
    if sockets.is_empty() {
        return false;
    }
    let backstay = nix::unistd::getppid().as_raw() as u64;
    let number = |pid: u64, key| proc_number(&format!("/proc/{pid}/status"), key);
    let processes = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for pid in processes.filter(|pid| number(*pid, "NoNewPrivs:") == Some(1)) {
        let mut parents =
            std::iter::successors(number(pid, "PPid:"), |parent| number(*parent, "PPid:"))
                .take(MAX_DEPTH);
        if parents.any(|parent| parent == backstay) {
            let held = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            for target in held.filter_map(|entry| fs::read_link(entry.path()).ok()) {
                sockets.retain(|socket| target.as_os_str() != socket.as_str());
            }
        }
    }
    sockets.is_empty()
}
