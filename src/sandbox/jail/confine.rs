//! Landlock, and the order in which the restrictions are put on the command.

use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::errno::Errno;

use super::supervisor::Supervisor;
use super::wire::{Confinement, Failure, FailureKind, MIN_LANDLOCK_ABI, OTHER_LISTENER, Step};
use super::{receiver, seccomp, sys};
use crate::fs::files::{self, Handle};
use crate::policy::file::net::Network;

/// From this version on, Landlock itself keeps a command from the host's Unix sockets.
const SOCKETS_ABI: i32 = 9;
/// From this version on, it can limit TCP by port.
const TCP_ABI: i32 = 4;

/// Starts the command from a thread that has confined itself, so that the rest of `init` stays free.
/// `command` is called once that thread is ready, and may wait.
pub fn spawn(
    command: impl FnOnce() -> Result<Command, Failure>,
    outputs: Vec<OwnedFd>,
    confinement: &Confinement,
    supervisor: &Arc<Supervisor>,
) -> Result<io::Result<Child>, Failure> {
    let is_unshared = confinement.unshared.is_some();
    let has_listener = (confinement.shared.is_empty() && !is_unshared) || can_listen();
    // A container's own filter may forbid what the supervisor needs to connect for a command.
    let is_supervised = has_listener
        && (!is_unshared || sys::borrow_descriptor(std::process::id() as i32, 2).is_ok());
    let proxy_port = supervisor.proxy_port();
    let watches_install = is_supervised && supervisor.watches_install();
    let (hand_over, handed) = mpsc::channel();
    let (give_command, given) = mpsc::channel::<Command>();
    let confined = move || -> Result<_, Failure> {
        let abi = sys::landlock_abi().min(SOCKETS_ABI);
        // The terminal must stay responsive under a heavy build.
        let _ = sys::set_niceness(confinement.niceness);
        sys::drop_capabilities().step("drop capabilities")?;
        restrict_files(confinement, outputs, abi, is_supervised, proxy_port)?;
        if is_unshared {
            let unwatched =
                [(libc::AF_UNIX, SOCKETS_ABI), (libc::AF_INET, TCP_ABI), (libc::AF_INET6, TCP_ABI)];
            let shut: Vec<i32> = unwatched
                .into_iter()
                .filter(|(_, from)| !is_supervised && abi < *from)
                .map(|(family, _)| family)
                .collect();
            seccomp::deny_routes(&shut, shut.contains(&libc::AF_UNIX))
                .step("install the network filter")?;
        }
        let landlock_suffices = if is_unshared {
            !is_supervised
        } else {
            abi >= SOCKETS_ABI && (confinement.shared.is_empty() || !is_supervised)
        };
        let held = seccomp::Held {
            connects: is_supervised,
            sends: !landlock_suffices,
            paths: confinement.journal.is_some() || watches_install,
            execs: watches_install,
        };
        let filter = seccomp::hold_calls(&held).step("build the supervisor's filter")?;
        let listener = match sys::listen(&filter) {
            Ok(listener) => Some(listener),
            // A process can have only one listener above it, and some containers install theirs.
            Err(Errno::EBUSY) if landlock_suffices => None,
            Err(error) => {
                let failure = match error {
                    Errno::EBUSY => Failure::new(FailureKind::OtherListener, OTHER_LISTENER),
                    _ => Failure::new(FailureKind::Other, error.desc()),
                };
                return Err(failure.within(
                    "cannot watch connections to Unix sockets, which Landlock cannot do here",
                ));
            }
        };
        seccomp::deny(listener.is_some()).step("install the seccomp filter")?;
        let policy = confinement.proxy.as_ref().and_then(|proxy| proxy.policy.as_ref());
        let can_connect = listener.is_some() && is_supervised;
        if policy.is_some_and(Network::opens_ports) && !can_connect {
            return Err(
                "this kernel or container does not let the supervisor connect for a command",
            )
            .step("open the policy's ports");
        }
        // The command's own `execve` may be held, so the supervisor must not wait for it.
        let _ = hand_over.send(listener);
        Ok(given.recv().step("wait for the command")?.spawn())
    };
    let child = thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, confined).step("start a thread")?;
        // An early return drops it, which ends the thread's wait.
        let give_command = give_command;
        if let Ok(listener) = handed.recv() {
            if let Some(listener) = listener {
                receiver::start(supervisor.clone(), listener).step("start the supervisor")?;
            }
            let _ = give_command.send(command()?);
        }
        thread.join().map_err(|_| "it panicked").step("confine the command")?
    })?;
    if let Ok(child) = &child {
        // When memory runs out, the kernel should end the command before any of the user's programs.
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", child.id()), "800");
    }
    Ok(child)
}

/// Tried on a thread of its own, since a filter is for good.
pub fn can_listen() -> bool {
    let attempt = || {
        nix::sys::prctl::set_no_new_privs().and_then(|()| sys::listen(&seccomp::ALLOW_ALL)).err()
    };
    thread::Builder::new().spawn(attempt).ok().and_then(|thread| thread.join().ok())
        != Some(Some(Errno::EBUSY))
}

fn restrict_files(
    confinement: &Confinement,
    outputs: Vec<OwnedFd>,
    version: i32,
    is_supervised: bool,
    proxy_port: Option<u16>,
) -> Result<(), Failure> {
    if version < MIN_LANDLOCK_ABI {
        return Err(format!("this kernel offers version {version}")).step("use Landlock");
    }
    let abi = ABI::from(version);
    let all = AccessFs::from_all(abi);
    let connect = all & AccessFs::ResolveUnix;
    let executable = confinement.unshared.as_ref().and_then(|it| it.executable.as_ref());
    let withheld = if executable.is_some() { AccessFs::Execute.into() } else { BitFlags::EMPTY };
    let write = all & !connect & !withheld & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let write_files = write & AccessFs::from_file(abi);

    let restricted = || -> Result<RulesetStatus, Box<dyn std::error::Error>> {
        // By default the crate would silently drop what the kernel lacks.
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(all)?;
        if Scope::from_all(abi).contains(Scope::Signal) {
            ruleset = ruleset.scope(Scope::Signal)?;
        }
        let limits_tcp = confinement.unshared.is_some() && version >= TCP_ABI;
        if limits_tcp {
            ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        }
        if confinement.unshared.is_some()
            && Scope::from_all(abi).contains(Scope::AbstractUnixSocket)
        {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
        let mut ruleset = ruleset.create()?;
        if let Some(port) = proxy_port.filter(|_| limits_tcp) {
            (&mut ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
        }
        let root = files::open_root()?;
        let mut allow = |path: &std::ffi::OsStr,
                         rights: BitFlags<AccessFs>|
         -> Result<(), Box<dyn std::error::Error>> {
            let handle = Handle::open(&root, path.as_ref())?;
            let rights =
                if handle.metadata.is_dir() { rights } else { rights & AccessFs::from_file(abi) };
            if !rights.is_empty() {
                (&mut ruleset).add_rule(PathBeneath::new(handle, rights))?;
            }
            Ok(())
        };
        if let Some(unshared) = &confinement.unshared {
            let read = AccessFs::from_read(abi) & !withheld;
            let readable = (unshared.readable.iter().map(|path| (path, read)))
                .chain(unshared.listable.iter().map(|path| (path, AccessFs::ReadDir.into())))
                .chain(executable.into_iter().flatten().map(|path| (path, withheld)));
            // One that has just gone stays shut.
            for (path, rights) in
                readable.chain(unshared.devices.iter().map(|path| (path, write_files)))
            {
                let _ = allow(path, rights);
            }
        } else {
            allow("/".as_ref(), AccessFs::from_read(abi))?;
            // Both are the sandbox's own. Debuggers write to their child's memory through /proc.
            allow("/dev".as_ref(), write_files)?;
            allow("/proc".as_ref(), write_files)?;
        }
        for path in &confinement.writable {
            allow(path, write)?;
        }
        let private = confinement
            .private
            .iter()
            .filter(|path| is_supervised || !confinement.shared.contains(path));
        for path in private.chain(&confinement.sockets) {
            allow(path, connect)?;
        }
        // Scripts reopen their output as /dev/stdout. A pipe needs no rule, and takes none.
        for output in &outputs {
            let _ = (&mut ruleset).add_rule(PathBeneath::new(output.as_fd(), write_files));
        }
        Ok(ruleset.restrict_self()?.ruleset)
    };
    match restricted().step("apply Landlock")? {
        RulesetStatus::FullyEnforced => Ok(()),
        status => Err(format!("the kernel reports {status:?}")).step("apply Landlock"),
    }
}
