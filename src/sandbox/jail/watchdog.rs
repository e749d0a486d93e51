//! Counts a command's processes and memory. It needs no cgroup, so it works for every user.

use std::io;
use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};

use super::process_table::{State, descendants, other_processes};
use super::wire::{Confinement, Limit, TreeLimits};
use crate::fs::files;

pub const INTERVAL: Duration = Duration::from_millis(100);

pub struct Watchdog {
    processes: u64,
    memory: u64,
    page: u64,
    /// Whether `/proc` lists only the command's processes.
    has_namespace: bool,
}

impl Watchdog {
    pub fn new(confinement: &Confinement) -> Self {
        let limits = TreeLimits { processes: confinement.processes, memory: confinement.memory };
        Self { has_namespace: true, ..Self::of_descendants(limits) }
    }

    pub fn of_descendants(TreeLimits { processes, memory }: TreeLimits) -> Self {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64;
        Self { processes, memory, page, has_namespace: false }
    }

    pub fn passed_limit(&self) -> io::Result<Option<Limit>> {
        Ok(self.judge(&if self.has_namespace { other_processes()? } else { descendants() }))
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
