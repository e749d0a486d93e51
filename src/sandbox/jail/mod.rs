//! The re-executed side of the sandbox. Only these processes enter namespaces or restrict themselves.
//!
//! A call runs as: `enter` (joins the holder and mounts the tree) → `isolate` (makes the call's own
//! namespaces) → `init` → the command.
//!
//! Start at `carry_out`, which takes one `Order` of `wire`. `init` has `confine` start the command,
//! and then the `supervisor` answers the system calls that seccomp holds. These processes have no
//! log: a failure goes back to Backstay as a `Report`.

mod caller;
pub mod channel;
mod confine;
pub mod container_init;
mod descriptor;
mod ending;
mod enter;
mod forward;
pub mod helper;
mod host_network;
mod init;
mod install_watch;
mod interrupt;
mod isolate;
mod kept_worktrees;
pub mod listeners;
mod mask_opens;
pub mod own_sockets;
mod path_calls;
pub mod port_relay;
pub mod probes;
mod process_table;
mod receiver;
mod recorder;
mod seccomp;
mod stragglers;
mod streams;
mod supervisor;
pub(super) mod sys;
mod target;
mod tree;
mod watchdog;
pub mod wire;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use nix::sys::socket::{SockType, getsockopt, sockopt};

use channel::Channel;
pub use confine::can_listen;
pub use sys::{detach, landlock_abi, niceness, trim_memory};
use wire::{Failure, Order, Report, Step};

/// A launcher's one argument. Its standard input is its channel.
pub const ARGUMENT: &str = "__launch";

/// Carries out the next order on the channel.
pub fn main() -> ExitCode {
    let Some(channel) = take_channel() else {
        eprintln!("error: {ARGUMENT} is for Backstay's own use");
        return ExitCode::from(2);
    };
    match carry_out(&channel) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            let _ = channel.send(&Report::Failed(failure), &[]);
            ExitCode::FAILURE
        }
    }
}

fn take_channel() -> Option<Channel> {
    let input = std::io::stdin();
    getsockopt(&input, sockopt::SockType).ok().filter(|kind| *kind == SockType::SeqPacket)?;
    let channel = input.as_fd().try_clone_to_owned().ok()?;
    nix::unistd::dup2_stdin(File::open("/dev/null").ok()?).ok()?;
    Some(channel.into())
}

fn carry_out(channel: &Channel) -> Result<(), Failure> {
    let Some((order, descriptors)) = channel.receive().step("read the order")? else {
        return Ok(());
    };
    match order {
        Order::Hold => hold(channel),
        Order::Prepare(volumes) => enter::prepare(channel, &descriptors, &volumes),
        Order::Enter(entry) => {
            let tree = enter::call(descriptors, &entry)?;
            isolate::become_first_process(&tree, &entry.machine_settings)?;
            carry_out(channel)
        }
        Order::Protect { work, mounts, refreshed } => {
            enter::protect(channel, &descriptors, &work, &mounts, refreshed.as_deref())
        }
        Order::PortRelay => enter::join(&descriptors).and_then(|()| port_relay::serve(channel)),
        Order::Run(program) => init::run(channel, descriptors, *program),
        Order::StandBy(confinement) => init::stand_by(channel, &confinement),
        Order::Interrupt | Order::BecomeJob => Err("no program runs").step("pass on the order"),
        Order::CheckMounts | Order::Cue(_) => Err("no sandbox stands by").step("give the cue"),
    }
}

/// Hands over the namespaces that bubblewrap made. The descriptors keep them alive, so no process has to.
fn hold(channel: &Channel) -> Result<(), Failure> {
    let opened = ["/proc/self/ns/user", "/proc/self/ns/net", "/proc/self/ns/mnt", "/"]
        .iter()
        .map(|path| File::open(path).map(OwnedFd::from))
        .collect::<Result<Vec<_>, _>>()
        .step("open the holder's namespaces")?;
    channel.send(&Report::Ready, &opened.iter().map(AsFd::as_fd).collect::<Vec<_>>()).step("report")
}
