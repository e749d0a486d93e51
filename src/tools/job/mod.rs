//! `job`: lists, reads, feeds and stops the commands that `shell` left running.
//!
//! `table` keeps them, `starting` has the ways in which a call leaves one, and `running` follows
//! each. `screen` and `keys` serve a job that has a terminal.

mod keys;
pub mod running;
pub mod screen;
mod starting;
pub mod table;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::arguments::lenient;
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Changes, Request, Tool, Traits};
use super::toolbox::Toolbox;
use super::{arguments, marks, tool_rules};
use crate::policy::assessment::Assessment;
use crate::protocol::CallStatus;
use crate::sync::lock;

const MAX_WAIT_S: u64 = 600;

#[derive(serde::Deserialize)]
struct JobCall {
    action: String,
    #[serde(default, deserialize_with = "lenient")]
    id: Option<u32>,
    #[serde(alias = "input")]
    text: Option<String>,
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    wait_s: Option<u64>,
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    Ok(Arc::new(arguments::read::<JobCall>(name, arguments)?))
}

impl Tool for JobCall {
    fn name(&self) -> &str {
        "job"
    }

    fn title(&self) -> String {
        let details =
            self.id.iter().map(u32::to_string).chain(self.text.clone()).chain(self.keys.clone());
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
            reviewed: &["text", "input", "keys"],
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
        let jobs = &toolbox.jobs;
        let find = || jobs.find(self.id.ok_or_else(|| format!("job {} needs an id", self.action))?);
        let patience = self.wait_s.map(|seconds| Duration::from_secs(seconds.min(MAX_WAIT_S)));
        let job = match self.action.as_str() {
            "list" => return Ok(Outcome::ok(jobs.list(), "")),
            "output" => {
                let job = find()?;
                job.wait_until(patience.unwrap_or_default(), &context.stop, |state| {
                    state.is_settled() || (state.has_unread() && !state.is_drawing())
                });
                job
            }
            "input" if self.text.is_none() && self.keys.is_empty() => {
                return Err(Failure::error("job input needs a text, or keys"));
            }
            "input" => {
                let job = find()?;
                job.feed(self.text.as_deref().unwrap_or_default(), &self.keys)?;
                if !lock(&job.state).has_terminal() {
                    return Ok(Outcome::ok(format!("sent to job {}", job.id), ""));
                }
                job.let_settle(patience, &context.stop);
                job
            }
            "stop" => find().inspect(|job| job.end())?,
            other => {
                return Err(format!(
                    "job has no action {other:?}; use list, output, input or stop"
                )
                .into());
            }
        };
        if context.stop.is_cancelled() && job.is_running() {
            return Ok(Outcome::with_status(
                CallStatus::Interrupted,
                "interrupted by the user; the job goes on",
            ));
        }
        Ok(Outcome::ok(job.read(), ""))
    }
}
