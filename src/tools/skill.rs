//! `skill`: loads instructions that the user or the project has written.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::arguments;
use super::context::Context;
use super::knowledge::{Document, Library};
use super::outcome::{Failure, Outcome};
use super::tool::{Request, Tool, Traits};
use super::toolbox::Toolbox;

#[derive(Deserialize)]
struct Skill {
    name: String,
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

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let name = &self.name;
        let mut skills = Library { toolbox, workspace: &context.workspace }.skills();
        let Some(Document { body, file, .. }) = skills.remove(name) else {
            let names = skills.into_keys().collect::<Vec<_>>().join(", ");
            return Err(format!("there is no skill called {name}; the skills are: {names}").into());
        };
        let folder = file.as_deref().and_then(Path::parent).map(|it| context.workspace.show(it));
        Ok(Outcome::ok(format!("{body}\n[its files are in {}]", folder.unwrap_or_default()), ""))
    }
}
