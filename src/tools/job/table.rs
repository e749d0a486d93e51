//! Background jobs: commands that outlive their call, and end with the conversation.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio_util::sync::CancellationToken;

use crate::diagnostics::OrLog;
use crate::planner::View;
use crate::protocol::{CallStatus, ExitKind, JobAction};
use crate::sandbox::blocks::{self, report};
use crate::sandbox::{Cut, Finished, Process};
use crate::sync::lock;
use crate::tools::arguments::lenient;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::output::Tail;

const MAX_RUNNING: usize = 16;
/// Long enough for a job that cannot start to say so in the call that started it.
const FIRST_LOOK: Duration = Duration::from_millis(300);
const MAX_WAIT_S: u64 = 600;

/// A job has ended.
pub struct JobNews {
    pub text: String,
    /// Whether the sandbox ended it.
    pub is_fault: bool,
}

/// A command that has started, and is to go on after its call.
pub struct NewJob<'a> {
    pub command: &'a str,
    pub process: Process,
    pub view: View,
    pub output: PipeReader,
    pub input: PipeWriter,
    pub limit: Option<Duration>,
}

/// The arguments of the `job` tool.
#[derive(serde::Deserialize)]
pub struct JobCall {
    pub action: String,
    #[serde(default, deserialize_with = "lenient")]
    pub id: Option<u32>,
    #[serde(alias = "input")]
    pub text: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub wait_s: Option<u64>,
}

pub struct Jobs {
    jobs: Mutex<Vec<Arc<Job>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    news: Arc<dyn Fn(JobNews) + Send + Sync>,
    port_changes: Mutex<()>,
}

struct Job {
    id: u32,
    turn: u32,
    command: String,
    has_open_mask: bool,
    stop: CancellationToken,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    input: Option<PipeWriter>,
    /// What the model has yet to read.
    unread: Tail,
    recent: Tail,
    ending: Option<String>,
}

impl Jobs {
    pub fn new(news: Arc<dyn Fn(JobNews) + Send + Sync>) -> Self {
        Self {
            jobs: Mutex::default(),
            threads: Mutex::default(),
            news,
            port_changes: Mutex::default(),
        }
    }

    /// Held while ports open or close by the count of jobs, so that one job's end cannot close the next one's port.
    pub fn order_port_changes(&self) -> MutexGuard<'_, ()> {
        lock(&self.port_changes)
    }

    pub fn running(&self) -> usize {
        lock(&self.jobs).iter().filter(|job| lock(&job.state).ending.is_none()).count()
    }

    /// Whether a running job can read a mask.
    pub fn has_open_mask(&self) -> bool {
        lock(&self.jobs).iter().any(|job| job.has_open_mask && lock(&job.state).ending.is_none())
    }

    /// Stops the jobs that this turn and later ones started.
    pub fn stop_since(&self, turn: u32) {
        let jobs = lock(&self.jobs).clone();
        jobs.iter().filter(|job| job.turn >= turn).for_each(|job| job.end());
    }

    /// A new job's input, and our end of it, which never blocks.
    pub fn make_input(&self) -> Result<(OwnedFd, PipeWriter), Failure> {
        if self.running() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} jobs are running already; stop one first").into());
        }
        let made = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            Ok((reader.into(), writer))
        };
        made().map_err(|error| format!("cannot make a pipe for the job: {error}").into())
    }

    pub fn start(&self, new: NewJob, context: &Context) -> Result<Outcome, Failure> {
        let NewJob { command, process, view, output, input, limit } = new;
        let state = State {
            input: Some(input),
            unread: Tail::default(),
            recent: Tail::default(),
            ending: None,
        };
        let id = lock(&self.jobs).len() as u32 + 1;
        let job = Arc::new(Job {
            id,
            turn: context.turn,
            has_open_mask: context.granted.iter().any(|exit| exit.kind == ExitKind::MaskedRead),
            command: command.to_owned(),
            stop: CancellationToken::new(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        });
        let running = job.clone();
        let news = self.news.clone();
        let thread = std::thread::Builder::new()
            .name("job".into())
            .spawn(move || news(running.follow(process, output, limit, &view)));
        let mut threads = lock(&self.threads);
        threads.retain(|thread| !thread.is_finished());
        threads
            .push(thread.map_err(|error| format!("cannot start a thread for the job: {error}"))?);
        lock(&self.jobs).push(job.clone());
        job.wait_until(FIRST_LOOK, &CancellationToken::new(), |state| state.ending.is_some());
        Ok(Outcome::ok(job.read(), format!("job {id}")))
    }

    /// The `job` tool.
    pub fn call(&self, request: &JobCall, stop: &CancellationToken) -> Result<Outcome, Failure> {
        let find =
            || self.find(request.id.ok_or_else(|| format!("job {} needs an id", request.action))?);
        let output = match request.action.as_str() {
            "list" => self.list(),
            "output" => {
                let job = find()?;
                let patience = Duration::from_secs(request.wait_s.unwrap_or(0).min(MAX_WAIT_S));
                job.wait_until(patience, stop, |state| {
                    state.ending.is_some() || !state.unread.is_empty()
                });
                if stop.is_cancelled() {
                    return Ok(Outcome::with_status(
                        CallStatus::Interrupted,
                        "interrupted by the user; the job goes on",
                    ));
                }
                job.read()
            }
            "input" => find()?.feed(
                request.text.as_deref().ok_or_else(|| "job input needs a text".to_owned())?,
            )?,
            "stop" => {
                let job = find()?;
                job.end();
                job.read()
            }
            other => {
                return Err(format!(
                    "job has no action {other:?}; use list, output, input or stop"
                )
                .into());
            }
        };
        Ok(Outcome::ok(output, ""))
    }

    /// The same for the user, whose look leaves the model's unread output alone.
    pub fn act(&self, action: &JobAction) -> String {
        let answer = match action {
            JobAction::List => Ok(self.list()),
            JobAction::Output { id } => self.find(*id).map(|job| {
                let recent = String::from_utf8_lossy(&lock(&job.state).recent.bytes()).into_owned();
                format!("{}\n{recent}", job.line())
            }),
            JobAction::Input { id, text } => self.find(*id).and_then(|job| job.feed(text)),
            JobAction::Stop { id } => self.find(*id).map(|job| {
                job.end();
                job.line()
            }),
        };
        answer.unwrap_or_else(|failure| Outcome::from(failure).output)
    }

    fn list(&self) -> String {
        let lines: Vec<String> = lock(&self.jobs).iter().map(|job| job.line()).collect();
        if lines.is_empty() { "no jobs".to_owned() } else { lines.join("\n") }
    }

    fn find(&self, id: u32) -> Result<Arc<Job>, Failure> {
        let found = lock(&self.jobs).iter().find(|job| job.id == id).cloned();
        found.ok_or_else(|| format!("there is no job {id}; jobs end when Backstay does").into())
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        lock(&self.jobs).iter().for_each(|job| job.stop.cancel());
        for thread in lock(&self.threads).drain(..) {
            thread.join().or_warn();
        }
    }
}

impl Job {
    fn follow(
        &self,
        process: Process,
        output: PipeReader,
        limit: Option<Duration>,
        view: &View,
    ) -> JobNews {
        let finished = process.wait(Some(output), limit, &self.stop, &mut |bytes| {
            if !bytes.is_empty() {
                let mut state = lock(&self.state);
                state.unread.push(bytes);
                state.recent.push(bytes);
                self.changed.notify_all();
            }
        });
        if let Some(rehearsal) = &view.rehearsal {
            rehearsal.note_exits_of_job(crate::sandbox::rehearsal::wanted_exits(view, &finished));
        }
        let ending = match &finished.cut {
            None => format!("ended with exit status {}", finished.status),
            Some(Cut::Stopped) => "stopped".to_owned(),
            Some(cut) => report::cut(cut, &view.workspace),
        };
        let mut state = lock(&self.state);
        let recent = String::from_utf8_lossy(&state.recent.bytes()).into_owned();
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
        for block in blocks::find(view, &finished, &self.command, &recent) {
            state.unread.push(format!("\n[{}]", block.advice(next)).as_bytes());
        }
        (state.input, state.ending) = (None, Some(ending.clone()));
        self.changed.notify_all();
        JobNews {
            text: format!("job {} {ending}", self.id),
            is_fault: finished.cut.is_some_and(|cut| cut != Cut::Stopped),
        }
    }

    fn wait_until(
        &self,
        patience: Duration,
        stop: &CancellationToken,
        done: impl Fn(&State) -> bool,
    ) {
        let started = Instant::now();
        let mut state = lock(&self.state);
        while !done(&state) && !stop.is_cancelled() && started.elapsed() < patience {
            state = self
                .changed
                .wait_timeout(state, Duration::from_millis(25))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    fn end(&self) {
        self.stop.cancel();
        self.wait_until(Duration::MAX, &CancellationToken::new(), |state| state.ending.is_some());
    }

    fn line(&self) -> String {
        let command = self.command.lines().next().unwrap_or_default();
        let more = if command.len() < self.command.trim_end().len() { " …" } else { "" };
        format!(
            "job {} ({}): {command}{more}",
            self.id,
            lock(&self.state).ending.as_deref().unwrap_or("running")
        )
    }

    fn read(&self) -> String {
        let mut state = lock(&self.state);
        let unread = std::mem::take(&mut state.unread);
        let gap = if unread.dropped > 0 {
            format!("[{} earlier bytes left out]\n", unread.dropped)
        } else {
            String::new()
        };
        let text = String::from_utf8_lossy(&unread.bytes()).into_owned();
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        format!(
            "{gap}{text}{separator}[job {} {}]",
            self.id,
            state.ending.as_deref().unwrap_or("is running")
        )
    }

    fn feed(&self, text: &str) -> Result<String, Failure> {
        let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
        let mut state = lock(&self.state);
        let input = state.input.as_mut().ok_or_else(|| format!("job {} has ended", self.id))?;
        input
            .write_all(line.as_bytes())
            .map_err(|error| format!("job {} is not reading its input: {error}", self.id))?;
        Ok(format!("sent to job {}", self.id))
    }
}
