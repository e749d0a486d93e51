//! Stands in the conversation's network namespace for Backstay, which never enters one: it lists
//! the servers there, and connects to them.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::listeners::{self, LOOPBACK};
use super::wire::{Failure, Report, Step};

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
            Errand::List => (listeners::on_localhost(), None),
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
