//! How a command starts, on each back end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use tokio_util::sync::CancellationToken;

use super::{Invocation, Process};
use crate::fs::ctime::coarse_now;
use crate::fs::files;
use crate::net::{self, Gateway};
use crate::policy::environment::Variables;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::sandbox::docker::Container;
use crate::sandbox::folder::Folder;
use crate::sandbox::holder::Holder;
use crate::sandbox::journal::{self, Tap};
use crate::sandbox::launch::{Launch, Launcher};
use crate::sandbox::launcher::wire::{
    Confinement, Entry, Failure, Guest, Journal, Order, Program, Proxy, Report, Step,
};
use crate::sandbox::site::Site;
use crate::sandbox::{SYSTEM_FOLDERS, launcher, mounts, unshared};

/// The tree for a plan. `pins` come apart from it, since staging changes what lies above them.
pub fn entry(
    plan: &Plan,
    pins: &[&Path],
    holder: &Holder,
    (folder, call): (&Folder, &Path),
) -> Result<Entry, Failure> {
    let (work, mut mounts) = (folder.work(), mounts::all(plan, call));
    let swaps = match (plan.is_rehearsal, &holder.rehearsal) {
        (false, _) => Vec::new(),
        (true, Some(rehearsal)) => rehearsal.swap(&mut mounts),
        (true, None) => return Err("its layers are gone").step("rehearse"),
    };
    Ok(Entry {
        swaps,
        refreshed: holder.refreshed(),
        pins: pins.iter().map(Into::into).collect(),
        mounts,
        bwrap: mounts::bwrap_words(&holder.bwrap, &work),
        work: work.into(),
    })
}

/// What runs in a sandbox that has the plan's tree.
pub fn contained(
    plan: &Plan,
    site: &Site,
    (holder, folder): (&Holder, &Folder),
    invocation: &Invocation,
    (proxy, is_job): (Option<Proxy>, bool),
) -> Program {
    let limits = site.settings.sandbox.limits;
    let regions = |wanted: fn(&Region) -> bool| {
        plan.regions()
            .filter(|(_, region)| wanted(region))
            .map(|(path, _)| path.into())
            .collect::<Vec<OsString>>()
    };
    let confinement = Confinement {
        writable: [regions(|region| region.access == Access::Write), vec!["/dev/pts".into()]]
            .concat(),
        private: regions(|region| {
            region.access == Access::Write && matches!(region.backing, Backing::Private(_))
        })
        .into_iter()
        .filter(|path| {
            holder.temporary.iter().any(|(known, _)| path == known) || *path == folder.scratch()
        })
        .collect(),
        shared: (holder.temporary.iter().map(|(folder, _)| folder))
            .filter(|folder| plan.within(folder).any(|(_, region)| region.backing == Backing::Host))
            .map(Into::into)
            .collect(),
        sockets: plan.sockets.iter().map(Into::into).collect(),
        processes: limits.processes,
        memory: memory_limit_mb(site).saturating_mul(1 << 20),
        niceness: launcher::niceness() + 10,
        journal: site.settings.undo.journal.then(|| journal::order(plan, is_job)),
        masks: regions(|region| {
            region.access.is_hidden() && !region.own && region.presence != Presence::Absent
        }),
        unshared: None,
        proxy,
    };
    Program { confinement: Some(confinement), ..program(invocation, &plan.environment) }
}

fn program(invocation: &Invocation, environment: &Variables) -> Program {
    Program {
        arguments: invocation.arguments.clone(),
        environment: environment.0.clone().into_iter().collect(),
        folder: invocation.folder.clone().into(),
        confinement: None,
        guest: None,
    }
}

impl Process {
    pub(in crate::sandbox) fn outside(
        invocation: &Invocation,
        environment: &Variables,
    ) -> Result<Self, Failure> {
        Self::start(Launcher::start()?, program(invocation, environment), invocation, None)
    }

    /// `plan` has each folder at its real place.
    pub(in crate::sandbox) fn unshared(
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
            masks: Vec::new(),
            unshared: Some(unshared::rules(plan)),
            proxy: Some(proxy),
        };
        let program =
            Program { confinement: Some(confinement), ..program(invocation, &plan.environment) };
        Self::start(Launcher::start()?, program, invocation, Some(setup))
    }

    /// A command whose tree ends with it, and which we do not confine ourselves.
    pub(in crate::sandbox) fn guest(
        container: Option<Arc<Container>>,
        invocation: &Invocation,
        environment: &Variables,
        guest: Guest,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let launcher = match &container {
            Some(container) => Launch::new()?.spawn_by(&container.keeper)?,
            None => Launcher::start()?,
        };
        let program = Program { guest: Some(guest), ..program(invocation, environment) };
        Ok(Self { container, ..Self::start(launcher, program, invocation, network)? })
    }

    pub(in crate::sandbox) fn start(
        launcher: Launcher,
        program: Program,
        invocation: &Invocation,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let is_confined = program.confinement.is_some();
        let streams = invocation.streams.each_ref().map(AsFd::as_fd);
        Self::by_order(launcher, (Order::Run(Box::new(program)), &streams), is_confined, network)
    }

    /// Lets a program go on that stands by, and writes to `output`.
    pub(in crate::sandbox) fn cue(
        launcher: Launcher,
        cue: String,
        output: PipeReader,
        network: net::Setup,
    ) -> Result<Self, Failure> {
        let process = Self::by_order(launcher, (Order::Cue(cue), &[]), true, Some(network))?;
        Ok(Self { own_output: Some(output), ..process })
    }

    fn by_order(
        launcher: Launcher,
        (order, streams): (Order, &[BorrowedFd]),
        is_confined: bool,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let started_at = coarse_now();
        launcher.order(&order, streams)?;
        let (launcher, report, mut handed) = launcher.hear()?;
        let tap = Tap::new(handed.pop_if(|_| matches!(report, Report::Recording)));
        let mut handed = handed.into_iter();
        let namespace = is_confined.then(|| handed.next()).flatten();
        let gateway = handed.next().zip(network).map(|(port, setup)| Gateway::open(port, setup));
        Ok(Self {
            launcher,
            own_output: None,
            gateway: gateway.transpose().step("start the proxy")?,
            tap,
            started_at,
            names_blocks: false,
            kill: CancellationToken::new(),
            stages: Vec::new(),
            leftovers: Vec::new(),
            placeholders: Vec::new(),
            container: None,
            namespace,
            fault: Arc::default(),
        })
    }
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
pub fn capture(
    mut plan: Plan,
    site: &Site,
    holder: &Holder,
    folder: &Folder,
    arguments: Vec<OsString>,
    input: &[u8],
) -> Result<Option<(Vec<u8>, bool)>, Failure> {
    for root in plan.write_roots().map(Path::to_owned).collect::<Vec<_>>() {
        plan.set(root, Region::new(Access::Read, "a helper only looks"));
    }
    plan.environment.set("PATH", SYSTEM_FOLDERS.join(":"));
    let (reader, invocation) = piped(arguments, "/".as_ref(), input).step("make a pipe")?;
    let call = folder.for_call();
    let launcher = holder.enter(entry(&plan, &[], holder, (folder, &call.path))?)?;
    let program = contained(&plan, site, (holder, folder), &invocation, (None, false));
    let process = Process::start(launcher, program, &invocation, None)?;
    let has_journal = process.has_journal();
    Ok(process.collect(reader).map(|output| (output, has_journal)))
}

/// A helper that reads `input`, with the pipe of its output.
pub fn piped(
    arguments: Vec<OsString>,
    folder: &Path,
    input: &[u8],
) -> io::Result<(PipeReader, Invocation)> {
    let mut given = File::from(memfd_create("input", MFdFlags::MFD_CLOEXEC)?);
    given.write_all(input)?;
    given.rewind()?;
    let (reader, writer) = io::pipe()?;
    let streams = [given.into(), writer.into(), File::create("/dev/null")?.into()];
    Ok((reader, Invocation { arguments, folder: folder.to_owned(), streams }))
}

impl Process {
    /// A helper's whole output, unscrubbed. `None` if it failed.
    pub(in crate::sandbox) fn collect(self, output: PipeReader) -> Option<Vec<u8>> {
        const MAX_OUTPUT: usize = 256 << 20;
        let (mut all, stop) = (Vec::new(), CancellationToken::new());
        let finished = self.wait_unscrubbed(
            Some(output),
            Some(Duration::from_secs(60)),
            &stop,
            &mut |bytes| {
                if all.len() > MAX_OUTPUT { stop.cancel() } else { all.extend(bytes) }
            },
        );
        (finished.status == 0 && finished.cut.is_none()).then_some(all)
    }
}
