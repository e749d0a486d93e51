//! A command's standard streams, and its terminal. Each stream was opened on the host's mounts, so the sandbox's
//! read-only ones do not cover its file.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::thread;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::stat::fstat;

use super::sys;
use super::wire::{Failure, Step, TerminalOrder};

/// From this version on, Landlock keeps a command from truncating a file.
const TRUNCATE_ABI: i32 = 3;

pub struct Streams {
    pub ends: [OwnedFd; 3],
    /// Backstay gets the master.
    pub terminal: Option<OpenptyResult>,
}

impl Streams {
    pub fn take(
        mut given: Vec<OwnedFd>,
        terminal: Option<TerminalOrder>,
        is_confined: bool,
    ) -> Result<Self, Failure> {
        if is_confined {
            given =
                given.into_iter().map(shield).collect::<Result<_, _>>().step("take the streams")?;
        }
        let mut ends = <[OwnedFd; 3]>::try_from(given)
            .map_err(|_| "they are not three")
            .step("take the streams")?;
        let terminal = terminal.map(|order| open_terminal(order, &mut ends));
        Ok(Self { terminal: terminal.transpose().step("make a terminal")?, ends })
    }

    /// Copies of those that can be written.
    pub fn outputs(&self) -> io::Result<Vec<OwnedFd>> {
        self.ends.iter().filter(|end| is_writable(end)).map(OwnedFd::try_clone).collect()
    }

    /// For when the command has its own copies.
    pub fn into_master_and_errors(self) -> (Option<OwnedFd>, File) {
        let [_, _, errors] = self.ends;
        (self.terminal.map(|terminal| terminal.master), errors.into())
    }
}

/// It is made in here so that the command finds it in `/dev/pts`.
fn open_terminal(order: TerminalOrder, ends: &mut [OwnedFd; 3]) -> io::Result<OpenptyResult> {
    let size = Winsize { ws_row: order.rows, ws_col: order.columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None)?;
    for side in [&terminal.master, &terminal.slave] {
        fcntl(side, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    for (end, _) in ends.iter_mut().zip(order.replaces).filter(|(_, is_replaced)| *is_replaced) {
        *end = terminal.slave.try_clone()?;
    }
    Ok(terminal)
}

/// What a contained command gets in a stream's place.
fn shield(stream: OwnedFd) -> io::Result<OwnedFd> {
    let found = fstat(&stream)?;
    match found.st_mode & libc::S_IFMT {
        // Root could change the mode of the host's /dev/null, but not through our view of it.
        libc::S_IFCHR if found.st_rdev == libc::makedev(1, 3) => {
            Ok(File::options().read(true).write(true).open("/dev/null").map_or(stream, Into::into))
        }
        libc::S_IFREG if !is_writable(&stream) && sys::landlock_abi() < TRUNCATE_ABI => {
            through_pipe(stream.into())
        }
        _ => Ok(stream),
    }
}

fn is_writable(stream: &OwnedFd) -> bool {
    fcntl(stream, FcntlArg::F_GETFL).is_ok_and(|flags| {
        OFlag::from_bits_retain(flags).intersects(OFlag::O_WRONLY | OFlag::O_RDWR)
    })
}

/// The file's position is left alone: the caller shares it, and the command may read nothing.
fn through_pipe(mut file: File) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    let mut position = file.stream_position()?;
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = file.read_at(&mut buffer, position)
            && writer.write_all(&buffer[..count]).is_ok()
        {
            position += count as u64;
        }
    })?;
    Ok(reader.into())
}
