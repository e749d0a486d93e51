//! One plan a call: its assessment, its snapshot and its launch share the plan that the first of them made.
//!
//! The disk can change between a plan and its launch in any case, and the launch checks what it mounts. So a
//! plan serves again while it is only moments old, and nothing is known to have changed. The guard always
//! gets a new one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::namespaces::Namespaces;
use super::scope::Scope;
use super::view::View;
use crate::workspace::Workspace;

const MAX_AGE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Recent {
    made: Option<Made>,
    /// When a search that was made ahead of the first plan ended.
    searched: Option<Instant>,
}

struct Made {
    view: View,
    scope: Scope,
    begun: Instant,
    finished: Instant,
    conditions: Conditions,
}

/// What a plan follows from in the planner itself.
#[derive(PartialEq)]
pub struct Conditions {
    pub index_looks: u64,
    pub has_tool_written: bool,
    pub has_journal: bool,
    pub has_overlays: bool,
    pub has_namespaces: bool,
}

impl Recent {
    pub fn note_search(&mut self) {
        self.searched = Some(Instant::now());
    }

    /// Whether the disk was searched a moment ago. That serves one plan, so no command has run since.
    pub fn take_search(&mut self) -> bool {
        self.searched.take().is_some_and(|ended| ended.elapsed() < MAX_AGE)
    }

    /// Forgets a plan that is older than `since`, or was made for something else. Says whether one is left.
    pub fn keep_if_fit(
        &mut self,
        since: Option<Instant>,
        scope: &Scope,
        workspace: &Arc<Workspace>,
        namespaces: Option<&dyn Namespaces>,
    ) -> bool {
        self.made = self.made.take().filter(|made| {
            since.is_some_and(|since| made.begun >= since)
                && made.finished.elapsed() < MAX_AGE
                && made.scope == *scope
                && Arc::ptr_eq(&made.view.workspace, workspace)
                && namespaces.is_none_or(|it| Arc::ptr_eq(it.root(), &made.view.holder))
        });
        self.made.is_some()
    }

    /// The plan, unless the conditions have changed since it was made.
    pub fn view(&mut self, now: &Conditions) -> Option<View> {
        self.made.take_if(|made| made.conditions != *now);
        self.made.as_ref().map(|made| made.view.clone())
    }

    pub fn remember(&mut self, view: View, scope: Scope, begun: Instant, conditions: Conditions) {
        self.made = Some(Made { view, scope, begun, finished: Instant::now(), conditions });
    }
}
