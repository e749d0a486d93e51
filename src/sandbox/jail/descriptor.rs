//! Points a command's descriptor at the private copy of a shared file.
//!
//! A call such as `fchmod`, or an `open` of `/proc/self/fd/3`, goes to the file that the descriptor
//! was opened on, whatever has its name by now. So the descriptor is replaced while the call is held.

use std::fs;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::sys;
use crate::fs::files::Handle;

/// The kernel allows one listener above a process, so `init` never has another.
static LISTENER: OnceLock<Arc<OwnedFd>> = OnceLock::new();

pub fn use_listener(listener: &Arc<OwnedFd>) {
    LISTENER.get_or_init(|| listener.clone());
}

/// False once its caller has been killed.
pub fn is_held(call: u64) -> bool {
    LISTENER.get().is_some_and(|listener| sys::still_held(listener.as_fd(), call).is_ok())
}

/// A descriptor that only reads, of the thread whose call is held.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub call: u64,
    pub thread: u32,
    pub number: u32,
}

impl Descriptor {
    /// The descriptor keeps its number, its position and whether it closes on `exec`.
    pub fn point_at(self, path: &Path) -> io::Result<()> {
        let listener = LISTENER.get().ok_or(io::ErrorKind::NotConnected)?;
        let state = fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.thread, self.number))?;
        let field = |key: &str, radix| {
            let value = state.lines().find_map(|line| line.strip_prefix(key))?;
            u64::from_str_radix(value.trim(), radix).ok()
        };
        let mut copy = Handle::at(path)?.reader()?;
        copy.seek(SeekFrom::Start(field("pos:", 10).unwrap_or(0)))?;
        let flags = field("flags:", 8).unwrap_or(0) as u32 & libc::O_CLOEXEC as u32;
        Ok(sys::replace_descriptor(listener.as_fd(), self.call, self.number, copy.as_fd(), flags)?)
    }
}
