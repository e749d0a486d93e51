//! `task`: hands a piece of work to a fresh context. The conversation runs that, once the call has passed the
//! tool rules.

use std::sync::Arc;

use serde_json::Value;

use super::arguments;
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Brief, Delegated, Request, Tool, Traits};
use super::toolbox::Toolbox;

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    let task: Brief = arguments::read(name, arguments)?;
    if task.prompt.trim().is_empty() {
        return Err(arguments::bad(name, "prompt is empty"));
    }
    Ok(Arc::new(task))
}

impl Tool for Brief {
    fn name(&self) -> &str {
        "task"
    }

    fn title(&self) -> String {
        let agent = self.agent.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
        format!("task{agent}: {}", self.prompt.trim())
    }

    fn traits(&self) -> Traits {
        // A task's own calls are each judged.
        Traits::read_only()
    }

    fn run(&self, _: &Toolbox, _: &Context) -> Result<Outcome, Failure> {
        Err(Failure::error("only a conversation can run this tool"))
    }

    fn delegated(&self) -> Option<Delegated<'_>> {
        Some(Delegated::Task(self))
    }
}
