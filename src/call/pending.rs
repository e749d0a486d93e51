//! A call before it has begun, and after it has ended.

use std::path::PathBuf;

use serde_json::Value;

use crate::policy::checks::RanCheck;
use crate::problem::Problem;
use crate::protocol::{Call, CallResult};
use crate::tools::{Failure, Reach, Request, Traits};
use crate::undo::Passage;

pub struct Pending {
    pub call: Call,
    /// `Err` if its arguments could not be read. That too is a call, with the failure as its result.
    pub request: Result<Request, Failure>,
    /// A remark for the model.
    pub if_it_fails: Option<String>,
    /// Why it needs the user's yes, whatever its exits: a hook or an imported rule has said so.
    pub asks_because: Option<String>,
}

impl Pending {
    pub fn new(id: &str, tool: &str, arguments: Value, request: Result<Request, Failure>) -> Self {
        let title = request.as_ref().map_or_else(|_| tool.to_owned(), |request| request.title());
        let call = Call {
            id: id.to_owned(),
            tool: tool.to_owned(),
            arguments,
            title,
            task: None,
            task_number: None,
        };
        Self { call, request, if_it_fails: None, asks_because: None }
    }

    /// The same call, made within the `task` call of this id.
    pub fn within(mut self, task: Option<&str>) -> Self {
        if let Some(task) = task {
            // A task's model may pick an id that the conversation has used.
            self.call.id = format!("{task}/{}", self.call.id);
            self.call.task = Some(task.to_owned());
        }
        self
    }

    pub fn traits(&self) -> Traits {
        self.request.as_ref().map_or_else(|_| Traits::default(), |request| request.traits())
    }
}

pub struct Ended {
    pub result: CallResult,
    /// Also if only a check in it has, or if it has brought new errors.
    pub has_failed: bool,
    pub reach: Reach,
    /// Where it worked, so that the guides of that folder apply.
    pub folder: Option<PathBuf>,
    /// The files that a file tool wrote.
    pub edited: Vec<PathBuf>,
    /// The error that ended it, if Backstay itself failed.
    pub problem: Option<Problem>,
    pub checks: Vec<RanCheck>,
    /// `None` if no snapshot lies on each side of it.
    pub passage: Option<Passage>,
}
