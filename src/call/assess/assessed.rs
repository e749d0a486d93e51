//! A call, with all that the first step found out about it.

use serde_json::Value;

use super::install::Allowance;
use crate::policy::assessment::Assessment;
use crate::protocol::{Call, Mode};
use crate::tools::Request;

pub struct Assessed {
    pub call: Call,
    pub request: Request,
    pub found: Assessment,
    /// For a line that installs packages: what it reaches with no question.
    pub install: Option<Allowance>,
    /// As the call began. A change of mode applies from the next call on.
    pub mode: Mode,
}

impl Assessed {
    /// The call as the reviewer sees it: whole, less the model's own reason.
    pub fn action(&self) -> Value {
        let reviewed = self.request.traits().reviewed.iter();
        let arguments =
            reviewed.filter_map(|key| Some((*key, self.call.arguments.get(key)?.clone())));
        [("tool", self.call.tool.as_str().into())].into_iter().chain(arguments).collect()
    }

    pub fn is_job(&self) -> bool {
        self.request.shell_line().is_some_and(|shell| shell.is_job())
    }
}
