//! What a turn or a task carries from one answer of the model to the next.

use std::collections::BTreeMap;

use super::caller::RunTask;
use super::context::guidance::Folders;
use crate::call::{Ended, Pending};
use crate::protocol::CallStatus;
use crate::tools::Reach;

/// What a turn or a task has come to so far.
#[derive(Default)]
pub struct Progress {
    /// `None` within a task, which can start no other.
    pub run_task: Option<RunTask>,
    pub reach: Reach,
    pub folders: Folders,
    pub has_asked: bool,
    /// The user's words whose `@path`s are yet to be attached.
    pub unattached: Vec<String>,
    pub hook_failures: Failures,
    /// The calls that have failed. A change to files clears none, since the files may come back to what they were.
    failures: Vec<Attempt>,
}

/// A call, and the files as they were before it.
#[derive(PartialEq)]
pub struct Attempt {
    tool: String,
    arguments: serde_json::Value,
    /// `TurnRecord::fingerprint`
    files: u64,
}

impl Attempt {
    pub fn new(Pending { call, .. }: &Pending, files: u64) -> Self {
        Self { tool: call.tool.clone(), arguments: call.arguments.clone(), files }
    }
}

impl Progress {
    pub fn of_turn(run_task: RunTask) -> Self {
        Self { run_task: Some(run_task), ..Self::default() }
    }

    pub fn failures_of(&self, attempt: &Attempt) -> usize {
        self.failures.iter().filter(|it| *it == attempt).count()
    }

    /// Gives how often this attempt has failed by now.
    pub fn count(&mut self, attempt: Attempt, pending: &Pending, ended: &Ended) -> usize {
        let is_tracked = ended.passage.as_ref().is_some_and(|passage| !passage.own.is_empty());
        // As an install does, or a server that starts.
        let may_have_mended =
            !ended.has_failed && !pending.traits().is_read_only && ended.checks.is_empty();
        if !is_tracked && (may_have_mended || !ended.result.diffs.is_empty()) {
            self.failures.clear();
        } else if ended.has_failed && ended.result.status != CallStatus::Interrupted {
            let count = self.failures_of(&attempt) + 1;
            self.failures.push(attempt);
            return count;
        }
        0
    }
}

/// How often each has failed in this turn, by its limit and its command.
pub type Failures = BTreeMap<(usize, String), usize>;
