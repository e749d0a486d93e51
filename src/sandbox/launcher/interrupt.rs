//! The first half of a gentle stop: SIGINT for a command, as Ctrl-C would send it in a terminal.
//! Backstay times the wait that follows, and `init` does the killing.
//!
//! A command leads a session of its own. The signal goes to each process group of that session,
//! since a program such as `timeout` moves itself and its children into a new group.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::watchdog;

pub fn send(command: Pid) {
    let mut groups: BTreeSet<Pid> = watchdog::groups_in_session(command).collect();
    groups.insert(command);
    for group in groups {
        // A group may have ended meanwhile.
        let _ = killpg(group, Signal::SIGINT);
    }
}

/// Whether all that was signalled has ended. The command's own end does not say so: git dies of
/// SIGINT at once, while its hook is still putting the user's files back.
pub fn has_ended(command: Pid) -> bool {
    watchdog::groups_in_session(command).next().is_none()
}
