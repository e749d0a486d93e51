//! An inotify instance that closes without the kernel's usual wait. The planner's index and undo's
//! snapshots use it to learn what has changed.

use std::io::IoSlice;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixDatagram;

use nix::sys::inotify::{InitFlags, Inotify};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

use crate::diagnostics::OrLog;

pub struct Watcher(Option<Inotify>);

impl Watcher {
    /// It holds `None` past the kernel's limit on instances.
    pub fn new() -> Self {
        Self(Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).or_warn())
    }
}

impl Deref for Watcher {
    type Target = Option<Inotify>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Watcher {
    /// Whoever closes the last descriptor waits some 10 ms for the kernel, even as its process exits.
    /// So that one goes into a socket that nobody can reach, which the kernel then collects by itself.
    fn drop(&mut self) {
        let Some(inotify) = self.0.take() else { return };
        let Some((sender, receiver)) = UnixDatagram::pair().or_log() else { return };
        let descriptors = [inotify.as_fd().as_raw_fd(), receiver.as_raw_fd()];
        let bytes = [IoSlice::new(b".")];
        let rights = [ControlMessage::ScmRights(&descriptors)];
        sendmsg::<()>(sender.as_raw_fd(), &bytes, &rights, MsgFlags::MSG_DONTWAIT, None).or_log();
        // The sender's end starts the collection.
        drop((inotify, receiver, sender));
    }
}
