//! Stands in the conversation's network namespace for Backstay, which never enters one: it lists
//! the servers there, and connects to them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::wire::{Channel, Failure, Report, Step};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const PATIENCE: Duration = Duration::from_secs(5);

/// Each is answered with a set of ports.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    List,
    /// Its answer is empty, and comes with the connection if one was made.
    Dial(u16),
}

pub fn serve(channel: &Channel) -> Result<(), Failure> {
    channel.send(&Report::Ready, &[]).step("report")?;
    while let Some((errand, _)) = channel.receive().step("read the errand")? {
        let (ports, stream) = match errand {
            Errand::List => (listening(), None),
            Errand::Dial(port) => {
                let dial =
                    |address| TcpStream::connect_timeout(&(address, port).into(), PATIENCE).ok();
                (BTreeSet::new(), LOOPBACK.into_iter().find_map(dial))
            }
        };
        channel.send(&ports, stream.as_ref().map(AsFd::as_fd).as_slice()).step("report")?;
    }
    Ok(())
}

/// The TCP ports that answer on `localhost`, in the caller's network namespace.
pub fn listening() -> BTreeSet<u16> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].map(std::fs::read_to_string);
    let port_of = |row: &str| {
        let mut fields = row.split_whitespace();
        let ((address, port), state) = (fields.nth(1)?.split_once(':')?, fields.nth(1)?);
        let address = read_address(address)?;
        let answers =
            state == LISTENING && (address.is_unspecified() || LOOPBACK.contains(&address));
        u16::from_str_radix(port, 16).ok().filter(|_| answers)
    };
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(port_of).collect()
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
