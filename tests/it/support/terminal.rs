//! A program in a real pty, seen through a terminal emulator.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::server::{Api, ModelServer, Step};
use super::world::{World, eventually};

pub const ENTER: &str = "\r";
pub const ESC: &str = "\x1b";
pub const SHIFT_TAB: &str = "\x1b[Z";
pub const PAGE_UP: &str = "\x1b[5~";
pub const FRAME_START: &str = "\x1b[?2026h";
pub const FRAME_END: &str = "\x1b[?2026l";

/// A registered project and a model that plays `script`.
pub fn scripted(script: Vec<Step>) -> (World, ModelServer) {
    scripted_with(Api::Chat, script)
}

pub fn scripted_with(api: Api, script: Vec<Step>) -> (World, ModelServer) {
    let mut world = World::new();
    let server = ModelServer::start(api, script);
    server.attach(&mut world);
    (world, server)
}

pub struct Terminal {
    /// `None` once the terminal is closed.
    pty: Option<(Box<dyn MasterPty + Send>, Box<dyn Write + Send>)>,
    child: Box<dyn Child + Send + Sync>,
    seen: Arc<Mutex<Seen>>,
    first_settings: String,
    root: String,
    /// If the last key was Enter: when it was sent, and how much output there had been.
    entered: Option<(Instant, usize)>,
}

struct Seen {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    /// How many of `bytes` the parser has had. Like a real terminal, it waits for the end of a frame.
    parsed: usize,
    closed: bool,
}

impl Seen {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let fresh = &self.bytes[self.parsed..];
        let last = |mark: &str| fresh.windows(mark.len()).rposition(|part| part == mark.as_bytes());
        let whole =
            last(FRAME_START).filter(|&start| Some(start) > last(FRAME_END)).unwrap_or(fresh.len());
        self.parser.process(&fresh[..whole]);
        self.parsed += whole;
    }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Terminal {
    /// `backstay` at 80×24, once its footer is there.
    #[track_caller]
    pub fn backstay(world: &World, arguments: &[&str]) -> Self {
        let terminal = Self::start(world, &world.backstay(arguments), 80, 24);
        terminal.wait_for("~/app");
        terminal
    }

    pub fn start(world: &World, command: &Command, cols: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        // The pty's library would take the account's, and `nobody` has none.
        builder.env("SHELL", "/bin/bash");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));
        let pair =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let first_settings = format!("{:?}", pair.master.get_termios());
        let child = pair.slave.spawn_command(builder).unwrap();
        let parser = vt100::Parser::new(cells(rows), cells(cols), 0);
        let seen =
            Arc::new(Mutex::new(Seen { parser, bytes: Vec::new(), parsed: 0, closed: false }));
        let mut reader = pair.master.try_clone_reader().unwrap();
        let shared = seen.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 16 * 1024];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                let mut seen = shared.lock().unwrap();
                if seen.closed {
                    break;
                }
                seen.add(&bytes[..count]);
            }
        });
        let writer = pair.master.take_writer().unwrap();
        let root = world.root().display().to_string();
        Self { pty: Some((pair.master, writer)), child, seen, first_settings, root, entered: None }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keys straight after an Enter would make a paste with it, so they wait for the screen, as a person's do.
    pub fn send(&mut self, keys: &str) -> &mut Self {
        while self.entered.is_some_and(|(at, output)| {
            let pause = if self.seen().bytes.len() > output { 30 } else { 1000 };
            at.elapsed() < Duration::from_millis(pause)
        }) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let output = self.seen().bytes.len();
        self.entered = keys.ends_with(ENTER).then(|| (Instant::now(), output));
        self.pty.as_mut().unwrap().1.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.send(&format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Types a prompt or a slash command, and Enter.
    pub fn submit(&mut self, text: &str) -> &mut Self {
        self.send(text);
        // A command that comes with its Enter in one burst is taken for a paste.
        if text.starts_with('!') {
            self.wait_for(text.trim_start_matches('!'));
        }
        self.send(ENTER)
    }

    pub fn resize(&mut self, cols: u16, rows: u16) {
        self.seen().parser.set_size(cells(rows), cells(cols));
        self.pty.as_ref().unwrap().0.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn emulator(&self) -> vt100::Screen {
        self.seen().parser.screen().clone()
    }

    pub fn screen(&self) -> String {
        let seen = self.seen();
        let rows = seen.parser.screen().rows(0, u16::MAX);
        rows.map(|row| row.trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }

    /// All that the program has written.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.seen().bytes).into_owned()
    }

    /// Gives the screen that passed. The deadline only turns a hang into a failure.
    #[track_caller]
    pub fn wait_until(&self, what: &str, test: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let screen = self.screen();
            if test(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "never saw {what:?} in:\n{screen}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Waits until `text` is shown and no turn runs.
    #[track_caller]
    pub fn wait_for_end(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text) && !screen.contains("esc stops"))
    }

    /// Waits until a dialog takes keys.
    #[track_caller]
    pub fn wait_for_dialog(&self) -> String {
        self.wait_for("│ y ")
    }

    /// Compares the screen with `snapshots/NAME.snap`, without what varies from run to run.
    #[track_caller]
    pub fn snapshot(&self, name: &str) {
        let screen = self
            .screen()
            .replace(&self.root, "/ROOT")
            .replace(env!("CARGO_PKG_VERSION"), "VERSION");
        let screen = screen.lines().map(without_measures).collect::<Vec<_>>().join("\n");
        insta::with_settings!({
            snapshot_path => "../../../snapshots",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(name, screen) });
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.process_id().unwrap().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// As when the window is closed. The program must be drawing, or the reader never lets go.
    pub fn close(&mut self) {
        self.seen().closed = true;
        self.pty = None;
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }

    /// Waits until the terminal is as a shell would want it.
    #[track_caller]
    pub fn wait_until_restored(&self) {
        self.wait_until("a restored terminal", |_| {
            let screen = self.emulator();
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
                && format!("{:?}", self.pty.as_ref().unwrap().0.get_termios())
                    == self.first_settings
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.child.kill().ok();
            self.child.wait().ok();
        }
    }
}

/// Masks durations and drops the token count. Both are right-aligned, so the gaps beside them go too.
fn without_measures(line: &str) -> String {
    let kept = match (line.split_once("  scripted"), line.rsplit_once(' ')) {
        (Some((start, _)), _) => format!("{start}  scripted"),
        (_, Some((start, last)))
            if last.strip_suffix('s').is_some_and(|time| time.parse::<f64>().is_ok()) =>
        {
            format!("{start} TIME")
        }
        _ => return line.to_owned(),
    };
    let parts: Vec<_> = kept.split("  ").map(str::trim).filter(|part| !part.is_empty()).collect();
    format!(" {}", parts.join("    "))
}
