//! Joins the terminal of `sandbox run`'s program to the user's. The program gets a pty of its own, so
//! it has `/dev/tty`, job control and resizes, and still cannot type into the user's terminal.
//!
//! In a pipeline or in the background, other programs have a claim on the user's keys. The program
//! then gets keys only while it waits for them, and in the background none.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use tokio_util::sync::CancellationToken;

use crate::diagnostics::OrLog;
use crate::sandbox::{Pty, TerminalOrder};

/// How often the relay looks at the window's size, and at who has the user's terminal.
const TICK_MS: u8 = 30;
/// The keys stay with a program for this many ticks after its last wait, since it may read line by line.
const KEPT_FOR_LOOKS: usize = 10;
/// Ctrl-Z
const SUSPEND: u8 = 0x1a;
const USUAL_SIZE: (u16, u16) = (80, 24);

pub struct Relay {
    pub users: File,
    pub order: TerminalOrder,
}

impl Relay {
    /// `None` if Backstay has no terminal either.
    pub fn for_streams(streams: &[OwnedFd; 3]) -> Option<Self> {
        let users = File::options().read(true).write(true).open("/dev/tty").ok()?;
        // Only the controlling terminal names its foreground group.
        let replaces = streams.each_ref().map(|it| it.is_terminal() && tcgetpgrp(it).is_ok());
        let (columns, rows) = size();
        Some(Self { users, order: TerminalOrder { rows, columns, replaces } })
    }

    /// Whether the program has the user's terminal to itself.
    pub fn is_interactive(&self) -> bool {
        self.order.replaces[0] && self.order.replaces[1]
    }

    /// Passes keys, output and the window's size until `ended`, and then the rest of the output.
    pub fn run(&self, pty: &Pty, ended: &CancellationToken) -> io::Result<()> {
        let is_interactive = self.is_interactive();
        let mut raw: Option<RawMode> = None;
        let mut known_size = (self.order.columns, self.order.rows);
        let mut typed: Vec<u8> = Vec::new();
        let mut buffer = [0; 16 << 10];
        let mut idle_looks = 0;
        loop {
            let is_last = ended.is_cancelled();
            let wants_keys = is_interactive || pty.waits_for_input();
            idle_looks = if wants_keys { 0 } else { idle_looks + 1 };
            if !is_in_front(&self.users) {
                // The shell has put its own modes back.
                raw.take().into_iter().for_each(std::mem::forget);
            } else if wants_keys && raw.is_none() {
                raw = Some(RawMode::enter(&self.users, is_interactive)?);
            } else if idle_looks > KEPT_FOR_LOOKS {
                raw = None;
            }
            if size() != known_size {
                known_size = size();
                pty.resize(known_size.1, known_size.0);
            }
            let when = |is_wanted, events| if is_wanted { events } else { PollFlags::empty() };
            let mut waiting = [
                PollFd::new(
                    pty.0.as_fd(),
                    PollFlags::POLLIN | when(!typed.is_empty(), PollFlags::POLLOUT),
                ),
                PollFd::new(
                    self.users.as_fd(),
                    when(raw.is_some() && typed.is_empty(), PollFlags::POLLIN),
                ),
            ];
            poll(&mut waiting, if is_last { 0 } else { TICK_MS }).or_log();
            if waiting[1].any() == Some(true) && !is_last {
                match (&self.users).read(&mut buffer)? {
                    0 => return Ok(()),
                    count => typed.extend(&buffer[..count]),
                }
            }
            if typed.contains(&SUSPEND) && pty.would_ignore_suspend() {
                typed.clear();
                raw = None;
                crate::suspend::stop_group();
            }
            typed.drain(..(&pty.0).write(&typed).unwrap_or(0));
            match (&pty.0).read(&mut buffer) {
                Ok(count @ 1..) => (&self.users).write_all(&buffer[..count])?,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_last => {}
                _ => return Ok(()),
            }
        }
    }
}

pub fn is_in_front(terminal: &File) -> bool {
    tcgetpgrp(terminal) == Ok(getpgrp())
}

/// Columns and rows.
pub fn size() -> (u16, u16) {
    crossterm::terminal::window_size().map_or(USUAL_SIZE, |size| (size.columns, size.rows))
}

/// Dropping it gives the terminal its modes back.
pub struct RawMode<'a> {
    terminal: &'a File,
    before: Termios,
}

impl<'a> RawMode<'a> {
    pub fn enter(terminal: &'a File, is_sole_writer: bool) -> io::Result<Self> {
        let before = tcgetattr(terminal)?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        if !is_sole_writer {
            // The rest of a pipeline goes on writing plain line feeds.
            raw.output_flags = before.output_flags;
        }
        tcsetattr(terminal, SetArg::TCSADRAIN, &raw)?;
        Ok(Self { terminal, before })
    }
}

impl Drop for RawMode<'_> {
    fn drop(&mut self) {
        tcsetattr(self.terminal, SetArg::TCSADRAIN, &self.before).or_log();
    }
}
