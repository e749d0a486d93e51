//! `ask_user`: a question with choices. The conversation puts it, since it keeps what the user has typed.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::arguments;
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Delegated, Request, Tool, Traits};
use super::toolbox::Toolbox;

/// Each has a digit for its key.
const MAX_CHOICES: usize = 9;
const MAX_BYTES: usize = 4000;

#[derive(Deserialize)]
struct AskUser {
    question: String,
    #[serde(default, alias = "options")]
    choices: Vec<String>,
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    let asked: AskUser = arguments::read(name, arguments)?;
    let size = asked.question.len() + asked.choices.iter().map(String::len).sum::<usize>();
    if asked.choices.iter().chain([&asked.question]).any(|it| it.trim().is_empty()) {
        Err(arguments::bad(name, "the question or a choice is empty"))
    } else if asked.choices.len() > MAX_CHOICES || size > MAX_BYTES {
        Err(arguments::bad(
            name,
            format!("it takes {MAX_CHOICES} choices, and {MAX_BYTES} bytes in all"),
        ))
    } else {
        Ok(Arc::new(asked))
    }
}

impl Tool for AskUser {
    fn name(&self) -> &str {
        "ask_user"
    }

    fn title(&self) -> String {
        format!("ask: {}", self.question.trim())
    }

    fn traits(&self) -> Traits {
        // Its result holds only the user's words, and the model's own.
        Traits { is_screened: false, ..Traits::read_only() }
    }

    fn run(&self, _: &Toolbox, _: &Context) -> Result<Outcome, Failure> {
        Err(Failure::error("only a conversation can run this tool"))
    }

    fn delegated(&self) -> Option<Delegated<'_>> {
        Some(Delegated::Question { question: self.question.trim(), choices: &self.choices })
    }
}
