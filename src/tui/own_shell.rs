//! Runs `!COMMAND` in the user's own shell, with no sandbox. The core has no part in that, so neither
//! a model nor a file can start one. Its output reaches no model and no store, unless the user shares it.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, setsid};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::diagnostics::OrLog;
use crate::problem::Problem;

/// Our own binary takes this, to leave the terminal's session before it becomes the shell.
pub const ARGUMENT: &str = "__own-shell";
/// How long output can follow the shell's end: what it left running may hold the pipe for ever.
const LINGER: Duration = Duration::from_millis(100);

/// What the user's command has done since it was last asked.
pub enum News {
    Output(String),
    /// The exit status, as a shell would give it.
    Ended {
        status: i32,
        took: Duration,
    },
}

pub struct OwnShell {
    process: Pid,
    output: mpsc::Receiver<String>,
    exit: JoinHandle<io::Result<ExitStatus>>,
    started: Instant,
    ended: Option<(i32, Instant)>,
    was_asked_to_stop: bool,
}

fn shell(line: impl Into<OsString>) -> Command {
    let program = std::env::var_os("SHELL").filter(|program| !program.is_empty());
    let mut command = Command::new(program.unwrap_or("/bin/sh".into()));
    command.arg("-c").arg(line.into());
    command
}

/// With no terminal of its own, a command can neither draw over the screen nor wait for a key.
pub fn main(line: &str) -> ExitCode {
    let error = setsid().map_or_else(io::Error::from, |_| shell(line).exec());
    eprintln!("{}", unstarted(error));
    ExitCode::from(127)
}

fn unstarted(error: io::Error) -> Problem {
    Problem::caused("cannot start your shell", &error)
        .fix("check that $SHELL and the working folder exist")
}

impl OwnShell {
    /// Runs the line with no terminal. Its output comes as news.
    pub fn captured(line: &str, folder: &Path) -> Result<Self, Problem> {
        let (reader, writer) = io::pipe().map_err(unstarted)?;
        let mut command = Command::new("/proc/self/exe");
        command.args([ARGUMENT, line]).stdin(Stdio::null());
        command.stdout(writer.try_clone().map_err(unstarted)?).stderr(writer);
        let (sender, output) = mpsc::channel(4);
        let reading = std::thread::Builder::new().name("own shell".into());
        reading.spawn(move || forward(reader, &sender)).map_err(unstarted)?;
        Self::start(command, folder, output)
    }

    /// Runs the line on the terminal, and then waits for Enter so that the output can be read.
    pub fn on_terminal(line: &str, folder: &Path) -> Result<Self, Problem> {
        const PAUSE: &str = r#"trap : INT QUIT; "$@"; status=$?
            printf '\n[exit %s · enter returns to Backstay] ' $status; read -r _; exit $status"#;
        let own = shell(line);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", PAUSE, "sh"]).arg(own.get_program()).args(own.get_args());
        Self::start(command, folder, mpsc::channel(1).1)
    }

    fn start(
        mut command: Command,
        folder: &Path,
        output: mpsc::Receiver<String>,
    ) -> Result<Self, Problem> {
        let mut child = command.current_dir(folder).spawn().map_err(unstarted)?;
        Ok(Self {
            process: Pid::from_raw(child.id().cast_signed()),
            output,
            exit: tokio::task::spawn_blocking(move || child.wait()),
            started: Instant::now(),
            ended: None,
            was_asked_to_stop: false,
        })
    }

    /// Waits for more output, or the end. It is safe to cancel.
    pub async fn news(&mut self) -> News {
        let (status, at) = match self.ended {
            Some(ended) => ended,
            None => tokio::select! {
                Some(text) = self.output.recv() => return News::Output(text),
                exit = &mut self.exit => {
                    let exit = exit.or_warn().and_then(|waited| waited.or_warn());
                    let status = exit.and_then(|it| it.code().or_else(|| Some(128 + it.signal()?)));
                    *self.ended.insert((status.unwrap_or(1), Instant::now()))
                }
            },
        };
        let is_late = at.elapsed() > 20 * LINGER;
        match tokio::time::timeout(LINGER, self.output.recv()).await {
            Ok(Some(text)) if !is_late => News::Output(text),
            _ => News::Ended { status, took: at - self.started },
        }
    }

    /// Interrupts the command, and the second time kills it.
    pub fn stop(&mut self) {
        let insists = std::mem::replace(&mut self.was_asked_to_stop, true);
        self.signal(if insists { Signal::SIGKILL } else { Signal::SIGINT });
    }

    fn signal(&self, signal: Signal) {
        if !self.exit.is_finished() {
            // It may lead no group yet, or have just ended.
            killpg(self.process, signal).or_else(|_| kill(self.process, signal)).or_log();
        }
    }
}

impl Drop for OwnShell {
    fn drop(&mut self) {
        self.signal(Signal::SIGHUP);
    }
}

/// Reads to the end even when nobody listens, so that a program left running gets no SIGPIPE.
fn forward(mut reader: io::PipeReader, sender: &mpsc::Sender<String>) {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut bytes = vec![0; 64 * 1024];
    while let Some(count @ 1..) = reader.read(&mut bytes).or_warn() {
        // A stray byte becomes a replacement character, which takes three.
        let mut text = String::with_capacity(3 * count + 4);
        let _ = decoder.decode_to_string(&bytes[..count], &mut text, false);
        let _ = sender.blocking_send(text);
    }
}
