//! Gives a launcher its command, and takes the journal and the proxy's listener that it hands back.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use tokio_util::sync::CancellationToken;

use super::Process;
use super::launcher::Launcher;
use super::pty::Pty;
use crate::fs::ctime::coarse_now;
use crate::fs::files;
use crate::net::{self, Gateway};
use crate::policy::environment::Variables;
use crate::sandbox::jail::wire::{Exec, Failure, Guest, Order, Program, Report, Step};
use crate::sandbox::journal::JournalReader;
use crate::sandbox::launch::Invocation;
use crate::secrets::scrub::Paced;
use crate::workspace::Workspace;

pub fn exec(invocation: &Invocation, environment: &Variables) -> Exec {
    Exec {
        arguments: invocation.arguments.clone(),
        environment: environment.0.clone().into_iter().collect(),
        folder: invocation.folder.clone().into(),
        terminal: invocation.terminal,
    }
}

/// What a launcher is to run, with no confinement yet.
pub fn program(invocation: &Invocation, environment: &Variables) -> Program {
    Program { exec: exec(invocation, environment), confinement: None, guest: None }
}

impl Process {
    pub fn outside(invocation: &Invocation, environment: &Variables) -> Result<Self, Failure> {
        Self::start(Launcher::start()?, program(invocation, environment), invocation, None)
    }

    /// A command whose tree ends with it, and which we do not confine ourselves.
    pub fn guest(
        launcher: Launcher,
        invocation: &Invocation,
        environment: &Variables,
        guest: Guest,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let program = Program { guest: Some(guest), ..program(invocation, environment) };
        Self::start(launcher, program, invocation, network)
    }

    pub fn start(
        launcher: Launcher,
        program: Program,
        invocation: &Invocation,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let is_confined = program.confinement.is_some();
        Self::by_order(launcher, Order::Run(Box::new(program)), invocation, is_confined, network)
    }

    /// Gives a sandbox that stands by its command.
    pub fn cue(
        launcher: Launcher,
        exec: Exec,
        invocation: &Invocation,
        network: net::Setup,
    ) -> Result<Self, Failure> {
        Self::by_order(launcher, Order::Cue(exec), invocation, true, Some(network))
    }

    fn by_order(
        launcher: Launcher,
        order: Order,
        invocation: &Invocation,
        is_confined: bool,
        network: Option<net::Setup>,
    ) -> Result<Self, Failure> {
        let started_at = coarse_now();
        let has_terminal = invocation.terminal.is_some();
        launcher.order(&order, &invocation.streams.each_ref().map(AsFd::as_fd))?;
        let (launcher, report, mut handed) = launcher.hear()?;
        let journal_reader =
            JournalReader::new(handed.pop_if(|_| matches!(report, Report::Recording)));
        let mut handed = handed.into_iter();
        let terminal = has_terminal.then(|| handed.next()).flatten().map(Pty::from);
        let namespace = is_confined.then(|| handed.next()).flatten();
        let gateway = handed.next().zip(network).map(|(port, setup)| Gateway::open(port, setup));
        Ok(Self {
            launcher,
            own_output: None,
            terminal,
            observer: None,
            scrubber: Paced::default(),
            gateway: gateway.transpose().step("start the proxy")?,
            journal_reader,
            started_at,
            names_blocks: false,
            leaves_stragglers: false,
            kill: CancellationToken::new(),
            stages: Vec::new(),
            kept: Vec::new(),
            enclosure: None,
            namespace,
            fault: Arc::default(),
        })
    }
}

pub fn memory_limit_mb(workspace: &Workspace) -> u64 {
    let of_machine = || {
        files::proc_number("/proc/meminfo", "MemTotal:")
            .map_or(u64::MAX, |kilobytes| kilobytes / 1024 * 3 / 4)
    };
    workspace.settings.sandbox.limits.memory_mb.unwrap_or_else(of_machine)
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
    Ok((reader, Invocation::new(arguments, folder.to_owned(), streams)))
}

impl Process {
    /// A helper's whole output, unscrubbed. `None` if it failed.
    pub fn collect(mut self, output: PipeReader) -> Option<Vec<u8>> {
        const MAX_OUTPUT: usize = 256 << 20;
        let mut all = Vec::new();
        let stop = CancellationToken::new();
        let mut sink = |bytes: &[u8]| {
            if all.len() > MAX_OUTPUT { stop.cancel() } else { all.extend(bytes) }
        };
        self.own_output = Some(output);
        let served =
            self.serve(Some(Duration::from_secs(60)), &stop, &CancellationToken::new(), &mut sink)?;
        let finished = self.conclude(served, &mut sink);
        (finished.status == 0 && finished.cut.is_none()).then_some(all)
    }
}
