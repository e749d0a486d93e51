//! Our end of a command's terminal, and what it tells of the command.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, tcgetattr, tcgetsid};

use crate::diagnostics::OrLog;
use crate::sandbox::jail::sys;

/// It never blocks.
pub struct Pty(pub File);

impl From<OwnedFd> for Pty {
    fn from(master: OwnedFd) -> Self {
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).or_warn();
        Self(master.into())
    }
}

impl Pty {
    /// What the command writes to its terminal, for `Process::wait`.
    pub fn output(&self) -> io::Result<PipeReader> {
        Ok(OwnedFd::from(self.0.try_clone()?).into())
    }

    /// The command gets `SIGWINCH`.
    pub fn resize(&self, rows: u16, columns: u16) {
        sys::resize_terminal(self.0.as_fd(), rows, columns).or_log();
    }

    /// Whether Ctrl-Z would go to the session's leader, which the kernel does not stop. A shell in
    /// there stops its own jobs.
    pub fn would_ignore_suspend(&self) -> bool {
        tcgetattr(&self.0).is_ok_and(|it| it.local_flags.contains(LocalFlags::ISIG))
            && nix::unistd::tcgetpgrp(&self.0) == tcgetsid(&self.0)
    }

    /// Whether the command has taken all that was typed, and wants more. A line editor or a
    /// full-screen program shows that by raw mode, and any other program by a `read` that blocks.
    pub fn waits_for_input(&self) -> bool {
        let Some(theirs) = sys::open_terminal_peer(self.0.as_fd()).or_log() else { return false };
        let is_raw =
            tcgetattr(&theirs).is_ok_and(|it| !it.local_flags.contains(LocalFlags::ICANON));
        // Readers take turns, so a read of no bytes fails only while another one is under way.
        let is_read = || nix::unistd::read(&theirs, &mut []) == Err(Errno::EAGAIN);
        !has_bytes(theirs.as_fd()) && !has_bytes(self.0.as_fd()) && (is_raw || is_read())
    }
}

fn has_bytes(descriptor: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(descriptor, PollFlags::POLLIN)], 0u8) != Ok(0)
}
