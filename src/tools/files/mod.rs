//! The file tools: `read_file`, `write_file`, `edit_file`, `apply_patch`, `search` and `list_files`. They run on
//! the host, and see and change only what a command could.

mod access;
mod buffer;
mod change;
mod edit;
pub mod encoding;
mod fence;
mod find;
mod names;
mod nearest;
pub mod patch;
mod read;
mod request;
pub mod seen;
mod target;
mod walk;

use std::sync::Arc;

use serde_json::Value;

pub use buffer::Buffer;
use request::{File, MAX_PATTERN};

use super::arguments;
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Changes, Request, Tool, Traits};
use super::toolbox::Toolbox;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    let file = match name {
        "read_file" => File::Read(arguments::read(name, arguments)?),
        "write_file" => File::Write(arguments::read(name, arguments)?),
        "edit_file" => File::edit(arguments::read(name, arguments)?)?,
        "apply_patch" => File::patch(arguments::read(name, arguments)?)?,
        "search" => File::Search(arguments::read(name, arguments)?),
        "list_files" => File::List(arguments::read(name, arguments)?),
        _ => return Err(format!("{name} is no file tool").into()),
    };
    if let File::Search(find) | File::List(find) = &file
        && find.glob.iter().chain([&find.pattern]).any(|it| it.len() > MAX_PATTERN)
    {
        return Err(arguments::bad(name, format!("a pattern is over {} KB", MAX_PATTERN >> 10)));
    }
    arguments::check_paths(name, file.paths())?;
    Ok(Arc::new(file))
}

impl Tool for File {
    fn name(&self) -> &str {
        self.tool()
    }

    fn title(&self) -> String {
        self.in_words()
    }

    fn traits(&self) -> Traits {
        Traits {
            is_read_only: !self.writes(),
            is_edit: self.writes(),
            runs_alongside: !self.writes(),
            works_on_copy: true,
            changes: Changes::Announced,
            reviewed: &["path", "content", "old", "new", "all", "edits", "input", "patch"],
            question: "Make this edit?",
            ..Traits::default()
        }
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        access::assess(&toolbox.sandbox, self, context)
    }

    fn scope(&self, _: &Toolbox, context: &Context) -> Option<Scope> {
        self.writes().then(|| access::scope(self, context))
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        access::run(toolbox, self, context)
    }
}
