//! The first process of a container. It starts a launcher for each channel that Backstay sends it,
//! and ends, with the container, when Backstay does.

use std::os::fd::AsRawFd;
use std::process::{Command, ExitCode};
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};

use super::channel::Channel;

/// Then come its socket, and the words that run Backstay's binary in the container.
pub const ARGUMENT: &str = "__keep";

pub fn main(socket: &str, program: &str, arguments: &[&str]) -> ExitCode {
    match keep(socket, program, arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {ARGUMENT} is for Backstay's own use: {error}");
            ExitCode::from(2)
        }
    }
}

fn keep(path: &str, program: &str, arguments: &[&str]) -> std::io::Result<()> {
    // Commands run as the same user, and must not get at the channel.
    nix::sys::prctl::set_dumpable(false)?;
    let connection =
        socket::socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None)?;
    socket::connect(connection.as_raw_fd(), &UnixAddr::new(path)?)?;
    let orders = Channel::from(connection);
    std::thread::Builder::new().spawn(|| {
        loop {
            if nix::sys::wait::wait().is_err() {
                std::thread::sleep(Duration::from_secs(1));
            }
        }
    })?;
    while let Some(((), channels)) = orders.receive()? {
        for channel in channels {
            let mut command = Command::new(program);
            command.args(arguments).arg(super::ARGUMENT).env_clear().stdin(channel);
            // Backstay hears of a failure when the channel closes. The thread above reaps it.
            drop(command.spawn());
        }
    }
    Ok(())
}
