//! Starts a launcher, and hears whether it came up.

use std::fs::File;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::diagnostics::OrLog;
use crate::sandbox::jail;
use crate::sandbox::jail::channel::Channel;
use crate::sandbox::jail::wire::{Failure, FailureKind, Order, Report, Step};

/// Only a broken machine takes this long to start a sandbox.
const PATIENCE_MS: u32 = 120_000;

/// How bubblewrap fails when one of the host's mounts goes away under it, as a container's does at
/// its end. No command has run by then.
const MOUNT_WENT_AWAY: &str = "bwrap: Can't bind mount";

/// This very program, even if its file has been replaced or lies where a sandbox cannot see.
const BINARY: &str = "/proc/self/exe";

/// A process that runs `jail::main`, and the channel to it.
pub struct Launcher {
    pub channel: Channel,
    /// `None` once it has been waited for, and in a container, whose first process is its parent.
    child: Option<Child>,
}

impl Launcher {
    /// A launcher on the host, which waits for its first order. Only the worker thread may call
    /// this: the kernel ends a sandbox when the thread that started it ends.
    pub fn start() -> Result<Self, Failure> {
        Self::spawn(Command::new(BINARY).stdout(Stdio::null()))
    }

    /// Like `start`, as the last argument of another program. That one finds our binary as its output,
    /// which it must leave alone.
    pub fn start_within(wrapper: &mut Command) -> Result<Self, Failure> {
        let binary = File::open(BINARY).step("open Backstay's binary")?;
        Self::spawn(wrapper.arg("/proc/self/fd/1").stdout(binary))
    }

    /// Nothing of ours runs in the child, so the standard library need not fork this large process.
    fn spawn(command: &mut Command) -> Result<Self, Failure> {
        let (ours, theirs) = Channel::pair().step("make a channel")?;
        // Its own process group keeps the terminal's signals away.
        command.arg(jail::ARGUMENT).env_clear().current_dir("/").process_group(0);
        let child = command.stdin(OwnedFd::from(theirs)).stderr(Stdio::piped()).spawn();
        // Our copy of its end must go, or we would never see that close.
        command.stdin(Stdio::null());
        let child = child.step(format!("start {}", command.get_program().display()))?;
        Ok(Self { channel: ours, child: Some(child) })
    }

    /// Has a container's first process start it.
    pub fn start_by(container_init: &Channel) -> Result<Self, Failure> {
        let (ours, theirs) = Channel::pair().step("make a channel")?;
        container_init.send(&(), &[theirs.as_fd()]).step("reach the container")?;
        Ok(Self { channel: ours, child: None })
    }

    /// A launcher that has already failed takes no order, and `hear` then says why.
    pub fn order(&self, order: &Order, descriptors: &[BorrowedFd]) -> Result<(), Failure> {
        match self.channel.send(order, descriptors) {
            Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
            sent => sent.step("send the order"),
        }
    }

    pub fn hear(self) -> Result<(Self, Report, Vec<OwnedFd>), Failure> {
        let mut launcher = self;
        let timeout = PollTimeout::try_from(PATIENCE_MS).unwrap_or(PollTimeout::MAX);
        let mut waiting = [PollFd::new(launcher.channel.as_fd(), PollFlags::POLLIN)];
        let ready = loop {
            match poll(&mut waiting, timeout) {
                Err(nix::errno::Errno::EINTR) => {}
                other => break other.is_ok_and(|count| count > 0),
            }
        };
        match if ready { launcher.channel.receive() } else { Err(io::ErrorKind::TimedOut.into()) }
            .step("hear from the launcher")?
        {
            Some((Report::Failed(failure), _)) => Err(failure),
            Some((report, descriptors)) => Ok((launcher, report, descriptors)),
            None => {
                let said = launcher.last_words();
                let is_stale = said.starts_with(MOUNT_WENT_AWAY);
                let kind = if is_stale { FailureKind::Stale } else { FailureKind::Other };
                Err(Failure::new(kind, said))
            }
        }
    }

    /// False once it has failed or died.
    pub fn is_silent(&self) -> bool {
        poll(&mut [PollFd::new(self.channel.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(0)
    }

    /// Why it ended without a report.
    fn last_words(&mut self) -> String {
        let Some(mut child) = self.child.take() else {
            return "the container could not start a process; it may be at its limit of them"
                .into();
        };
        let mut said = Vec::new();
        if let Some(errors) = child.stderr.take() {
            errors.take(4096).read_to_end(&mut said).or_log();
        }
        let status =
            child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        match String::from_utf8_lossy(&said).trim() {
            "" => format!("the launcher ended without a word ({status})"),
            said => said.to_owned(),
        }
    }

    /// Returns once every process of its sandbox is gone.
    pub fn wait(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.wait().or_log();
        }
    }

    /// From now on it is neither killed nor waited for.
    pub fn disown(&mut self) {
        self.child = None;
    }

    /// The signal goes to its whole group: a child that bubblewrap has just forked does not yet die
    /// with its parent, and would wait for it for ever.
    pub fn kill(&self) {
        if let Some(child) = &self.child {
            killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).or_log();
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.kill();
        // It may have left its group.
        if let Some(child) = &mut self.child {
            child.kill().or_log();
        }
        self.wait();
    }
}

/// For what holds a mount namespace, which takes the kernel milliseconds to take apart.
pub fn drop_aside(value: impl Send + 'static) {
    // Without a thread it is dropped here.
    std::thread::Builder::new().spawn(move || drop(value)).or_log();
}
