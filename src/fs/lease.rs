//! Asks the kernel whether a file is still being written.

use std::os::fd::AsRawFd;

/// Whether anything has the file open or mapped for writing, or that cannot be told. The kernel
/// grants a read lease only if nothing has.
#[allow(unsafe_code)]
pub fn has_writer(file: &std::fs::File) -> bool {
    const F_SETSIG: i32 = 10;
    let file = file.as_raw_fd();
    // SAFETY: the calls take only numbers. A broken lease sends a signal, so it is one that is ignored.
    unsafe {
        libc::fcntl(file, F_SETSIG, libc::SIGURG) != 0
            || libc::fcntl(file, libc::F_SETLEASE, libc::F_RDLCK) != 0
            || libc::fcntl(file, libc::F_SETLEASE, libc::F_UNLCK) != 0
    }
}
