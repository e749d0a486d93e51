//! `--max-steps` and `--max-cost`.

use std::cell::Cell;

use super::log::Log;
use super::models::Models;
use crate::problem::{Cause, Problem};
use crate::workspace::Workspace;

const GO_ON: &str = "`backstay exec --continue PROMPT` goes on from here";

#[derive(Default)]
pub struct Budget {
    steps: Option<u32>,
    /// In dollars.
    cost: Option<f64>,
    steps_taken: Cell<u32>,
}

impl Budget {
    pub fn new(steps: Option<u32>, cost: Option<f64>) -> Self {
        Self { steps, cost, steps_taken: Cell::new(0) }
    }

    /// Before each request for the next step, of the turn or of a task in it.
    pub(super) fn take_step(
        &self,
        models: &Models,
        log: &Log,
        workspace: &Workspace,
    ) -> Result<(), Problem> {
        if let Some(most) = self.steps.filter(|most| self.steps_taken.get() >= *most) {
            return Err(Problem::failed(format!("stopped at --max-steps {most}")).fix(GO_ON));
        }
        self.steps_taken.update(|taken| taken.saturating_add(1));
        self.check_cost(models, log, workspace)
    }

    /// Whether a finished model has room to be sent back: to check, to mend, to check again and to answer.
    pub(super) fn has_room(&self, models: &Models, log: &Log, workspace: &Workspace) -> bool {
        self.steps.is_none_or(|most| self.steps_taken.get().saturating_add(4) <= most)
            && self.check_cost(models, log, workspace).is_ok()
    }

    /// Also before a retry, since an answer that broke off is paid for.
    pub(super) fn check_cost(
        &self,
        models: &Models,
        log: &Log,
        workspace: &Workspace,
    ) -> Result<(), Problem> {
        let Some(most) = self.cost else { return Ok(()) };
        let reviewer = Some(models.reviewer.name()).filter(|_| workspace.settings.reviewer.enabled);
        let mut names = [models.model.name()].into_iter().chain(reviewer);
        if let Some(name) = names
            .find(|name| !models.is_on_plan() && models.price(name, &workspace.settings).is_none())
        {
            return Err(Problem::usage(format!("--max-cost needs the price of {name}, which is unknown"))
                .fix("add a [[model.prices]] with model, input and output, in dollars for a million tokens"));
        }
        match models.total(&log.spent_here.borrow(), &workspace.settings) {
            Some(cost) if cost >= most => Err(Problem::failed(format!(
                "stopped at --max-cost {most}, having spent ${cost:.4}"
            ))
            .fix(GO_ON)
            .with_cause(Cause::OverBudget)),
            _ => Ok(()),
        }
    }
}
