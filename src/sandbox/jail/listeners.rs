//! The TCP sockets that listen in this process's network namespace.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const LISTENING: &str = "0A";

pub struct Listener {
    /// One whose address cannot be read still holds its port.
    address: Option<IpAddr>,
    pub port: u16,
    /// As the kernel prints it, also in the links of `/proc/PID/fd`.
    pub inode: String,
}

pub fn all() -> Vec<Listener> {
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].map(std::fs::read_to_string);
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(read_row).collect()
}

/// The ports that answer on `localhost`.
pub fn on_localhost() -> BTreeSet<u16> {
    let answers = |address: IpAddr| address.is_unspecified() || LOOPBACK.contains(&address);
    all().iter().filter(|it| it.address.is_some_and(answers)).map(|it| it.port).collect()
}

fn read_row(row: &str) -> Option<Listener> {
    let fields: Vec<&str> = row.split_whitespace().collect();
    let &[_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields.as_slice() else {
        return None;
    };
    let (address, port) = local.split_once(':')?;
    let port = u16::from_str_radix(port, 16).ok()?;
    Some(Listener { address: read_address(address), port, inode: inode.to_owned() })
}

/// The kernel prints each four bytes as one number.
fn read_address(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for at in (0..hex.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(hex.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    }
    let v6 = <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from);
    Some(v6.or(<[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?.to_canonical())
}
