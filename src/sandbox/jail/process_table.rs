//! What `/proc` says of the processes around `init`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpid};

/// Orphans come to us, so without a child nothing of the command is left. This reads no file.
pub fn has_children() -> bool {
    let only_look = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::All, only_look) != Err(Errno::ECHILD)
}

/// Our children, their children and so on. Without a process namespace, `/proc` lists others too.
pub fn descendants() -> Vec<i32> {
    let mut children: BTreeMap<i32, Vec<i32>> = BTreeMap::new();
    for pid in other_processes().into_iter().flatten() {
        if let Some(state) = State::of(pid) {
            children.entry(state.parent).or_default().push(pid);
        }
    }
    let mut found = Vec::new();
    let mut parents = vec![getpid().as_raw()];
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(&own);
        parents.extend(own);
    }
    found
}

pub fn has_live_processes() -> bool {
    other_processes().into_iter().flatten().filter_map(State::of).any(|state| state.alive)
}

/// The process group of each live process in the session that `leader` began.
pub fn groups_in_session(leader: Pid) -> impl Iterator<Item = Pid> {
    let states = other_processes().into_iter().flatten().filter_map(State::of);
    states
        .filter(move |state| state.alive && state.session == leader.as_raw())
        .map(|state| Pid::from_raw(state.group))
}

/// For a command with no process namespace of its own. Orphans come to us, so ending our children
/// until none is left ends the tree. Says whether there were any.
pub fn kill_descendants() -> bool {
    let mut had_any = false;
    loop {
        let is_child = |pid: &i32| {
            State::of(*pid).is_some_and(|state| state.alive && state.parent == getpid().as_raw())
        };
        let children = other_processes().into_iter().flatten().filter(is_child);
        if children.filter(|child| kill(Pid::from_raw(*child), Signal::SIGKILL).is_ok()).count()
            == 0
        {
            return had_any;
        }
        had_any = true;
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn other_processes() -> io::Result<Vec<i32>> {
    let entries = std::fs::read_dir("/proc")?.flatten();
    let own = getpid().as_raw();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(|pid| *pid != own).collect())
}

pub struct State {
    alive: bool,
    /// Running, ready to run, or in a wait that a signal would not end: for a disk, or for the journal.
    is_busy: bool,
    /// It still runs the program of the process that made it.
    pub is_fresh_fork: bool,
    parent: i32,
    group: i32,
    session: i32,
    pub threads: u64,
    pub pages: u64,
}

impl State {
    pub fn of(pid: i32) -> Option<Self> {
        Self::read(format!("/proc/{pid}/stat").as_ref())
    }

    /// Whether any thread of the process is busy.
    pub fn is_at_work(pid: i32) -> bool {
        let threads =
            std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        threads.filter_map(|thread| Self::read(&thread.path().join("stat"))).any(|it| it.is_busy)
    }

    fn read(stat: &Path) -> Option<Self> {
        let stat = std::fs::read(stat).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The fields follow the program's name, which may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let threads = fields.get(17)?.parse().ok()?;
        Some(Self {
            alive: *fields.first()? != "Z" || threads > 1,
            is_busy: matches!(*fields.first()?, "R" | "D"),
            is_fresh_fork: fields.get(6)?.parse::<u32>().ok()? & libc::PF_FORKNOEXEC as u32 != 0,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            threads,
            pages: fields.get(21)?.parse().ok()?,
        })
    }
}
