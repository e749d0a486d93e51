//! A terminal for a run outside, on which `sudo` and `ssh` can ask for a password. What is typed
//! there is no part of the command's output, so it reaches neither the model nor the store.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::termios::{LocalFlags, tcgetattr};
use tokio::sync::{mpsc, oneshot};

use crate::diagnostics::OrLog;
use crate::tools::context::{Prompt, Question};

/// Text that stays unfinished for this long is a prompt.
const SETTLE: Duration = Duration::from_millis(100);
const MAX_SAID: usize = 4096;

pub struct Terminal {
    ours: File,
    /// Held open, or the terminal would hang up between the command's uses of it.
    theirs: OwnedFd,
    prompts: mpsc::UnboundedSender<Question>,
    said: Vec<u8>,
    heard: Instant,
    awaited: Option<oneshot::Receiver<String>>,
}

impl Terminal {
    pub fn open(prompts: mpsc::UnboundedSender<Question>) -> io::Result<Self> {
        let pair = nix::pty::openpty(None, None)?;
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        fcntl(&pair.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            ours: pair.master.into(),
            theirs: pair.slave,
            prompts,
            said: Vec::new(),
            heard: Instant::now(),
            awaited: None,
        })
    }

    /// The shell leads a session, so the first terminal that it opens becomes its own.
    pub fn attach(&self, command: &str) -> io::Result<String> {
        Ok(format!(": <>{}; {command}", nix::unistd::ttyname(&self.theirs)?.display()))
    }

    /// Passes on a prompt or its answer. It never blocks.
    pub fn look(&mut self) {
        let mut buffer = [0; MAX_SAID];
        if let Ok(count @ 1..) = self.ours.read(&mut buffer) {
            self.said.extend(&buffer[..count]);
            self.said.drain(..self.said.len().saturating_sub(MAX_SAID));
            self.heard = Instant::now();
        }
        if let Some(awaited) = &mut self.awaited {
            let typed = match awaited.try_recv() {
                Err(oneshot::error::TryRecvError::Empty) => return,
                Ok(line) => format!("{line}\n"),
                Err(_) => "\x03".to_owned(),
            };
            // It fails only when the command has gone.
            self.ours.write_all(typed.as_bytes()).or_warn();
            self.awaited = None;
        } else if self.heard.elapsed() > SETTLE
            && !self.said.trim_ascii().is_empty()
            && !self.said.ends_with(b"\n")
        {
            let text =
                String::from_utf8_lossy(&std::mem::take(&mut self.said)).replace("\r\n", "\n");
            let echoes = tcgetattr(&self.theirs)
                .is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ECHO));
            let (line, awaited) = oneshot::channel();
            let _ = self.prompts.send(Question::Terminal(Prompt {
                text: text.trim_start().to_owned(),
                echoes,
                line,
            }));
            self.awaited = Some(awaited);
        }
    }
}
