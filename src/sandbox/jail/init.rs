//! The first process of a sandbox. It starts the command, watches over it, and takes its whole tree
//! down with it. For a run outside it does the same, without confining anything.
//!
//! A call ends when this process is alone; the kernel takes the namespaces apart in the background. It
//! keeps `CAP_SYS_ADMIN` in the sandbox's user namespace, to name the caller as the sender of a message
//! that the supervisor sends for it. The command has no capability.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::unistd::{Pid, getpgid, getpid, getppid, getsid, setpgid, setsid};

use super::channel::Channel;
use super::forward::Forwards;
use super::mask_opens::MaskOpens;
use super::recorder::Recorder;
use super::streams::Streams;
use super::supervisor::Supervisor;
use super::wire::{
    Confinement, Ending, Exec, Failure, FailureKind, Guest, Order, PROXY_VARIABLES, Program, Proxy,
    Report, Step,
};
use super::{confine, ending, sys};
use crate::net::own;

/// The kernel's limit lies a little above ours, so that the watchdog sees ours passed.
const PROCESS_SLACK: u64 = 64;
const MOUNTS: &str = "/proc/self/mountinfo";

pub fn run(channel: &Channel, streams: Vec<OwnedFd>, program: Program) -> Result<(), Failure> {
    let Program { exec, confinement, guest } = program;
    let streams = Streams::take(streams, exec.terminal, confinement.is_some())?;
    let outputs = streams.outputs().step("copy a stream")?;
    start(channel, confinement.as_ref(), guest.as_ref(), outputs, || Ok((exec, streams)))
}

/// A spare sandbox's wait. Its command only runs if no mount has moved or fallen away meanwhile.
pub fn stand_by(channel: &Channel, confinement: &Confinement) -> Result<(), Failure> {
    let mounts = || std::fs::read(MOUNTS).step("list the mounts");
    let changes = File::open(MOUNTS).step("watch the mounts")?;
    let before = mounts()?;
    start(channel, Some(confinement), None, Vec::new(), || {
        let Some((Order::CheckMounts, _)) = channel.receive().step("read the order")? else {
            return Err("it is no check").step("read the order");
        };
        let has_moved = mounts()? != before;
        let Some((Order::Cue(exec), streams)) = channel.receive().step("read the order")? else {
            return Err("it is no cue").step("read the order");
        };
        // This tells of a mount that has fallen away since the check, and not of one that has moved.
        let mut changes = [PollFd::new(changes.as_fd(), PollFlags::POLLPRI)];
        if has_moved || poll(&mut changes, 0u8) != Ok(0) {
            return Err(Failure::stale("its mounts changed as it waited"));
        }
        Streams::take(streams, exec.terminal, true).map(|streams| (exec, streams))
    })
}

/// `cue` gives the command, and is called once all else is ready. The command can open `outputs` again.
fn start(
    channel: &Channel,
    confinement: Option<&Confinement>,
    guest: Option<&Guest>,
    outputs: Vec<OwnedFd>,
    cue: impl FnOnce() -> Result<(Exec, Streams), Failure>,
) -> Result<(), Failure> {
    // This keeps the command out of our memory and descriptors.
    prctl::set_dumpable(false).step("protect the first process")?;
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    sys::close_others_on_exec().step("close inherited descriptors")?;
    let proxy =
        confinement.and_then(|it| it.proxy.as_ref()).or(guest.and_then(|it| it.proxy.as_ref()));
    let (listener, forwards) = proxy.map(listen).transpose()?.unzip();
    let proxy = proxy.zip(forwards.as_ref().map(Forwards::port));
    let open =
        |journal| UnixStream::pair().map(|(ours, theirs)| (Recorder::new(journal, ours), theirs));
    let journal = confinement.and_then(|confinement| confinement.journal.as_ref());
    let (recorder, stream) = journal.map(open).transpose().step("open the journal")?.unzip();
    let masks = confinement.map(|confinement| &confinement.masks);
    let masks = masks.filter(|masks| !masks.is_empty()).map(|masks| MaskOpens::watch(masks));

    let mut cued = None;
    let next_command = |shares_session: bool, processes| -> Result<Command, Failure> {
        let (exec, streams) = cued.insert(cue()?);
        let mut command = command(exec, guest, streams)?;
        proxy.iter().for_each(|(proxy, port)| point_at_proxy(&mut command, proxy, *port));
        match &streams.terminal {
            None if shares_session => sys::detach_within_session(&mut command, processes),
            _ => sys::detach(&mut command, processes),
        }
        streams.terminal.iter().for_each(|it| sys::control_by(&mut command, it.slave.as_fd()));
        Ok(command)
    };
    let mut handed = Vec::new();
    let (started, supervisor) = match confinement {
        Some(confinement) => {
            let has_namespaces = confinement.unshared.is_none();
            if has_namespaces && getpid() != Pid::from_raw(1) {
                return Err("it has no process namespace").step("start the sandbox");
            }
            handed.push(File::open("/proc/self/ns/mnt").step("open the mount namespace")?.into());
            let supervisor = Arc::new(Supervisor::new(confinement, forwards, recorder));
            let processes =
                has_namespaces.then(|| confinement.processes.saturating_add(PROCESS_SLACK));
            let shares_session = lead_session();
            let command = || next_command(shares_session, processes);
            (confine::spawn(command, outputs, confinement, &supervisor)?, Some(supervisor))
        }
        None => {
            drop(outputs);
            forwards.into_iter().for_each(Forwards::relay);
            (next_command(false, None)?.spawn(), None)
        }
    };
    let (exec, streams) = cued.ok_or("it never came").step("run the command")?;
    let (master, mut errors) = streams.into_master_and_errors();

    let stream = stream.filter(|_| supervisor.as_ref().is_some_and(|it| it.is_recording()));
    let report = if stream.is_some() { Report::Recording } else { Report::Ready };
    let handed = master.into_iter().chain(handed).chain(listener).chain(stream.map(OwnedFd::from));
    let handed = Vec::from_iter(handed);
    channel.send(&report, &handed.iter().map(AsFd::as_fd).collect::<Vec<_>>()).step("report")?;
    drop(handed);

    let mut ending = match started {
        Ok(child) => {
            let command = Pid::from_raw(child.id() as i32);
            ending::wait_for(channel, command, confinement, guest, supervisor.clone())?
        }
        Err(error) => {
            let _ =
                writeln!(errors, "backstay: cannot run {}: {error}", exec.arguments[0].display());
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            Ending { status, ..Ending::default() }
        }
    };
    if let Some(supervisor) = supervisor {
        supervisor.finish(&mut ending);
    }
    ending.opened_masks = masks.map(MaskOpens::opened).unwrap_or_default();
    channel.send(&Report::Finished(ending), &[]).step("report")
}

/// Makes this process the leader of a session with no terminal, which the command can then share.
///
/// The scheduler may treat each session as a group, and compares niceness only within one. In a session
/// of its own the command would keep the receiver waiting, and signals would interrupt many more calls.
fn lead_session() -> bool {
    // `isolate` has made one already.
    if getsid(None) == Ok(getpid()) {
        return true;
    }
    // The leader of a process group cannot begin a session, so it first joins its parent's group.
    let _ = getpgid(Some(getppid())).and_then(|group| setpgid(getpid(), group));
    let leads = setsid().is_ok();
    if !leads {
        let _ = setpgid(getpid(), getpid());
    }
    leads
}

fn command(exec: &Exec, guest: Option<&Guest>, streams: &Streams) -> Result<Command, Failure> {
    let [input, output, errors] =
        streams.ends.each_ref().map(|stream| stream.try_clone().step("copy a stream"));
    let (name, arguments) =
        exec.arguments.split_first().ok_or("it is empty").step("run the command")?;
    let folder = Some(&exec.folder).filter(|folder| Path::new(folder).is_dir());
    let folder = folder.ok_or_else(|| {
        let why = "cannot start the command: its working folder does not exist in the sandbox";
        Failure::new(FailureKind::NoWorkingFolder, why)
    })?;
    let search_path =
        exec.environment.iter().find(|(variable, _)| variable == "PATH").map(|(_, path)| path);
    let is_missing = || {
        !search_path
            .into_iter()
            .flat_map(std::env::split_paths)
            .any(|folder| folder.join(name).is_file())
    };
    let spare = guest
        .and_then(|guest| guest.spare_bash.split_first())
        .filter(|_| name == "bash" && is_missing());
    let (name, first) = spare.unwrap_or((name, &[]));
    let mut command = Command::new(name);
    command.args(first);
    command.args(arguments).env_clear().envs(exec.environment.iter().cloned()).env("PWD", folder);
    command.current_dir(folder).stdin(input?).stdout(output?).stderr(errors?);
    Ok(command)
}

/// Listens on the sandbox's loopback. Backstay accepts from outside, so the host opens no port.
fn listen(proxy: &Proxy) -> Result<(OwnedFd, Forwards), Failure> {
    let listener = TcpListener::bind((own::ADDRESS, 0)).step("listen for the proxy")?;
    let address = listener.local_addr().step("find the proxy's port")?;
    Ok((listener.into(), Forwards::new(proxy, address.port())))
}

fn point_at_proxy(command: &mut Command, proxy: &Proxy, port: u16) {
    command.env(own::VARIABLE, format!("{}:{port}", proxy.password));
    if proxy.has_network {
        let for_git =
            command.get_envs().filter(|(_, value)| *value == Some(own::BORROWERS_PROXY.as_ref()));
        for name in for_git.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
            command.env(name, own::proxy_url(own::BORROWER, &proxy.password, port));
        }
        let url = own::proxy_url("backstay", &proxy.password, port);
        command.envs(PROXY_VARIABLES.map(|name| (name, &url)));
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, crate::protocol::host::UNPROXIED)));
    }
}
