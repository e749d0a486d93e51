//! What a turn or a task carries from one answer of the model to the next.

use std::collections::BTreeMap;

use super::caller::RunTask;
use super::context::guidance::Folders;
use crate::call::Pending;
use crate::protocol::{CallResult, CallStatus};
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
    /// The calls that have failed since anything last changed.
    failures: Vec<(String, serde_json::Value)>,
}

impl Progress {
    pub fn of_turn(run_task: RunTask) -> Self {
        Self { run_task: Some(run_task), ..Self::default() }
    }

    pub fn failures_of(&self, Pending { call, .. }: &Pending) -> usize {
        self.failures
            .iter()
            .filter(|(tool, given)| *tool == call.tool && *given == call.arguments)
            .count()
    }

    pub fn count(&mut self, pending: &Pending, result: &CallResult) {
        let has_failed = result.status != CallStatus::Ok;
        if !result.diffs.is_empty() || (!has_failed && !pending.traits().is_read_only) {
            self.failures.clear();
        } else if has_failed && result.status != CallStatus::Interrupted {
            self.failures.push((pending.call.tool.clone(), pending.call.arguments.clone()));
        }
    }
}

/// How often each has failed in this turn, by its limit and its command.
pub type Failures = BTreeMap<(usize, String), usize>;
