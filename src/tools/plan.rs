//! `plan`: the checklist that the user sees. The conversation keeps it, once the call has passed the tool rules.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::arguments;
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Delegated, Request, Tool, Traits};
use super::toolbox::Toolbox;
use crate::protocol::PlanStep;

const MAX_STEPS: usize = 50;

#[derive(Deserialize)]
struct Plan {
    #[serde(alias = "plan")]
    steps: Vec<PlanStep>,
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    let plan: Plan = arguments::read(name, arguments)?;
    if plan.steps.len() > MAX_STEPS {
        return Err(format!("a plan has at most {MAX_STEPS} steps").into());
    }
    Ok(Arc::new(plan))
}

impl Tool for Plan {
    fn name(&self) -> &str {
        "plan"
    }

    fn title(&self) -> String {
        "plan".to_owned()
    }

    fn traits(&self) -> Traits {
        Traits::read_only()
    }

    fn run(&self, _: &Toolbox, _: &Context) -> Result<Outcome, Failure> {
        Err(Failure::error("only a conversation can run this tool"))
    }

    fn delegated(&self) -> Option<Delegated<'_>> {
        Some(Delegated::Plan(&self.steps))
    }
}
