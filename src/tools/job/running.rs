//! One job: the thread that follows its command, its output so far, and its input.

use std::fs::File;
use std::io::{PipeReader, Write};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::keys;
use super::screen::Screen;
use crate::diagnostics::OrLog;
use crate::planner::View;
use crate::policy::checks::RanCheck;
use crate::sandbox::blocks::{self, report};
use crate::sandbox::{Cut, Finished, Process, Pty, Waited};
use crate::sync::{self, lock};
use crate::tools::checks::CheckWatch;
use crate::tools::outcome::Failure;
use crate::tools::output::Tail;

/// A program that waits for input has drawn its screen once it has been quiet for this long.
/// The scrubber alone can hold a prompt back for 200 ms.
const SETTLED: Duration = Duration::from_millis(300);
const END_OF_INPUT: &str = "\x04";

/// A job has ended.
pub struct JobNews {
    /// `None` if it ended within its call, whose result says so.
    pub text: Option<String>,
    /// Whether the sandbox ended it.
    pub is_fault: bool,
}

pub(super) struct Job {
    pub id: u32,
    pub turn: u32,
    pub command: String,
    pub has_open_mask: bool,
    pub stop: CancellationToken,
    /// Cancelled when it is to run on without Backstay.
    pub leave: CancellationToken,
    pub state: Mutex<State>,
    pub changed: Condvar,
}

pub(super) struct State {
    pub channel: Channel,
    /// What the model has yet to read. For a terminal, only our own notes.
    pub unread: Tail,
    pub recent: Tail,
    /// When output last came, or input was sent.
    pub stirred: Instant,
    /// Takes the output while the call that started it still runs.
    pub live: Option<Arc<dyn Fn(String) + Send + Sync>>,
    pub ending: Option<Ending>,
    /// Whether a result has told the model of its end.
    pub is_end_read: bool,
}

pub(super) enum Channel {
    /// With our end of its input, while that is open.
    Pipes(Option<File>),
    Terminal {
        pty: Option<Pty>,
        screen: Box<Screen>,
    },
}

#[derive(Clone)]
pub struct Ending {
    /// Such as `ended with exit status 1`.
    pub words: String,
    pub status: i32,
    pub cut: Option<Cut>,
    pub checks: Vec<RanCheck>,
}

impl State {
    /// Whether the job has ended, or its terminal waits for input and has drawn all that it will.
    pub fn is_settled(&self) -> bool {
        let waits = || matches!(&self.channel, Channel::Terminal { pty: Some(pty), .. } if pty.waits_for_input());
        self.ending.is_some() || (self.stirred.elapsed() >= SETTLED && waits())
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
            || matches!(&self.channel, Channel::Terminal { screen, .. } if screen.has_changed)
    }

    /// Whether its terminal may be half drawn.
    pub fn is_drawing(&self) -> bool {
        self.has_terminal() && self.stirred.elapsed() < SETTLED
    }

    pub fn has_terminal(&self) -> bool {
        matches!(self.channel, Channel::Terminal { .. })
    }

    fn take_in(&mut self, bytes: &[u8]) {
        self.stirred = Instant::now();
        self.recent.push(bytes);
        self.live.iter().for_each(|live| live(String::from_utf8_lossy(bytes).into_owned()));
        match &mut self.channel {
            Channel::Pipes(_) => self.unread.push(bytes),
            Channel::Terminal { pty, screen } => {
                let answer = screen.push(bytes);
                pty.iter().try_for_each(|pty| (&pty.0).write_all(answer.as_bytes())).or_log();
            }
        }
    }

    /// What the model has not seen yet.
    pub fn take_unread(&mut self) -> String {
        self.is_end_read = self.ending.is_some();
        let unread = std::mem::take(&mut self.unread).text();
        match &mut self.channel {
            Channel::Pipes(_) => unread,
            Channel::Terminal { screen, .. } => screen.look() + &unread,
        }
    }
}

impl Job {
    pub fn follow(
        &self,
        process: Process,
        output: Option<PipeReader>,
        limit: Option<Duration>,
        view: &View,
        checks: Option<CheckWatch>,
    ) -> JobNews {
        let waited =
            process.wait_or_release(output, limit, &self.stop, &self.leave, &mut |bytes| {
                if !bytes.is_empty() {
                    lock(&self.state).take_in(bytes);
                    self.changed.notify_all();
                }
            });
        let finished = match waited {
            Waited::Ended(finished) => *finished,
            Waited::Released(process) => return self.let_go(*process, limit),
        };
        if let Some(rehearsal) = &view.overlays {
            rehearsal.note_exits_of_job(crate::sandbox::wanted_exits(view, &finished));
        }
        let words = match &finished.cut {
            None => format!("ended with exit status {}", finished.status),
            Some(Cut::Stopped) => "stopped".to_owned(),
            Some(cut) => report::cut(cut, &view.workspace),
        };
        let checks = checks.map(|watch| watch.results(view, &finished)).unwrap_or_default();
        let ending = Ending { words, status: finished.status, cut: finished.cut.clone(), checks };
        // A job that was stopped has not failed.
        let is_stopped = finished.cut == Some(Cut::Stopped);
        let finished =
            if is_stopped { Finished { status: 0, cut: None, ..finished } } else { finished };
        let folder = view.workspace.dirs.show(&view.workspace.folder);
        let next = blocks::block::NextCall {
            left_folder: Some(&folder),
            is_read_only: false,
            is_rehearsal: view.plan.is_rehearsal,
        };
        let mut state = lock(&self.state);
        let recent = String::from_utf8_lossy(&state.recent.bytes()).into_owned();
        for block in blocks::find(view, &finished, &self.command, &recent) {
            state.unread.push(format!("\n[{}]", block.advice(next)).as_bytes());
        }
        match &mut state.channel {
            Channel::Pipes(input) => *input = None,
            Channel::Terminal { pty, .. } => *pty = None,
        }
        let text = state.live.is_none().then(|| format!("job {} {}", self.id, ending.words));
        state.ending = Some(ending);
        self.changed.notify_all();
        JobNews { text, is_fault: finished.cut.is_some() }
    }

    /// From here on it counts as ended, since Backstay no longer follows it.
    fn let_go(&self, process: Process, limit: Option<Duration>) -> JobNews {
        let mut state = lock(&self.state);
        let input = match &mut state.channel {
            Channel::Pipes(input) => input.take().map(Into::into),
            Channel::Terminal { .. } => None,
        };
        let cut = process.leave_running(input, limit).err().map(|it| Cut::Fault(it.to_string()));
        let words = "left running".to_owned();
        state.ending = Some(Ending { words, status: 0, cut, checks: Vec::new() });
        self.changed.notify_all();
        JobNews { text: None, is_fault: false }
    }

    pub fn is_running(&self) -> bool {
        lock(&self.state).ending.is_none()
    }

    pub fn wait_until(
        &self,
        patience: Duration,
        stop: &CancellationToken,
        done: impl Fn(&State) -> bool,
    ) {
        sync::wait_until(&self.state, &self.changed, patience, stop, done);
    }

    pub fn end(&self) {
        self.stop.cancel();
        self.wait_for_ending();
    }

    pub fn wait_for_ending(&self) {
        self.wait_until(Duration::MAX, &CancellationToken::new(), |state| state.ending.is_some());
    }

    pub fn line(&self) -> String {
        let command = self.command.lines().next().unwrap_or_default();
        let more = if command.len() < self.command.trim_end().len() { " …" } else { "" };
        let state = lock(&self.state);
        let standing = state.ending.as_ref().map_or("running", |ending| &ending.words);
        format!("job {} ({standing}): {command}{more}", self.id)
    }

    /// For the model: the unread output, and how the job stands.
    pub fn read(&self) -> String {
        let mut state = lock(&self.state);
        let text = state.take_unread();
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let standing = match &state.ending {
            Some(ending) => &ending.words,
            None if state.is_settled() => "waits for input",
            None => "is running",
        };
        format!("{text}{separator}[job {} {standing}]", self.id)
    }

    /// For the user, whose look leaves the model's unread output alone.
    pub fn recent(&self) -> String {
        let state = lock(&self.state);
        match &state.channel {
            Channel::Pipes(_) => String::from_utf8_lossy(&state.recent.bytes()).into_owned(),
            Channel::Terminal { screen, .. } => screen.whole(),
        }
    }

    /// Types the text and then the keys. With no keys, Enter ends a text that no control character ends.
    pub fn feed(&self, text: &str, keys: &[String]) -> Result<(), Failure> {
        let id = self.id;
        let mut state = lock(&self.state);
        if state.ending.is_some() {
            return Err(format!("job {id} has ended").into());
        }
        state.stirred = Instant::now();
        let is_application = matches!(&state.channel, Channel::Terminal { screen, .. } if screen.has_application_cursor());
        let mut typed = text.to_owned();
        for key in keys {
            typed += &keys::bytes(key, is_application).map_err(Failure::error)?;
        }
        if keys.is_empty() && !text.ends_with(|last: char| last.is_ascii_control()) {
            typed.push('\n');
        }
        let written = match &mut state.channel {
            Channel::Terminal { pty, .. } => pty
                .iter()
                .try_for_each(|pty| (&pty.0).write_all(typed.replace('\n', "\r").as_bytes())),
            Channel::Pipes(None) => return Err(format!("job {id} has no input open").into()),
            Channel::Pipes(_) if typed.contains('\x03') => {
                return Err(
                    format!("job {id} has no terminal; stop it, or start it with tty").into()
                );
            }
            Channel::Pipes(input) => {
                let last = typed.strip_suffix(END_OF_INPUT);
                let bytes = last.unwrap_or(&typed).replace('\r', "\n");
                let written = input.iter_mut().try_for_each(|it| it.write_all(bytes.as_bytes()));
                input.take_if(|_| last.is_some());
                written
            }
        };
        written.map_err(|error| format!("job {id} is not reading its input: {error}").into())
    }
}
