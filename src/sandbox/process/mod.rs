//! A running command, on Backstay's side. A back end starts a `launcher`, and `start` gives that
//! its command. Start reading at `Process::wait`, which serves the command's output, journal and
//! time limit until the launcher reports, and gives a `Finished`.

pub mod finished;
pub mod keeper;
pub mod launcher;
pub mod pty;
mod start;
mod stopping;

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use tokio_util::sync::CancellationToken;

use finished::{Cut, Finished};
use launcher::Launcher;
use pty::Pty;
pub use start::{exec, memory_limit_mb, piped, program};
use stopping::Stopping;

use super::egress::traffic::Observer;
use super::grants::stage::Stage;
use super::jail::wire::{Ending, Order, Report};
use super::journal::{JournalReader, Listener};
use crate::diagnostics::OrLog;
use crate::fs::observer::FsObserver;
use crate::net::{ExitRequests, Gateway};
use crate::secrets::scrub::Paced;
use crate::workspace::Workspace;

/// How often a wait looks at its clock and its stop signal.
const TICK_MS: u8 = 25;
/// Output that is still in the pipe when a command ends is never more than this.
const MAX_LEFT_IN_PIPE: usize = 2 << 20;
const BUFFER: usize = 64 << 10;

pub enum Waited {
    Ended(Box<Finished>),
    Released(Box<Process>),
}

/// How a wait's loop ended, and what the rest of that wait needs.
struct Served {
    has_report: bool,
    had_journal: bool,
    cut: Option<Cut>,
    observer: Observer,
    buffer: Vec<u8>,
}

pub struct Process {
    launcher: Launcher,
    /// The caller's pipe, kept from one wait to the next.
    own_output: Option<PipeReader>,
    /// Our end of the terminal that its invocation asked for.
    pub terminal: Option<Pty>,
    /// Until the first wait, which hands it to the `observer`.
    gateway: Option<Gateway>,
    observer: Option<Observer>,
    scrubber: Paced,
    journal_reader: JournalReader,
    started_at: i64,
    /// Whether blocks go into its output as they happen, since no result follows.
    pub names_blocks: bool,
    /// Whether processes that outlive the command run on, and so need a reader for their output.
    pub leaves_stragglers: bool,
    pub stages: Vec<Stage>,
    /// What must last as long as the command, such as its folder.
    kept: Vec<Box<dyn Send>>,
    pub enclosure: Option<Arc<dyn Enclosure>>,
    pub namespace: Option<OwnedFd>,
    /// Set by the worker, with the reason, when the sandbox can no longer be kept whole.
    pub fault: Arc<OnceLock<String>>,
    /// See `killed_by`.
    kill: CancellationToken,
}

/// What a command runs in that is not ours, and can outlive its launcher: a container.
pub trait Enclosure: Send + Sync {
    /// Ends all that runs in it, and keeps it from being used again.
    fn spoil(&self);
    /// The likely cause of a SIGKILL that Backstay did not send.
    fn why_killed(&self) -> &'static str;
}

impl Process {
    pub fn has_journal(&self) -> bool {
        self.journal_reader.is_open()
    }

    pub fn keep(&mut self, value: impl Send + 'static) {
        self.kept.push(Box::new(value));
    }

    pub fn follow(&mut self, followers: super::journal::followers::Followers) {
        self.journal_reader.followers = Some(followers);
    }

    /// Has `observer` hear of each change before it is made. `exit_requests` decides on what it cannot keep.
    pub fn recorded(
        mut self,
        observer: Arc<dyn FsObserver>,
        exit_requests: Option<ExitRequests>,
        workspace: Arc<Workspace>,
    ) -> Self {
        self.journal_reader.listen(Listener { observer, exit_requests, workspace });
        self
    }

    /// Once `kill` is cancelled, a command that is being stopped gets no more time to clean up.
    pub fn killed_by(mut self, kill: &CancellationToken) -> Self {
        self.kill = kill.clone();
        self
    }

    /// Hands `output`, scrubbed, to `sink` until the command ends, and an empty slice while there is none.
    /// `stop` and `limit` end the command gently, as `stopping` describes.
    /// By the time this returns, a contained command's whole tree is gone.
    pub fn wait(
        self,
        output: Option<PipeReader>,
        limit: Option<Duration>,
        stop: &CancellationToken,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Finished {
        let never = CancellationToken::new();
        match self.wait_or_release(output, limit, stop, &never, sink) {
            Waited::Ended(finished) => *finished,
            Waited::Released(_) => unreachable!("nothing can cancel `never`"),
        }
    }

    /// Like `wait`, and gives the command back, still running, once `release` is cancelled.
    pub fn wait_or_release(
        mut self,
        output: Option<PipeReader>,
        limit: Option<Duration>,
        stop: &CancellationToken,
        release: &CancellationToken,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Waited {
        self.own_output = self.own_output.take().or(output);
        let mut scrubber = std::mem::take(&mut self.scrubber);
        let mut scrubbed = |bytes: &[u8]| sink(&scrubber.pass(bytes));
        let Some(served) = self.serve(limit, stop, release, &mut scrubbed) else {
            return Waited::Released(Box::new(Self { scrubber, ..self }));
        };
        let finished = self.conclude(served, &mut scrubbed);
        sink(&scrubber.finish());
        Waited::Ended(Box::new(finished))
    }

    /// For a command that was released. It is the worker's part to mend its mounts as a job's.
    pub(super) fn become_job(&mut self) {
        // A launcher that has just ended takes no order, and the next wait says so.
        self.launcher.channel.send(&Order::BecomeJob, &[]).or_log();
        self.observer.iter_mut().for_each(Observer::name_blocks);
        // The turn's second Esc is not meant for a job.
        self.kill = CancellationToken::new();
    }

    /// Lets a command that was released run on without Backstay. `input` is our end of its input, and
    /// `limit` the time limit of the wait that released it.
    pub fn leave_running(
        mut self,
        input: Option<OwnedFd>,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        let used = self.observer.as_mut().map(Observer::time_used).unwrap_or_default();
        let left = limit.map(|limit| limit.saturating_sub(used));
        let channel = left.map(|_| self.launcher.channel.as_fd().try_clone_to_owned()).transpose();
        let started = channel.and_then(|channel| {
            keeper::start(self.own_output.take(), input.into_iter().chain(channel).collect(), left)
        });
        match (&started, left) {
            // The launcher is killed as we drop it. The command has a session of its own, and stays.
            (Ok(()), None) => {}
            // The launcher kills the command once nobody holds its channel.
            _ => self.launcher.disown(),
        }
        started
    }

    /// Serves the command until it has ended. `None` if it was released first.
    fn serve(
        &mut self,
        limit: Option<Duration>,
        stop: &CancellationToken,
        release: &CancellationToken,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Option<Served> {
        let new = || Observer::new(self.gateway.take(), self.names_blocks);
        let mut observer = self.observer.take().unwrap_or_else(new);
        let had_journal = self.has_journal();
        let mut stopping = Stopping::default();
        let mut buffer = vec![0; BUFFER];
        let has_report = loop {
            let watched = [
                Some(self.launcher.channel.as_fd()),
                self.own_output.as_ref().map(AsFd::as_fd),
                self.journal_reader.descriptor(),
            ];
            let [has_report, has_output, _] = readable(watched, TICK_MS);
            self.journal_reader.serve();
            // With no output, this lets the sink pass on what it has held back.
            let count = if has_output { read_some(&mut self.own_output, &mut buffer) } else { 0 };
            sink(&observer.pass(&buffer[..count]));
            if has_report || stopping.is_overdue() {
                break has_report;
            }
            let timed_out = limit
                .filter(|limit| observer.time_used() > *limit + self.journal_reader.waited())
                .map(Cut::Time);
            let reason = self
                .fault
                .get()
                .cloned()
                .map(Cut::Fault)
                .or(stop.is_cancelled().then_some(Cut::Stopped))
                .or(timed_out)
                .or_else(|| stopping.cut.clone());
            if let Some(reason) = reason {
                stopping.advance(reason, self.kill.is_cancelled(), &self.launcher.channel);
                self.journal_reader.stop_asking();
            } else if release.is_cancelled() {
                self.observer = Some(observer);
                return None;
            }
        };
        Some(Served { has_report, had_journal, cut: stopping.cut, observer, buffer })
    }

    /// Takes the launcher's report and the last of the output.
    fn conclude(mut self, served: Served, sink: &mut dyn FnMut(&[u8])) -> Finished {
        let Served { has_report, had_journal, mut cut, mut observer, mut buffer } = served;
        let mut output = self.own_output.take();
        let ending = match has_report.then(|| self.launcher.channel.receive()) {
            Some(Ok(Some((Report::Finished(ending), _)))) => {
                if !ending.is_last {
                    self.launcher.wait();
                }
                ending
            }
            other => {
                let why = match other {
                    Some(Ok(Some((Report::Failed(failure), _)))) => failure.message,
                    _ if had_journal => {
                        "the sandbox's first process, which keeps its journal, died".to_owned()
                    }
                    _ => "the process that watches over it died".to_owned(),
                };
                // In a container, what a dead launcher had started would run on.
                self.enclosure.iter().for_each(|enclosure| enclosure.spoil());
                cut = cut.or(Some(Cut::Fault(why)));
                Ending { status: 128 + libc::SIGKILL, ..Ending::default() }
            }
        };
        match ending.is_last {
            true => launcher::drop_aside((self.launcher, self.namespace.take())),
            false => drop(self.launcher),
        }
        let why_killed = self.enclosure.take().map(|enclosure| enclosure.why_killed());
        let mut drained = 0;
        while drained < MAX_LEFT_IN_PIPE
            && readable([output.as_ref().map(AsFd::as_fd)], 0) == [true]
        {
            let count = read_some(&mut output, &mut buffer);
            sink(&observer.pass(&buffer[..count]));
            drained += count;
        }
        if self.leaves_stragglers && ending.left_running && output.is_some() {
            keeper::start(output, Vec::new(), None).or_warn();
        }
        let (rest, traffic) = observer.finish();
        sink(&rest);
        let why_killed =
            why_killed.filter(|_| cut.is_none() && ending.status == 128 + libc::SIGKILL);
        Finished {
            status: ending.status,
            cut: cut.or(ending.limit.map(Cut::Limit)),
            left_running: ending.left_running,
            blocked_sockets: ending.blocked_sockets,
            blocked_writes: had_journal.then_some(ending.blocked_writes),
            seen: self.journal_reader.finish(traffic.used()),
            opened_masks: ending.opened_masks.into_iter().map(Into::into).collect(),
            new_links: ending.new_links.into_iter().map(Into::into).collect(),
            wanted_namespace: ending.wanted_namespace,
            started_at: self.started_at,
            traffic,
            notes: (self.stages.iter().flat_map(Stage::finish))
                .chain(why_killed.map(str::to_owned))
                .collect(),
        }
    }
}

/// Drops the pipe at its end. A terminal gives an error there.
fn read_some(output: &mut Option<PipeReader>, buffer: &mut [u8]) -> usize {
    let count = match output.as_mut().map(|pipe| pipe.read(buffer)) {
        Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return 0,
        read => read.and_then(OrLog::or_log).unwrap_or(0),
    };
    output.take_if(|_| count == 0);
    count
}

fn readable<const N: usize>(descriptors: [Option<BorrowedFd>; N], timeout_ms: u8) -> [bool; N] {
    let mut waiting: Vec<PollFd> = descriptors
        .iter()
        .flatten()
        .map(|descriptor| PollFd::new(*descriptor, PollFlags::POLLIN))
        .collect();
    let polled = poll(&mut waiting, timeout_ms).is_ok();
    let mut ready = waiting.iter().map(|descriptor| polled && descriptor.any() == Some(true));
    descriptors.map(|descriptor| descriptor.is_some() && ready.next() == Some(true))
}
