//! The real terminal: taking it over, painting whole frames, and giving it back however we end.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::rc::Rc;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use crossterm::event::{Event, EventStream};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use futures_util::StreamExt;
use nix::sys::signal::Signal;
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::{Frame, Terminal};
use tokio::signal::unix::{self, SignalKind};

use super::theme::{has_colours, theme};
use crate::diagnostics::OrLog;
use crate::problem::Problem;

/// The alternate screen, bracketed paste, mouse buttons, drags and wheel (but no other motion, which
/// would wake us for nothing), focus, and the keyboard protocol that tells Shift-Enter from Enter.
const ENTER: &str =
    "\x1b[?1049h\x1b[2J\x1b[?2004h\x1b[?1000h\x1b[?1002h\x1b[?1006h\x1b[?1004h\x1b[>1u";
const LEAVE: &str =
    "\x1b[<u\x1b[?1004l\x1b[?1006l\x1b[?1002l\x1b[?1000l\x1b[?2004l\x1b[0m\x1b[?1049l\x1b[?25h";

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Collects a frame. The back end flushes several times in one, which would show it half drawn.
#[derive(Clone, Default)]
struct Pending(Rc<RefCell<Vec<u8>>>);

impl Write for Pending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The terminal in full-screen mode. Dropping it gives the terminal back, and so does a panic.
pub struct Screen {
    terminal: Terminal<CrosstermBackend<Pending>>,
    pending: Pending,
    events: EventStream,
}

impl Screen {
    pub fn enter() -> Result<Self, Problem> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            let problem =
                Problem::usage("the full screen needs a terminal for its input and output");
            return Err(problem.fix("use backstay exec PROMPT in a script or a pipe"));
        }
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        let pending = Pending::default();
        let screen = Self {
            terminal: Terminal::new(CrosstermBackend::new(pending.clone())).map_err(broken)?,
            pending,
            events: EventStream::new(),
        };
        enable_raw_mode().map_err(broken)?;
        TAKEN.store(true, Ordering::SeqCst);
        write(ENTER).map_err(broken)?;
        Ok(screen)
    }

    /// `None` when the terminal has gone.
    pub async fn event(&mut self) -> Option<Event> {
        self.events.next().await?.or_warn()
    }

    /// An event that has come already, for straight after `event`. The stream cannot tell: it asks with
    /// no time at all, and crossterm then leaves even what it has read to a thread.
    pub fn next_at_once(&mut self) -> Option<Event> {
        let is_there = crossterm::event::poll(Duration::from_micros(200)).or_warn()?;
        is_there.then(crossterm::event::read)?.or_warn()
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<(), Problem> {
        if !TAKEN.load(Ordering::SeqCst) {
            return Err(Problem::failed("another thread crashed; its message is above"));
        }
        let drawn = self.terminal.draw(|frame| {
            paint(frame);
            theme().fill(frame.buffer_mut());
            if !has_colours() {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map_err(broken)?;
        let frame = basic_colours(&String::from_utf8_lossy(&self.pending.0.take()));
        write(&format!("\x1b[?2026h{frame}\x1b[?2026l")).map_err(broken)
    }

    /// Makes the next frame paint every cell.
    pub fn forget(&mut self) -> Result<(), Problem> {
        let size = self.terminal.size().map_err(broken)?;
        self.terminal.resize(size.into()).map_err(broken)
    }

    /// Asks the terminal to set its clipboard (OSC 52).
    pub fn copy(&mut self, text: &str) -> Result<(), Problem> {
        write(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))).map_err(broken)
    }

    /// Shows the shell's screen again, and goes on reading keys.
    pub fn step_aside(&mut self) -> Result<(), Problem> {
        write(LEAVE).map_err(broken)
    }

    pub fn print(&mut self, text: &str) -> Result<(), Problem> {
        write(&text.replace('\n', "\r\n")).map_err(broken)
    }

    pub fn come_back(&mut self) -> Result<(), Problem> {
        write(ENTER).map_err(broken)?;
        self.forget()
    }

    /// Stops as Ctrl-Z would, and takes the terminal again when the shell continues us.
    pub fn suspend(self) -> Result<Self, Problem> {
        drop(self);
        crate::suspend::stop_group();
        Self::enter()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // These fail only when the terminal has gone.
        write(LEAVE).or_log();
        disable_raw_mode().or_log();
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

fn broken(error: io::Error) -> Problem {
    Problem::caused("cannot use the terminal", &error)
}

/// The back end names even the basic colours in their 256-colour form, which a 16-colour terminal
/// misreads. Shown text is inert, so every escape in a frame is the back end's own.
fn basic_colours(frame: &str) -> String {
    let mut parts = frame.split("\x1b[38;5;");
    let mut basic = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_basic = matches!(part.as_bytes(), [b'0'..=b'7', b';' | b'm', ..]);
        basic.extend([if is_basic { "\x1b[3" } else { "\x1b[38;5;" }, part]);
    }
    basic
}

/// The signals that ask us to end.
pub struct Signals {
    terminate: unix::Signal,
    hang_up: unix::Signal,
    interrupt: unix::Signal,
}

impl Signals {
    pub fn listen() -> Result<Self, Problem> {
        let listen = |kind| {
            unix::signal(kind).map_err(|error| Problem::caused("cannot listen for signals", &error))
        };
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            hang_up: listen(SignalKind::hangup())?,
            interrupt: listen(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::SIGTERM,
            _ = self.hang_up.recv() => Signal::SIGHUP,
            _ = self.interrupt.recv() => Signal::SIGINT,
        }
    }
}

#[cfg(test)]
mod tests {
    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// Runs itself again inside a pty, where it takes the screen and panics.
    #[test]
    fn a_panic_restores_the_terminal_before_its_message() {
        if std::env::var_os("PANIC_ON_SCREEN").is_some() {
            let _screen = Screen::enter().unwrap();
            panic!("on purpose");
        }
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_restores_the_terminal"]);
        command.env("PANIC_ON_SCREEN", "1");
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let settings = pty.master.get_termios();
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let output = io::read_to_string(pty.master.try_clone_reader().unwrap()).unwrap();
        assert!(!child.wait().unwrap().success());
        let places = [ENTER, LEAVE, "on purpose"].map(|part| output.find(part).expect(&output));
        assert!(places.is_sorted(), "{output:?}");
        assert_eq!(pty.master.get_termios(), settings);
    }
}
