//! The arguments of `shell`, and what its line says.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::exchange::Exchange;
use crate::policy::command::{Handles, Line};
use crate::tools::arguments::{lenient, ports};
use crate::workspace::Workspace;

#[derive(Deserialize)]
pub struct Shell {
    pub command: String,
    #[serde(default, deserialize_with = "lenient")]
    pub timeout_s: Option<f64>,
    #[serde(default, deserialize_with = "lenient")]
    pub background: Option<bool>,
    #[serde(default, deserialize_with = "lenient")]
    pub tty: Option<bool>,
    #[serde(default)]
    pub needs: Needs,
    #[serde(skip)]
    pub line: Line,
    #[serde(skip)]
    pub handles: Handles,
    /// It neither gets nor leaves a folder or a variable.
    #[serde(skip)]
    pub is_hook: bool,
    /// For a hook that gets an event.
    #[serde(skip)]
    pub exchange: Option<Arc<Exchange>>,
}

impl Shell {
    /// The time limit that the call names, in whole seconds.
    pub fn asked_limit(&self) -> Option<Duration> {
        let seconds = self.timeout_s.filter(|seconds| *seconds > 0.0)?;
        Some(Duration::from_secs(seconds.ceil() as u64))
    }

    /// For a call. A job has only the limit that it asks for.
    pub fn time_limit(&self, workspace: &Workspace) -> Duration {
        let limits = workspace.settings.sandbox.limits;
        let most = Duration::from_secs(limits.max_timeout_s);
        self.asked_limit().map_or(Duration::from_secs(limits.timeout_s), |asked| asked.min(most))
    }

    /// The model's own reason for the exits that it asks for.
    pub fn claim(&self) -> Option<String> {
        self.needs.reason.clone().filter(|reason| !reason.trim().is_empty())
    }

    pub fn is_background(&self) -> bool {
        self.background == Some(true)
    }

    pub fn has_terminal(&self) -> bool {
        self.tty == Some(true)
    }

    /// Whether it may outlive its call, and so is judged as a job. One with a terminal does if it waits for input.
    pub fn is_job(&self) -> bool {
        self.is_background() || self.has_terminal()
    }
}

/// Unknown fields are refused here, since a misspelt need would otherwise go unasked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    pub write: Vec<String>,
    pub hosts: Vec<String>,
    pub sockets: Vec<String>,
    pub devices: Vec<String>,
    pub read: Vec<String>,
    #[serde(deserialize_with = "ports")]
    pub publish: Vec<u16>,
    #[serde(deserialize_with = "lenient")]
    pub outside: Option<bool>,
    pub reason: Option<String>,
}

impl Needs {
    pub fn count(&self) -> usize {
        let lists = [&self.write, &self.hosts, &self.sockets, &self.devices, &self.read];
        lists.iter().map(|list| list.len()).sum::<usize>()
            + self.publish.len()
            + usize::from(self.outside == Some(true))
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }
}
