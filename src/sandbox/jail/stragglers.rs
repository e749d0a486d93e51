//! Decides how long a call waits for the processes that outlive its command.
//!
//! Many programs end a moment before their helpers: ssh signals its `ProxyCommand` and does not wait for
//! it, and bash does not wait for the `tee` of `> >(tee log)`. Outside, such a helper finishes its work.
//! So a call waits while a straggler is at work, and gives up soon on those that only sleep, as a server
//! does. Work is told from the scheduler's state and not from the clock, so a busy machine changes nothing.
//! One that waits for the journal is at work too, and a long wait there is not counted against it.

use std::time::{Duration, Instant};

use super::process_table::{self, State};

/// How often the stragglers are looked at.
pub const INTERVAL: Duration = Duration::from_millis(10);
/// One look can miss a process that another has just woken, so they must sleep through this many.
const QUIET_LOOKS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Stragglers {
    deadline: Instant,
    last_look: Instant,
    last_held: Option<u64>,
    last_seen: Vec<i32>,
    quiet_looks: u32,
}

impl Stragglers {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            deadline: now + LONGEST_WAIT,
            last_look: now,
            last_held: None,
            last_seen: Vec::new(),
            quiet_looks: 0,
        }
    }

    /// Looks once, and says whether the call should wait for another look. `held` is the call
    /// that waits for the journal.
    pub fn are_worth_waiting_for(&mut self, held: Option<u64>) -> bool {
        if !process_table::has_children() {
            return false;
        }
        let before = std::mem::replace(&mut self.last_look, Instant::now());
        if std::mem::replace(&mut self.last_held, held) == held && held.is_some() {
            self.deadline += self.last_look - before;
        }
        let seen = process_table::descendants();
        let is_quiet = held.is_none()
            && seen == self.last_seen
            && !seen.iter().any(|pid| State::is_at_work(*pid));
        self.quiet_looks = if is_quiet { self.quiet_looks + 1 } else { 0 };
        self.last_seen = seen;
        self.quiet_looks < QUIET_LOOKS && self.last_look < self.deadline
    }
}
