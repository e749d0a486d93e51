//! One plan a call: its assessment, its snapshot and its launch share the plan that the first of them made.
//!
//! The disk can change between a plan and its launch in any case, and the launch checks what it mounts. So a
//! plan serves again while it is only moments old, and nothing is known to have changed. The guard always
//! gets a new one.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Namespaces, Planner, Scope, View};
use crate::problem::Problem;

const MAX_AGE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Recent(Option<Made>);

struct Made {
    view: View,
    scope: Scope,
    begun: Instant,
    finished: Instant,
    conditions: Conditions,
}

/// What a plan follows from in the planner itself.
#[derive(PartialEq)]
struct Conditions {
    index_looks: u64,
    has_tool_written: bool,
    has_journal: bool,
    has_overlays: bool,
    has_namespaces: bool,
}

impl Planner {
    /// Like `real_view`.
    pub(super) fn recent_view(
        &mut self,
        since: Option<Instant>,
        scope: &Scope,
        namespaces: Option<&dyn Namespaces>,
        call: &Path,
    ) -> Result<View, Problem> {
        let made = self.recent.0.take().filter(|made| {
            since.is_some_and(|since| made.begun >= since)
                && made.finished.elapsed() < MAX_AGE
                && made.scope == *scope
                && Arc::ptr_eq(&made.view.workspace, &self.workspace)
                && namespaces.is_none_or(|it| Arc::ptr_eq(it.root(), &made.view.holder))
        });
        if let Some(made) = made {
            self.index.drain();
            if made.conditions == self.conditions(namespaces) {
                return Ok(self.recent.0.insert(made).view.clone());
            }
        }
        let begun = Instant::now();
        let view = self.real_view(scope, namespaces, call)?;
        // A plan that keeps something in its call's folder is that call's alone.
        if !call.exists() {
            self.recent.0 = Some(Made {
                view: view.clone(),
                scope: scope.clone(),
                begun,
                finished: Instant::now(),
                conditions: self.conditions(namespaces),
            });
        }
        Ok(view)
    }

    fn conditions(&self, namespaces: Option<&dyn Namespaces>) -> Conditions {
        Conditions {
            index_looks: self.index.looks,
            has_tool_written: self.has_tool_written,
            has_journal: self.has_journal,
            has_overlays: self.overlays.is_some(),
            has_namespaces: namespaces.is_some(),
        }
    }
}
