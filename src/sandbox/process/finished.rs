//! How a command ended, and all that the sandbox saw of it.

use std::path::PathBuf;
use std::time::Duration;

use crate::net::Traffic;
use crate::sandbox::jail::wire::{BlockedWrite, Limit};

#[derive(Debug, Default)]
pub struct Finished {
    pub status: i32,
    pub cut: Option<Cut>,
    pub left_running: bool,
    pub blocked_sockets: Vec<String>,
    /// `None` without a journal.
    pub blocked_writes: Option<Vec<BlockedWrite>>,
    pub seen: crate::sandbox::journal::Seen,
    pub opened_masks: Vec<PathBuf>,
    /// The links that it made in a write root, and that lead out of it.
    pub new_links: Vec<PathBuf>,
    /// Whether it tried to make a user namespace.
    pub wanted_namespace: bool,
    pub traffic: Traffic,
    pub notes: Vec<String>,
    /// When the command started, by the clock that file times come from.
    pub started_at: i64,
}

impl Finished {
    pub fn has_failed(&self) -> bool {
        self.status != 0 || self.cut.is_some()
    }
}

/// Why a command did not end by itself.
#[derive(Debug, Clone, PartialEq)]
pub enum Cut {
    Stopped,
    Time(Duration),
    Limit(Limit),
    Fault(String),
}
