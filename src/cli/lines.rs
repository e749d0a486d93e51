//! Lines of the standard input, for a wait that something else can end. A blocked read could not be
//! called off, and would take keys that are meant for the full screen.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::diagnostics::OrLog;

/// The input is polled, since the runtime cannot watch a regular file or `/dev/null`.
const POLL_PAUSE: Duration = Duration::from_millis(25);
const MAX_LINE_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Lines {
    unread: Vec<u8>,
    has_ended: bool,
}

impl Lines {
    /// `None` at the end of the input. An overlong line ends the input.
    pub async fn next(&mut self) -> Option<String> {
        while !self.has_ended && !self.unread.contains(&b'\n') {
            tokio::time::sleep(POLL_PAUSE).await;
            match self.read_what_is_there() {
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                read => {
                    let count = read.or_log().unwrap_or(0);
                    self.has_ended = count == 0 || self.unread.len() > MAX_LINE_BYTES;
                }
            }
        }
        let newline = self.unread.iter().position(|&byte| byte == b'\n');
        let line: Vec<u8> =
            self.unread.drain(..newline.map_or(self.unread.len(), |at| at + 1)).collect();
        (!line.is_empty()).then(|| String::from_utf8_lossy(&line).into_owned())
    }

    fn read_what_is_there(&mut self) -> nix::Result<usize> {
        let input = io::stdin();
        if poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? == 0 {
            return Err(Errno::EAGAIN);
        }
        let mut bytes = [0; 8192];
        let count = nix::unistd::read(&input, &mut bytes)?;
        self.unread.extend_from_slice(&bytes[..count]);
        Ok(count)
    }
}
