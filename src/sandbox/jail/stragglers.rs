//! Decides how long a call waits for the processes that outlive its command.
//!
//! Many programs end a moment before their helpers: ssh signals its `ProxyCommand` and does not wait for
//! it, and bash does not wait for the `tee` of `> >(tee log)`. Outside, such a helper finishes its work.
//! So a call waits while a straggler is at work, and gives up soon on those that only sleep, as a server
//! does. Work is told from the scheduler's state and not from the clock, so a busy machine changes nothing.

use std::time::{Duration, Instant};

use super::process_table::{self, State};

/// How often the stragglers are looked at.
pub const INTERVAL: Duration = Duration::from_millis(10);
/// One look can miss a process that another has just woken, so they must sleep through this many.
const QUIET_LOOKS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Stragglers {
    since: Instant,
    last_seen: Vec<i32>,
    quiet_looks: u32,
}

impl Stragglers {
    pub fn new() -> Self {
        Self { since: Instant::now(), last_seen: Vec::new(), quiet_looks: 0 }
    }

    /// Looks once, and says whether the call should wait for another look.
    pub fn are_worth_waiting_for(&mut self) -> bool {
        if !process_table::has_children() {
            return false;
        }
        let seen = process_table::descendants();
        let is_quiet = seen == self.last_seen && !seen.iter().any(|pid| State::is_at_work(*pid));
        self.quiet_looks = if is_quiet { self.quiet_looks + 1 } else { 0 };
        self.last_seen = seen;
        self.quiet_looks < QUIET_LOOKS && self.since.elapsed() < LONGEST_WAIT
    }
}
