//! `skill`: loads instructions that the user or the project has written. The conversation does the
//! work, since a skill can limit the calls after it, and can bring hooks and calls of its own.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::arguments;
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Delegated, Request, Tool, Traits};
use super::toolbox::Toolbox;

#[derive(Deserialize)]
struct Skill {
    name: String,
    arguments: Option<String>,
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    Ok(Arc::new(arguments::read::<Skill>(name, arguments)?))
}

impl Tool for Skill {
    fn name(&self) -> &str {
        "skill"
    }

    fn title(&self) -> String {
        format!("skill {}", self.name)
    }

    fn traits(&self) -> Traits {
        // A skill is meant to instruct.
        Traits { is_screened: false, ..Traits::read_only() }
    }

    fn run(&self, _: &Toolbox, _: &Context) -> Result<Outcome, Failure> {
        Err(Failure::error("only a conversation can run this tool"))
    }

    fn delegated(&self) -> Option<Delegated<'_>> {
        let arguments = self.arguments.as_deref().unwrap_or_default();
        Some(Delegated::Skill { name: &self.name, arguments })
    }
}
