//! The attempts that a shell cannot make. Each is harmless when it succeeds.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::process::ExitCode;

use nix::sched::{CloneFlags, unshare};

use crate::sandbox::jail::probes;

pub fn attempt(words: &[&str]) -> ExitCode {
    let result = match words {
        ["connect", path] => UnixStream::connect(path).map(drop),
        ["send", path] => {
            UnixDatagram::unbound().and_then(|socket| socket.send_to(b".", path)).map(drop)
        }
        ["abstract", name] => SocketAddr::from_abstract_name(name)
            .and_then(|address| UnixStream::connect_addr(&address))
            .map(drop),
        ["own-sockets", path] => own_sockets(path),
        ["truncate", path] => nix::unistd::truncate(*path, 0).map_err(Into::into),
        ["user-namespace"] => unshare(CloneFlags::CLONE_NEWUSER).map_err(Into::into),
        ["typing"] => probes::typing(),
        ["io-uring"] => probes::io_uring(),
        ["keyring"] => probes::keyring(),
        ["second-abi"] => probes::second_abi(),
        _ => return ExitCode::from(127),
    };
    ExitCode::from(u8::from(result.is_err()))
}

fn own_sockets(path: &str) -> io::Result<()> {
    let listener = UnixListener::bind(path)?;
    UnixStream::connect(path)?.write_all(b".")?;
    listener.accept()?.0.read_exact(&mut [0])?;
    let path = format!("{path}.dgram");
    let receiver = UnixDatagram::bind(&path)?;
    UnixDatagram::unbound()?.send_to(b".", path)?;
    receiver.recv(&mut [0]).map(drop)
}
