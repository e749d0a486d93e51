//! The first half of a gentle stop: SIGINT for a command, as Ctrl-C would send it in a terminal.
//! Backstay times the wait that follows, and `init` does the killing.
//!
//! A command has a session to itself, or shares one with `init` alone. The signal goes to each of its
//! process groups, since a program such as `timeout` moves itself and its children into a new group.
//!
//! The output and the journal stay open meanwhile, so what a trap prints is part of the result, and
//! what it writes can be undone.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgrp, getpid, getsid};

use super::process_table;

pub fn send(command: Pid) {
    let mut groups: BTreeSet<Pid> = groups(command).collect();
    groups.insert(command);
    // A process can join our own group, and we must outlive the signal to kill it.
    groups.remove(&getpgrp());
    for group in groups {
        // A group may have ended meanwhile.
        let _ = killpg(group, Signal::SIGINT);
    }
}

/// Whether all that was signalled has ended. The command's own end does not say so: git dies of
/// SIGINT at once, while its hook is still putting the user's files back.
pub fn has_ended(command: Pid) -> bool {
    groups(command).next().is_none()
}

/// The process groups of the session that the command leads, and of ours if we lead it.
fn groups(command: Pid) -> impl Iterator<Item = Pid> {
    let own = getsid(None).ok().filter(|session| *session == getpid());
    [command].into_iter().chain(own).flat_map(process_table::groups_in_session)
}
