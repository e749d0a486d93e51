//! Counts a command's processes and memory. It needs no cgroup, so it works for every user.

use std::io;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, SysconfVar, getpid, sysconf};

use super::wire::{Confinement, Limit};
use crate::fs::files;

pub const INTERVAL: Duration = Duration::from_millis(100);

pub struct Watchdog {
    processes: u64,
    memory: u64,
    page: u64,
}

impl Watchdog {
    pub fn new(confinement: &Confinement) -> Self {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64;
        Self { processes: confinement.processes, memory: confinement.memory, page }
    }

    pub fn passed_limit(&self) -> io::Result<Option<Limit>> {
        Ok(self.judge(&other_processes()?))
    }

    fn judge(&self, pids: &[i32]) -> Option<Limit> {
        // Under a fork loop there is little time to spare, so the cheapest count comes first.
        if pids.len() as u64 > self.processes {
            return Some(Limit::Processes);
        }
        let states: Vec<State> = pids.iter().filter_map(|pid| State::of(*pid)).collect();
        if states.iter().map(|state| state.threads).sum::<u64>() > self.processes {
            return Some(Limit::Processes);
        }
        // Resident sizes count shared pages many times. The exact figure is slow, so it only confirms.
        let resident = states.iter().map(|state| state.pages * self.page).sum::<u64>();
        (resident > self.memory
            && pids.iter().map(|pid| own_share(*pid)).sum::<u64>() > self.memory)
            .then_some(Limit::Memory)
    }
}

/// A process's share of the memory that no file on disk backs.
fn own_share(pid: i32) -> u64 {
    let rollup = format!("/proc/{pid}/smaps_rollup");
    ["Pss_Anon:", "Pss_Shmem:"]
        .iter()
        .filter_map(|key| files::proc_number(&rollup, key))
        .sum::<u64>()
        * 1024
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

fn other_processes() -> io::Result<Vec<i32>> {
    let entries = std::fs::read_dir("/proc")?.flatten();
    let own = getpid().as_raw();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(|pid| *pid != own).collect())
}

struct State {
    alive: bool,
    parent: i32,
    group: i32,
    session: i32,
    threads: u64,
    pages: u64,
}

impl State {
    fn of(pid: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The fields follow the program's name, which may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let threads = fields.get(17)?.parse().ok()?;
        Some(Self {
            alive: *fields.first()? != "Z" || threads > 1,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            threads,
            pages: fields.get(21)?.parse().ok()?,
        })
    }
}
