//! Stands between the user's terminal and the wrapped program's. It passes keys and output, holds each Enter
//! that sends a prompt until that prompt's turn has begun, and shows Backstay's dialogs.
//!
//! While a dialog is up, the program's output is not read and it gets no key. So it can neither draw over the
//! dialog nor answer it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, tcgetattr};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio_util::sync::CancellationToken;

use super::keys::{Keys, Typed};
use super::output::OutputFilter;
use super::prompts::Prompts;
use super::screen::ProgramScreen;
use crate::cli::sandbox::relay::{RawMode, size};
use crate::diagnostics::OrLog;
use crate::protocol::{Answer, Confirm};
use crate::sandbox::Pty;
use crate::tui::LoneDialog;

pub const MENU_KEY_NAME: &str = "ctrl-]";
const MENU_KEY: KeyEvent = KeyEvent::new(KeyCode::Char(']'), KeyModifiers::CONTROL);
const SUSPEND_KEY: KeyEvent = KeyEvent::new(KeyCode::Char('z'), KeyModifiers::CONTROL);
const TICK_MS: u8 = 30;
/// While an Enter waits.
const SHORT_TICK_MS: u8 = 2;

/// What the user has done. The keys after it wait until `done` is dropped.
pub struct Gesture {
    /// The title of the prompt that they send, or `None` for Backstay's own key.
    pub prompt: Option<String>,
    pub done: oneshot::Sender<()>,
}

pub type DialogRequest = (Confirm, oneshot::Sender<Answer>);

/// The console's ends of its two channels.
pub struct Lines {
    pub gestures: UnboundedSender<Gesture>,
    pub dialogs: Receiver<DialogRequest>,
}

struct Console<'a> {
    users: &'a File,
    pty: &'a Pty,
    lines: Lines,
    raw: Option<RawMode<'a>>,
    size: (u16, u16),
    screen: ProgramScreen,
    filter: OutputFilter,
    keys: Keys,
    prompts: Prompts,
    /// The bytes of a key that is not yet whole.
    partial: Vec<u8>,
    /// What the user has typed and the program has yet to get. A gesture holds back all from its place on.
    unsent: VecDeque<Unsent>,
    last_typed: Option<Instant>,
    dialog: Option<(LoneDialog, oneshot::Sender<Answer>)>,
}

enum Unsent {
    Bytes(Vec<u8>),
    /// It is told once all before it is sent.
    Gesture(Option<String>),
    Waiting(oneshot::Receiver<()>),
}

/// Serves the terminal until `ended`, and leaves it as a shell wants it.
pub fn run(users: &File, pty: &Pty, lines: Lines, ended: &CancellationToken) -> io::Result<()> {
    let (columns, rows) = size();
    let mut console = Console {
        users,
        pty,
        lines,
        raw: Some(RawMode::enter(users, true)?),
        size: (columns, rows),
        screen: ProgramScreen::new(columns, rows),
        filter: OutputFilter::default(),
        keys: Keys::default(),
        prompts: Prompts::default(),
        partial: Vec::new(),
        unsent: VecDeque::new(),
        last_typed: None,
        dialog: None,
    };
    let served = console.serve(ended);
    served.and(console.show(console.screen.for_shell()))
}

impl Console<'_> {
    fn show(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        { self.users }.write_all(bytes.as_ref())
    }

    fn serve(&mut self, ended: &CancellationToken) -> io::Result<()> {
        let mut buffer = [0; 16 << 10];
        loop {
            let is_last = ended.is_cancelled();
            if size() != self.size {
                self.size = size();
                self.screen.resize(self.size.0, self.size.1);
                self.pty.resize(self.size.1, self.size.0);
            }
            self.attend_dialog(is_last)?;
            self.send_keys();
            let output = if self.dialog.is_none() { PollFlags::POLLIN } else { PollFlags::empty() };
            let mut waiting = [
                PollFd::new(self.users.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.pty.0.as_fd(), output),
            ];
            let tick = if self.unsent.is_empty() || self.dialog.is_some() {
                TICK_MS
            } else {
                SHORT_TICK_MS
            };
            poll(&mut waiting, if is_last { 0 } else { tick }).or_log();
            if waiting[0].any() == Some(true) && !is_last {
                match { self.users }.read(&mut buffer)? {
                    0 => return Ok(()),
                    count => self.take_keys(&buffer[..count])?,
                }
            }
            if self.dialog.is_some() {
                continue;
            }
            match (&self.pty.0).read(&mut buffer) {
                Ok(count @ 1..) => {
                    let passed = self.filter.pass(&buffer[..count]);
                    self.show(&passed)?;
                    self.screen.take_in(&passed);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_last => {}
                _ => return Ok(()),
            }
        }
    }

    /// Opens the next dialog, draws it, or closes one that nobody waits for.
    fn attend_dialog(&mut self, is_last: bool) -> io::Result<()> {
        if self.dialog.take_if(|(_, reply)| is_last || reply.is_closed()).is_some() {
            self.show(self.screen.after_dialog())?;
        }
        if self.dialog.is_none()
            && !is_last
            && let Ok((question, reply)) = self.lines.dialogs.try_recv()
        {
            self.show(self.screen.before_dialog())?;
            self.dialog = Some((LoneDialog::new(question, self.last_typed), reply));
        }
        let frame = self.dialog.as_mut().map(|(dialog, _)| dialog.frame(self.size.0, self.size.1));
        self.show(frame.transpose()?.unwrap_or_default())
    }

    fn take_keys(&mut self, bytes: &[u8]) -> io::Result<()> {
        for (at, byte) in bytes.iter().enumerate() {
            let is_last = at + 1 == bytes.len();
            self.partial.push(*byte);
            let Some(typed) = self.keys.read(*byte, is_last) else { continue };
            let own = std::mem::take(&mut self.partial);
            match (typed, &mut self.dialog) {
                // It goes first, since the program may be waiting for it.
                (Typed::Reply, _) => drop((&self.pty.0).write_all(&own).or_log()),
                (Typed::Key(key), Some((dialog, _))) => {
                    if let Some(answer) = dialog.press(key, own.len() >= bytes.len()) {
                        self.dialog.take().map(|(_, reply)| reply.send(answer));
                        self.last_typed = None;
                        self.show(self.screen.after_dialog())?;
                    }
                }
                (_, Some(_)) => {}
                (Typed::Key(key), None) if key == MENU_KEY => {
                    self.unsent.push_back(Unsent::Gesture(None))
                }
                (Typed::Key(key), None) if key == SUSPEND_KEY => self.suspend()?,
                (_, None) => self.pass(typed, own),
            }
        }
        // Alt with `[` or `]` looks like the start of a sequence, and would hold back all later keys.
        if self.dialog.is_none()
            && self.partial.len() == 2
            && bytes.len() == 2
            && self.partial[0] == 0x1b
        {
            self.keys = Keys::default();
            self.unsent.push_back(Unsent::Bytes(std::mem::take(&mut self.partial)));
        }
        Ok(())
    }

    fn pass(&mut self, typed: Typed, bytes: Vec<u8>) {
        let now = Instant::now();
        if typed != Typed::Other {
            self.last_typed = Some(now);
        }
        if let Some(title) = self.prompts.follow(typed, now, || self.screen.text()) {
            let modes = tcgetattr(&self.pty.0)
                .map(|it| it.local_flags & (LocalFlags::ICANON | LocalFlags::ECHO));
            let is_password = modes == Ok(LocalFlags::ICANON);
            self.unsent.extend((!is_password).then_some(Unsent::Gesture(Some(title))));
        }
        match self.unsent.back_mut() {
            Some(Unsent::Bytes(earlier)) => earlier.extend(bytes),
            _ => self.unsent.push_back(Unsent::Bytes(bytes)),
        }
    }

    fn send_keys(&mut self) {
        while let Some(next) = self.unsent.front_mut() {
            match next {
                Unsent::Bytes(bytes) => {
                    bytes.drain(..(&self.pty.0).write(bytes).unwrap_or(0));
                    if !bytes.is_empty() {
                        return;
                    }
                }
                Unsent::Gesture(prompt) => {
                    let (done, waiting) = oneshot::channel();
                    self.lines.gestures.send(Gesture { prompt: prompt.take(), done }).or_log();
                    *next = Unsent::Waiting(waiting);
                    continue;
                }
                Unsent::Waiting(waiting) => {
                    if waiting.try_recv() == Err(TryRecvError::Empty) {
                        return;
                    }
                }
            }
            self.unsent.pop_front();
        }
    }

    /// The program leads its own session, where the kernel would not stop it. So Backstay stops in its place.
    fn suspend(&mut self) -> io::Result<()> {
        self.show(self.screen.for_shell())?;
        self.raw = None;
        crate::suspend::stop_group();
        self.raw = Some(RawMode::enter(self.users, true)?);
        self.show(self.screen.for_program())
    }
}
