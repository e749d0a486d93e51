//! Checks a command's standard streams. Each was opened on the host's mounts, so the sandbox's
//! read-only ones do not cover its file.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::thread;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstat;

use super::sys;

/// From this version on, Landlock keeps a command from truncating a file.
const TRUNCATE_ABI: i32 = 3;

/// What a contained command gets in a stream's place.
pub fn shield(stream: OwnedFd) -> io::Result<OwnedFd> {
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

pub fn is_writable(stream: &OwnedFd) -> bool {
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
