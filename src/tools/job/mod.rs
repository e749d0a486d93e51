//! `job`: lists, reads, feeds and stops the commands that `shell` left running.

pub mod table;

use std::sync::Arc;

use serde_json::Value;

use table::JobCall;

use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Changes, Request, Tool, Traits};
use super::toolbox::Toolbox;
use super::{arguments, marks, tool_rules};
use crate::policy::assessment::Assessment;

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    Ok(Arc::new(arguments::read::<JobCall>(name, arguments)?))
}

impl Tool for JobCall {
    fn name(&self) -> &str {
        "job"
    }

    fn title(&self) -> String {
        let details = self.id.iter().map(u32::to_string).chain(self.text.clone());
        ["job".to_owned(), self.action.clone()]
            .into_iter()
            .chain(details)
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn traits(&self) -> Traits {
        // Input can make a job do anything. The job's own journal holds what it changes.
        Traits {
            is_read_only: self.action != "input",
            changes: Changes::Announced,
            reviewed: &["input"],
            ..Traits::default()
        }
    }

    fn assess(&self, _: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        marks::check_code("the input", self.text.as_deref().unwrap_or_default())?;
        let workspace = &context.workspace;
        let feeds = !self.traits().is_read_only;
        let is_unchecked = feeds && !workspace.capabilities.confines;
        // A job keeps the hosts that it started with.
        let acts_unseen = is_unchecked || (feeds && !workspace.ruled_hosts().is_empty());
        Ok(Assessment {
            is_unchecked,
            acts_unseen,
            ..Assessment::of_exits(tool_rules::of_tool(self.name(), workspace)?)
        })
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        toolbox.jobs.call(self, &context.stop)
    }
}
