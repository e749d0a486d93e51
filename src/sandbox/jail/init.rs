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
use std::sync::{Arc, mpsc};
use std::thread;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, getpgid, getpid, getppid, getsid, setpgid, setsid};

use super::forward::Forwards;
use super::mask_opens::MaskOpens;
use super::recorder::Recorder;
use super::stragglers::{self, Stragglers};
use super::streams::shield;
use super::supervisor::Supervisor;
use super::watchdog::{self, Watchdog};
use super::wire::{
    Channel, Ending, Failure, FailureKind, Order, PROXY_VARIABLES, Program, Proxy, Report, Step,
    TerminalOrder,
};
use super::{confine, interrupt, process_table, sys};
use crate::net::own;

const KILLED: i32 = 128 + libc::SIGKILL;
/// The kernel's limit lies a little above ours, so that the watchdog sees ours passed.
const PROCESS_SLACK: u64 = 64;

/// `cue` comes between the program's start and the report of it.
pub fn run(
    channel: &Channel,
    streams: Vec<OwnedFd>,
    program: &Program,
    cue: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    // This keeps the command out of our memory and descriptors.
    prctl::set_dumpable(false).step("protect the first process")?;
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    sys::close_others_on_exec().step("close inherited descriptors")?;
    let streams = match program.confinement {
        Some(_) => {
            streams.into_iter().map(shield).collect::<Result<_, _>>().step("take the streams")?
        }
        None => streams,
    };
    let mut streams = <[OwnedFd; 3]>::try_from(streams)
        .map_err(|_| "they are not three")
        .step("take the streams")?;
    let terminal = program.terminal.map(|order| open_terminal(order, &mut streams));
    let (master, terminal) = terminal.transpose().step("make a terminal")?.unzip();
    let mut command = command(program, &streams)?;
    let proxy = program.confinement.as_ref().and_then(|confinement| confinement.proxy.as_ref());
    let proxy = proxy.or(program.guest.as_ref().and_then(|guest| guest.proxy.as_ref()));
    let (listener, mut forwards) =
        proxy.map(|proxy| listen(proxy, &mut command)).transpose()?.unzip();
    let journal = program.confinement.as_ref().and_then(|confinement| confinement.journal.as_ref());
    let open =
        |journal| UnixStream::pair().map(|(ours, theirs)| (Recorder::new(journal, ours), theirs));
    let (recorder, stream) = journal.map(open).transpose().step("open the journal")?.unzip();
    let supervisor = program
        .confinement
        .as_ref()
        .map(|confinement| Arc::new(Supervisor::new(confinement, forwards.take(), recorder)));
    let masks = program.confinement.as_ref().map(|confinement| &confinement.masks);
    let masks = masks.filter(|masks| !masks.is_empty()).map(|masks| MaskOpens::watch(masks));
    let mut handed = Vec::from_iter(master);
    let started = match (&program.confinement, &supervisor) {
        (Some(confinement), Some(supervisor)) => {
            let has_namespaces = confinement.unshared.is_none();
            if has_namespaces && getpid() != Pid::from_raw(1) {
                return Err("it has no process namespace").step("start the sandbox");
            }
            handed.push(File::open("/proc/self/ns/mnt").step("open the mount namespace")?.into());
            handed.extend(listener);
            let processes =
                has_namespaces.then(|| confinement.processes.saturating_add(PROCESS_SLACK));
            if lead_session() && terminal.is_none() {
                sys::detach_within_session(&mut command, processes);
            } else {
                sys::detach(&mut command, processes);
            }
            terminal.iter().for_each(|terminal| sys::control_by(&mut command, terminal.as_fd()));
            confine::spawn(command, &streams, confinement, supervisor)?
        }
        _ => {
            handed.extend(listener);
            forwards.into_iter().for_each(Forwards::relay);
            sys::detach(&mut command, None);
            terminal.iter().for_each(|terminal| sys::control_by(&mut command, terminal.as_fd()));
            { command }.spawn()
        }
    };
    let stream =
        stream.filter(|_| supervisor.as_ref().is_some_and(|supervisor| supervisor.is_recording()));
    let report = if stream.is_some() { Report::Recording } else { Report::Ready };
    handed.extend(stream.map(OwnedFd::from));
    let [_, _, mut errors] = { streams }.map(File::from);
    cue()?;
    channel.send(&report, &handed.iter().map(AsFd::as_fd).collect::<Vec<_>>()).step("report")?;
    drop(handed);
    let mut ending = match started {
        Ok(child) => watch(channel, Pid::from_raw(child.id() as i32), program, supervisor.clone())?,
        Err(error) => {
            let _ = writeln!(
                errors,
                "backstay: cannot run {}: {error}",
                program.arguments[0].display()
            );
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

/// Gives Backstay's end and the command's. It is made in here so that the command finds it in `/dev/pts`.
fn open_terminal(
    order: TerminalOrder,
    streams: &mut [OwnedFd; 3],
) -> io::Result<(OwnedFd, OwnedFd)> {
    let size = Winsize { ws_row: order.rows, ws_col: order.columns, ws_xpixel: 0, ws_ypixel: 0 };
    let OpenptyResult { master, slave } = openpty(&size, None)?;
    for end in [&master, &slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    for (stream, _) in
        streams.iter_mut().zip(order.replaces).filter(|(_, is_replaced)| *is_replaced)
    {
        *stream = slave.try_clone()?;
    }
    Ok((master, slave))
}

/// Makes this process the leader of a session with no terminal, which the command can then share.
///
/// The scheduler may treat each session as a group, and compares niceness only within one. In a session
/// of its own the command would keep the receiver waiting, and signals would interrupt many more calls.
fn lead_session() -> bool {
    // Bubblewrap has made one already.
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

fn command(program: &Program, streams: &[OwnedFd; 3]) -> Result<Command, Failure> {
    let [input, output, errors] =
        streams.each_ref().map(|stream| stream.try_clone().step("copy a stream"));
    let (name, arguments) =
        program.arguments.split_first().ok_or("it is empty").step("run the command")?;
    let folder = Some(&program.folder).filter(|folder| Path::new(folder).is_dir());
    let folder = folder.ok_or_else(|| {
        let why = "cannot start the command: its working folder does not exist in the sandbox";
        Failure::new(FailureKind::NoWorkingFolder, why)
    })?;
    let search_path =
        program.environment.iter().find(|(variable, _)| variable == "PATH").map(|(_, path)| path);
    let is_missing = || {
        !search_path
            .into_iter()
            .flat_map(std::env::split_paths)
            .any(|folder| folder.join(name).is_file())
    };
    let spare = program
        .guest
        .as_ref()
        .and_then(|guest| guest.spare_bash.split_first())
        .filter(|_| name == "bash" && is_missing());
    let (name, first) = spare.unwrap_or((name, &[]));
    let mut command = Command::new(name);
    command.args(first);
    command
        .args(arguments)
        .env_clear()
        .envs(program.environment.iter().cloned())
        .env("PWD", folder);
    command.current_dir(folder).stdin(input?).stdout(output?).stderr(errors?);
    Ok(command)
}

/// Listens on the sandbox's loopback. Backstay accepts from outside, so the host opens no port.
fn listen(proxy: &Proxy, command: &mut Command) -> Result<(OwnedFd, Forwards), Failure> {
    let listener = TcpListener::bind((own::ADDRESS, 0)).step("listen for the proxy")?;
    let address = listener.local_addr().step("find the proxy's port")?;
    command.env(own::VARIABLE, format!("{}:{}", proxy.password, address.port()));
    if proxy.has_network {
        let for_git =
            command.get_envs().filter(|(_, value)| *value == Some(own::BORROWERS_PROXY.as_ref()));
        for name in for_git.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
            command.env(name, own::proxy_url(own::BORROWER, &proxy.password, address.port()));
        }
        let url = own::proxy_url("backstay", &proxy.password, address.port());
        command.envs(PROXY_VARIABLES.map(|name| (name, &url)));
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, crate::protocol::host::UNPROXIED)));
    }
    Ok((listener.into(), Forwards::new(proxy, address.port())))
}

/// What `watch` waits for.
enum News {
    /// The command's status. It comes once more when no child is left.
    Ended(i32),
    Interrupt,
    HungUp,
}

/// Waits until the command ends, Backstay hangs up, or a limit is passed. After an interrupt it
/// waits for all that got the signal, so that traps can run to their end. Otherwise it waits a
/// little for the command's helpers, before it ends whatever is left.
fn watch(
    channel: &Channel,
    command: Pid,
    program: &Program,
    supervisor: Option<Arc<Supervisor>>,
) -> Result<Ending, Failure> {
    let confinement =
        program.confinement.as_ref().filter(|confinement| confinement.unshared.is_none());
    let (ended, endings) = mpsc::channel();
    let ordered = ended.clone();
    let listening = Channel::from(channel.as_fd().try_clone_to_owned().step("copy the channel")?);
    thread::Builder::new()
        .spawn(move || {
            loop {
                match listening.receive() {
                    Ok(Some((Order::Interrupt, _))) => drop(ordered.send(News::Interrupt)),
                    Ok(Some((Order::BecomeJob, _))) => {
                        supervisor.iter().for_each(|it| it.hold_all())
                    }
                    _ => break,
                }
            }
            ordered.send(News::HungUp)
        })
        .and_then(|_| thread::Builder::new().spawn(move || reap(command, &ended)))
        .step("start a thread")?;

    let watchdog = confinement.map(Watchdog::new);
    let mut ending = Ending { status: KILLED, ..Ending::default() };
    let mut status = None;
    let mut is_interrupted = false;
    // What a run outside leaves behind runs on, as it would from the user's shell.
    let ends_the_rest = program.guest.is_some() || program.confinement.is_some();
    let mut stragglers: Option<Stragglers> = None;
    while ending.limit.is_none() {
        let interval = if stragglers.is_some() { stragglers::INTERVAL } else { watchdog::INTERVAL };
        let news = endings.recv_timeout(interval);
        // An error ends this process, and so the sandbox: no command runs on unwatched.
        let passed = watchdog.as_ref().map(Watchdog::passed_limit).transpose();
        ending.limit = passed.step("count the command's processes")?.flatten();
        match news {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Ok(News::Ended(reported)) => status = status.or(Some(reported)),
            Ok(News::Interrupt) => {
                is_interrupted = true;
                interrupt::send(command);
            }
            Ok(News::HungUp) | Err(mpsc::RecvTimeoutError::Disconnected) => break,
        }
        let is_over = match status {
            None => false,
            Some(_) if is_interrupted => interrupt::has_ended(command),
            Some(_) => {
                !ends_the_rest
                    || !stragglers.get_or_insert_with(Stragglers::new).are_worth_waiting_for()
            }
        };
        if is_over {
            break;
        }
    }
    ending.status = status.unwrap_or(KILLED);
    let finished = status.is_some() && !is_interrupted;
    if confinement.is_some() {
        ending.left_running = finished && process_table::has_live_processes();
        // From the first process of a namespace, this reaches every other one in it at once.
        let is_alone = || kill(Pid::from_raw(-1), Signal::SIGKILL) == Err(Errno::ESRCH);
        // The reaper speaks when it has no child left. Failing that, the kernel clears up as we end.
        ending.is_last = is_alone()
            || (finished && endings.recv_timeout(watchdog::INTERVAL).is_ok() && is_alone());
    } else if !finished || ends_the_rest {
        ending.left_running = process_table::kill_descendants() && finished;
    }
    Ok(ending)
}

fn reap(command: Pid, ended: &mpsc::Sender<News>) {
    loop {
        let status = match wait() {
            Ok(WaitStatus::Exited(pid, code)) if pid == command => code,
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => 128 + signal as i32,
            Err(Errno::ECHILD) => {
                // Also reached when a real-time signal, which `wait` cannot name, ended the command.
                let _ = ended.send(News::Ended(KILLED));
                return;
            }
            _ => continue,
        };
        let _ = ended.send(News::Ended(status));
    }
}
