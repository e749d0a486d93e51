//! Background jobs: commands that outlive their call, and end with the conversation unless it leaves them.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio_util::sync::CancellationToken;

use super::running::{Channel, Ending, Job, JobNews, State};
use crate::diagnostics::OrLog;
use crate::planner::View;
use crate::protocol::{ExitKind, JobAction};
use crate::sandbox::{Cut, Process};
use crate::sync::lock;
use crate::tools::checks::CheckWatch;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::output::Tail;

const MAX_RUNNING: usize = 16;

/// A command that has started, and is to go on after its call.
pub struct NewJob<'a> {
    pub command: &'a str,
    pub process: Process,
    pub view: View,
    /// `None` if the process has its output already, or has a terminal.
    pub output: Option<PipeReader>,
    pub input: Option<File>,
    pub limit: Option<Duration>,
    pub checks: Option<CheckWatch>,
}

/// What became of a job that the model takes to be running.
pub enum Fate {
    Running,
    Ended {
        ending: Ending,
        command: String,
        is_read: bool,
    },
    /// It ran in an earlier Backstay.
    Gone,
}

pub struct Jobs {
    jobs: Mutex<Vec<Arc<Job>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    news: Arc<dyn Fn(JobNews) + Send + Sync>,
    port_changes: Mutex<()>,
    /// That of the running call, if it can go on as a job.
    release: Mutex<Weak<CancellationToken>>,
}

impl Jobs {
    pub fn new(news: Arc<dyn Fn(JobNews) + Send + Sync>) -> Self {
        Self {
            jobs: Mutex::default(),
            threads: Mutex::default(),
            news,
            port_changes: Mutex::default(),
            release: Mutex::default(),
        }
    }

    /// Held while ports open or close by the count of jobs, so that one job's end cannot close the next one's port.
    pub fn order_port_changes(&self) -> MutexGuard<'_, ()> {
        lock(&self.port_changes)
    }

    pub fn running(&self) -> usize {
        lock(&self.jobs).iter().filter(|job| job.is_running()).count()
    }

    /// Whether any has run, even if it has ended.
    pub fn has_had_any(&self) -> bool {
        !lock(&self.jobs).is_empty()
    }

    /// Whether a running job can read a mask.
    pub fn has_open_mask(&self) -> bool {
        lock(&self.jobs).iter().any(|job| job.has_open_mask && job.is_running())
    }

    /// Stops the jobs that this turn and later ones started.
    pub fn stop_since(&self, turn: u32) {
        let jobs = lock(&self.jobs).clone();
        jobs.iter().filter(|job| job.turn >= turn).for_each(|job| job.end());
    }

    /// Lets the running jobs go on without Backstay, and says so of each.
    pub fn leave_running(&self) -> Vec<(u32, String)> {
        let jobs = lock(&self.jobs).clone();
        let leave = |job: &Arc<Job>| {
            job.leave.cancel();
            job.wait_for_ending();
            let cut = lock(&job.state).ending.as_ref().and_then(|ending| ending.cut.clone());
            match cut {
                Some(Cut::Fault(why)) => (job.id, format!("job {} has ended: {why}", job.id)),
                _ => (job.id, job.line()),
            }
        };
        jobs.iter().filter(|job| job.is_running()).map(leave).collect()
    }

    pub fn check_room(&self) -> Result<(), Failure> {
        match self.running() < MAX_RUNNING {
            true => Ok(()),
            false => Err(format!("{MAX_RUNNING} jobs are running already; stop one first").into()),
        }
    }

    /// For a call that can go on as a job. `release_running` cancels it, for as long as it is held.
    pub fn offer_release(&self) -> Arc<CancellationToken> {
        let mut known = lock(&self.release);
        // Calls that run side by side share one.
        let release = known.upgrade().filter(|it| !it.is_cancelled()).unwrap_or_default();
        *known = Arc::downgrade(&release);
        release
    }

    /// False if no running call can go on as a job.
    pub fn release_running(&self) -> bool {
        lock(&self.release).upgrade().map(|release| release.cancel()).is_some()
    }

    /// A new job's input, and our end of it, which never blocks.
    pub fn make_input() -> Result<(OwnedFd, File), Failure> {
        let made = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            Ok((reader.into(), OwnedFd::from(writer).into()))
        };
        made().map_err(|error| format!("cannot make a pipe for the job: {error}").into())
    }

    pub(super) fn start(
        &self,
        new: NewJob,
        is_awaited: bool,
        context: &Context,
    ) -> Result<Arc<Job>, Failure> {
        let NewJob { command, mut process, view, mut output, input, limit, checks } = new;
        let stop = CancellationToken::new();
        let channel = match process.terminal.take() {
            Some(pty) => {
                output = Some(pty.output().map_err(Failure::error)?);
                // An interactive program takes SIGINT for a key, and would only wait out its time.
                process = process.killed_by(&stop);
                Channel::Terminal { pty: Some(pty), screen: Box::default() }
            }
            None => Channel::Pipes(input),
        };
        let state = State {
            channel,
            unread: Tail::default(),
            recent: Tail::default(),
            stirred: Instant::now(),
            live: is_awaited.then(|| context.live.clone()),
            ending: None,
            is_end_read: false,
        };
        let mut jobs = lock(&self.jobs);
        let job = Arc::new(Job {
            id: jobs.last().map_or(1, |last| last.id + 1),
            turn: context.turn,
            has_open_mask: context.granted.iter().any(|exit| exit.kind == ExitKind::MaskedRead),
            command: command.to_owned(),
            stop,
            leave: CancellationToken::new(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        });
        let running = job.clone();
        let news = self.news.clone();
        let thread = std::thread::Builder::new()
            .name("job".into())
            .spawn(move || news(running.follow(process, output, limit, &view, checks)));
        let mut threads = lock(&self.threads);
        threads.retain(|thread| !thread.is_finished());
        threads
            .push(thread.map_err(|error| format!("cannot start a thread for the job: {error}"))?);
        jobs.push(job.clone());
        Ok(job)
    }

    /// For a command that ended within its call, and that the model never knew as a job.
    pub(super) fn forget(&self, id: u32) {
        lock(&self.jobs).retain(|job| job.id != id);
    }

    pub fn fate(&self, id: u32) -> Fate {
        let Ok(job) = self.find(id) else { return Fate::Gone };
        let state = lock(&job.state);
        state.ending.clone().map_or(Fate::Running, |ending| Fate::Ended {
            ending,
            command: job.command.clone(),
            is_read: state.is_end_read,
        })
    }

    /// `/jobs`
    pub fn act(&self, action: &JobAction) -> String {
        let answer = match action {
            JobAction::List => Ok(self.list()),
            JobAction::Output { id } => {
                self.find(*id).map(|job| format!("{}\n{}", job.line(), job.recent()))
            }
            JobAction::Input { id, text } => self
                .find(*id)
                .and_then(|job| job.feed(text, &[]))
                .map(|()| format!("sent to job {id}")),
            JobAction::Stop { id } => self.find(*id).map(|job| {
                job.end();
                job.line()
            }),
        };
        answer.unwrap_or_else(|failure| Outcome::from(failure).output)
    }

    pub(super) fn list(&self) -> String {
        let lines: Vec<String> = lock(&self.jobs).iter().map(|job| job.line()).collect();
        if lines.is_empty() { "no jobs".to_owned() } else { lines.join("\n") }
    }

    pub(super) fn find(&self, id: u32) -> Result<Arc<Job>, Failure> {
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
