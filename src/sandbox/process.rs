//! A running command: its start, its output, and its end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use tokio_util::sync::CancellationToken;

use super::docker::Container;
use super::folder::Folder;
use super::holder::Holder;
use super::journal::{self, Listener, Tap, Witness};
use super::launch::{Launch, Launcher};
use super::launcher::wire::{
    BlockedWrite, Confinement, Ending, Entry, Failure, Guest, Journal, Limit, Order, Program,
    Proxy, Report, Step,
};
use super::stage::Stage;
use super::traffic::Observer;
use super::{Doorman, Site, files, launcher, mounts, unshared};
use crate::net::{self, Gateway, Traffic};
use crate::policy::environment::Variables;
use crate::policy::plan::{Access, Backing, Plan, Region};
use crate::screen::scrub::Paced;

/// How often a wait looks at its clock and its stop signal.
const TICK_MS: u8 = 25;
/// A launcher that has not ended its command after this long is killed, and its sandbox with it.
const GRACE: Duration = Duration::from_secs(5);
/// Output that is still in the pipe when a command ends is never more than this.
const MAX_LEFT_IN_PIPE: usize = 2 << 20;

/// What to run.
pub struct Invocation {
    pub arguments: Vec<OsString>,
    pub folder: PathBuf,
    pub streams: [OwnedFd; 3],
}

pub struct Process {
    launcher: Launcher,
    gateway: Option<Gateway>,
    tap: Tap,
    /// Whether blocks go into its output as they happen, since no result follows.
    pub(super) names_blocks: bool,
    pub(super) stages: Vec<Stage>,
    pub(super) leftovers: Vec<Leftovers>,
    pub(super) placeholders: Vec<unshared::Placeholder>,
    container: Option<Arc<Container>>,
    pub(super) namespace: Option<OwnedFd>,
    /// Set by the worker, with the reason, when the sandbox can no longer be kept whole.
    pub(super) fault: Arc<OnceLock<String>>,
}

/// A call's folder, which goes with it.
pub(super) struct Leftovers(pub PathBuf);

impl Drop for Leftovers {
    fn drop(&mut self) {
        if self.0.exists() {
            files::remove_tree(&self.0);
        }
    }
}

#[derive(Debug, Default)]
pub struct Finished {
    pub status: i32,
    pub cut: Option<Cut>,
    pub left_running: bool,
    pub blocked_sockets: Vec<String>,
    /// `None` without a journal.
    pub blocked_writes: Option<Vec<BlockedWrite>>,
    /// Changes that were refused since undo could not keep what they destroy.
    pub blocked_losses: Vec<(String, String)>,
    pub traffic: Traffic,
    pub notes: Vec<String>,
}

/// Why a command did not end by itself.
#[derive(Debug, Clone, PartialEq)]
pub enum Cut {
    Stopped,
    Time(Duration),
    Limit(Limit),
    Fault(String),
}

impl Process {
    /// `pins` come apart from the plan, since staging changes what lies above them.
    pub(super) fn contained(
        plan: &Plan,
        pins: &[PathBuf],
        site: &Site,
        holder: &Holder,
        folders: (&Folder, &Path),
        invocation: &Invocation,
        (network, is_job): (Option<(Proxy, net::Setup)>, bool),
    ) -> Result<Self, Failure> {
        let (work, limits) = (folders.0.work(), site.settings.sandbox.limits);
        let regions = |wanted: fn(&Region) -> bool| {
            plan.regions()
                .filter(|(_, region)| wanted(region))
                .map(|(path, _)| path.into())
                .collect::<Vec<OsString>>()
        };
        let (proxy, setup) = network.unzip();
        let confinement = Confinement {
            writable: [regions(|region| region.access == Access::Write), vec!["/dev/pts".into()]]
                .concat(),
            private: regions(|region| {
                region.access == Access::Write && matches!(region.backing, Backing::Private(_))
            })
            .into_iter()
            .filter(|path| {
                holder.temporary.iter().any(|(known, _)| path == known)
                    || *path == folders.0.scratch()
            })
            .collect(),
            shared: (holder.temporary.iter().map(|(folder, _)| folder))
                .filter(|folder| {
                    plan.within(folder).any(|(_, region)| region.backing == Backing::Host)
                })
                .map(Into::into)
                .collect(),
            sockets: plan.sockets.iter().map(Into::into).collect(),
            processes: limits.processes,
            memory: memory_limit_mb(site).saturating_mul(1 << 20),
            niceness: launcher::niceness() + 10,
            journal: site.settings.undo.journal.then(|| journal::order(plan, is_job)),
            unshared: None,
            proxy,
        };
        let launch = Launch::new()?;
        let mut mounts = mounts::all(plan, folders.1);
        let swaps = match (plan.is_rehearsal, &holder.rehearsal) {
            (false, _) => Vec::new(),
            (true, Some(rehearsal)) => rehearsal.swap(&mut mounts),
            (true, None) => return Err("its layers are gone").step("rehearse"),
        };
        let entry = Entry {
            swaps,
            pins: pins.iter().map(Into::into).collect(),
            mounts,
            bwrap: [mounts::bwrap_words(&holder.bwrap, &work), launch.words()].concat(),
            work: work.into(),
        };
        launch.order(&Order::Enter(entry), &holder.namespaces())?;
        let (mut process, handed) =
            Self::start(launch, None, invocation, &plan.environment, (Some(confinement), None))?;
        let mut handed = handed.into_iter();
        process.namespace = handed.next();
        if let Some((listener, setup)) = handed.next().zip(setup) {
            process.gateway = Some(Gateway::open(listener, setup).step("start the proxy")?);
        }
        Ok(process)
    }

    pub(super) fn outside(
        invocation: &Invocation,
        environment: &Variables,
    ) -> Result<Self, Failure> {
        Ok(Self::start(Launch::new()?, None, invocation, environment, (None, None))?.0)
    }

    /// `plan` has each folder at its real place.
    pub(super) fn unshared(
        plan: &Plan,
        site: &Site,
        invocation: &Invocation,
        (proxy, setup): (Proxy, net::Setup),
        is_job: bool,
    ) -> Result<Self, Failure> {
        let writable = || {
            plan.regions().filter(|(path, region)| region.access == Access::Write && path.exists())
        };
        let is_private = |(path, region): &(&Path, &Region)| {
            region.backing != Backing::Host && !path.starts_with("/dev")
        };
        let confinement = Confinement {
            writable: writable().map(|(path, _)| path.into()).collect(),
            private: writable().filter(is_private).map(|(path, _)| path.into()).collect(),
            shared: Vec::new(),
            sockets: plan.sockets.iter().map(Into::into).collect(),
            processes: u64::MAX,
            memory: u64::MAX,
            niceness: launcher::niceness() + 10,
            journal: site
                .settings
                .undo
                .journal
                .then(|| Journal { refuses: true, ..journal::order(plan, is_job) }),
            unshared: Some(unshared::rules(plan)),
            proxy: Some(proxy),
        };
        let (mut process, handed) = Self::start(
            Launch::new()?,
            None,
            invocation,
            &plan.environment,
            (Some(confinement), None),
        )?;
        if let Some(listener) = handed.into_iter().nth(1) {
            process.gateway = Some(Gateway::open(listener, setup).step("start the proxy")?);
        }
        Ok(process)
    }

    /// A command whose tree ends with it, and which we do not confine ourselves.
    pub(super) fn guest(
        container: Option<Arc<Container>>,
        invocation: &Invocation,
        environment: &Variables,
        guest: Guest,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let (mut process, handed) =
            Self::start(Launch::new()?, container, invocation, environment, (None, Some(guest)))?;
        if let Some((listener, setup)) = handed.into_iter().next().zip(network) {
            process.gateway = Some(Gateway::open(listener, setup).step("start the proxy")?);
        }
        Ok(process)
    }

    fn start(
        launch: Launch,
        container: Option<Arc<Container>>,
        invocation: &Invocation,
        environment: &Variables,
        (confinement, guest): (Option<Confinement>, Option<Guest>),
    ) -> Result<(Self, Vec<OwnedFd>), Failure> {
        let program = Program {
            arguments: invocation.arguments.clone(),
            environment: environment.0.clone().into_iter().collect(),
            folder: invocation.folder.clone().into(),
            confinement,
            guest,
        };
        launch.order(
            &Order::Run(Box::new(program)),
            &invocation.streams.each_ref().map(AsFd::as_fd),
        )?;
        let (launcher, report, mut handed) = match &container {
            Some(container) => launch.start_by(&container.keeper)?,
            None => launch.start(&[])?,
        };
        let tap = Tap::new(handed.pop_if(|_| matches!(report, Report::Recording)));
        Ok((
            Self {
                launcher,
                gateway: None,
                tap,
                names_blocks: false,
                stages: Vec::new(),
                leftovers: Vec::new(),
                placeholders: Vec::new(),
                container,
                namespace: None,
                fault: Arc::default(),
            },
            handed,
        ))
    }

    pub(super) fn has_journal(&self) -> bool {
        self.tap.is_open()
    }

    /// Has `witness` hear of each change before it is made. `doorman` decides on what it cannot keep.
    pub fn recorded(
        mut self,
        witness: Arc<dyn Witness>,
        doorman: Option<Doorman>,
        site: Arc<Site>,
    ) -> Self {
        self.tap.listen(Listener { witness, doorman, site });
        self
    }

    /// Hands `output`, scrubbed, to `sink` until the command ends, and an empty slice while there is none.
    /// By the time this returns, its whole tree is gone.
    pub fn wait(
        self,
        output: Option<PipeReader>,
        limit: Option<Duration>,
        stop: &CancellationToken,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Finished {
        let mut scrubber = Paced::default();
        let finished =
            self.wait_unscrubbed(output, limit, stop, &mut |bytes| sink(&scrubber.pass(bytes)));
        sink(&scrubber.finish());
        finished
    }

    fn wait_unscrubbed(
        mut self,
        mut output: Option<PipeReader>,
        limit: Option<Duration>,
        stop: &CancellationToken,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Finished {
        let mut observer = Observer::new(self.gateway.take(), self.names_blocks);
        let has_journal = self.has_journal();
        let mut cut: Option<(Cut, Instant)> = None;
        let mut buffer = vec![0; 64 << 10];
        let mut pump = |output: &mut Option<PipeReader>, observer: &mut Observer| {
            let count = output.as_mut().map_or(0, |pipe| pipe.read(&mut buffer).unwrap_or(0));
            output.take_if(|_| count == 0);
            sink(&observer.pass(&buffer[..count]));
            count
        };
        let reported = loop {
            let watched = [
                Some(self.launcher.channel.as_fd()),
                output.as_ref().map(AsFd::as_fd),
                self.tap.descriptor(),
            ];
            let [has_report, has_output, _] = readable(watched, TICK_MS);
            self.tap.serve();
            if has_output {
                pump(&mut output, &mut observer);
            } else {
                // Lets the sink pass on what it has held back.
                pump(&mut None, &mut observer);
            }
            if has_report || cut.as_ref().is_some_and(|(_, when)| when.elapsed() > GRACE) {
                break has_report;
            }
            let timed_out = limit
                .filter(|limit| observer.time_used() > *limit + self.tap.waited())
                .map(Cut::Time);
            let reason = self
                .fault
                .get()
                .cloned()
                .map(Cut::Fault)
                .or(stop.is_cancelled().then_some(Cut::Stopped))
                .or(timed_out);
            if let (None, Some(reason)) = (&cut, reason) {
                self.launcher.channel.hang_up();
                cut = Some((reason, Instant::now()));
            }
            if cut.is_some() {
                self.tap.stop_asking();
            }
        };
        let mut cut = cut.map(|(cut, _)| cut);
        let ending = match reported.then(|| self.launcher.channel.receive()) {
            Some(Ok(Some((Report::Finished(ending), _)))) => {
                self.launcher.wait();
                ending
            }
            other => {
                let why = match other {
                    Some(Ok(Some((Report::Failed(failure), _)))) => failure.message,
                    _ if has_journal => {
                        "the sandbox's first process, which keeps its journal, died".to_owned()
                    }
                    _ => "the process that watches over it died".to_owned(),
                };
                // In a container, what a dead launcher had started would run on.
                self.container.iter().for_each(|container| container.spoil());
                cut = cut.or(Some(Cut::Fault(why)));
                Ending { status: 128 + libc::SIGKILL, ..Ending::default() }
            }
        };
        drop(self.launcher);
        let is_container = self.container.take().is_some();
        let mut drained = 0;
        while drained < MAX_LEFT_IN_PIPE
            && readable([output.as_ref().map(AsFd::as_fd)], 0) == [true]
        {
            drained += pump(&mut output, &mut observer);
        }
        let (rest, traffic) = observer.finish();
        sink(&rest);
        let killed = is_container && cut.is_none() && ending.status == 128 + libc::SIGKILL;
        Finished {
            status: ending.status,
            cut: cut.or(ending.limit.map(Cut::Limit)),
            left_running: ending.left_running,
            blocked_sockets: ending.blocked_sockets,
            blocked_writes: has_journal.then_some(ending.blocked_writes),
            blocked_losses: self.tap.finish(),
            traffic,
            notes: (self.stages.iter().flat_map(Stage::finish))
                .chain(
                    killed
                        .then(|| "killed, most likely at the limit of docker.memory_mb".to_owned()),
                )
                .collect(),
        }
    }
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

pub fn memory_limit_mb(site: &Site) -> u64 {
    let of_machine = || {
        files::proc_number("/proc/meminfo", "MemTotal:")
            .map_or(u64::MAX, |kilobytes| kilobytes / 1024 * 3 / 4)
    };
    site.settings.sandbox.limits.memory_mb.unwrap_or_else(of_machine)
}

/// Runs a helper for Backstay itself, with nothing of the user's writable. Gives its output and
/// whether it had a journal; `None` if it failed.
pub(super) fn capture(
    mut plan: Plan,
    site: &Site,
    holder: &Holder,
    folder: &Folder,
    arguments: Vec<OsString>,
    input: &[u8],
) -> Result<Option<(Vec<u8>, bool)>, Failure> {
    const MAX_OUTPUT: usize = 64 << 20;
    for root in plan.write_roots().map(Path::to_owned).collect::<Vec<_>>() {
        plan.set(root, Region::new(Access::Read, "a helper only looks"));
    }
    plan.environment.set("PATH", super::SYSTEM_FOLDERS.join(":"));
    let streams = || -> io::Result<_> {
        let mut given = File::from(memfd_create("input", MFdFlags::MFD_CLOEXEC)?);
        given.write_all(input)?;
        given.rewind()?;
        let (reader, writer) = io::pipe()?;
        Ok((reader, [given.into(), writer.into(), File::create("/dev/null")?.into()]))
    };
    let (reader, streams) = streams().step("make a pipe")?;
    let call = Leftovers(folder.for_call());
    let process = Process::contained(
        &plan,
        &[],
        site,
        holder,
        (folder, &call.0),
        &Invocation { arguments, folder: "/".into(), streams },
        (None, false),
    )?;
    let has_journal = process.has_journal();
    let (mut output, stop) = (Vec::new(), CancellationToken::new());
    let finished =
        process.wait_unscrubbed(Some(reader), Some(Duration::from_secs(60)), &stop, &mut |bytes| {
            if output.len() > MAX_OUTPUT { stop.cancel() } else { output.extend(bytes) }
        });
    Ok((finished.status == 0 && finished.cut.is_none()).then_some((output, has_journal)))
}
