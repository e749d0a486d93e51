//! One thing of the user's set-up, as `backstay status` lists it and as a conversation warns of it.

use std::fmt::Display;

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    pub name: String,
    /// Where it came from, as the user would write that.
    pub source: String,
    pub state: State,
    /// How it departs from what its author wrote. A conversation says these once.
    pub warnings: Vec<String>,
    /// What only `backstay status` says.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Instructions,
    Skill,
    Agent,
    Command,
    Hook,
    Rule,
    Server,
}

#[derive(Debug, Clone, PartialEq)]
pub enum State {
    Used,
    /// Left out as the user would expect, such as for another of the same name.
    Unused(String),
    /// Left out until the user does something about it.
    Faulty(String),
}

impl Finding {
    pub fn new(kind: Kind, name: impl Into<String>, source: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            source: source.into(),
            state: State::Used,
            warnings: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn unused(self, why: impl Display) -> Self {
        Self { state: State::Unused(why.to_string()), ..self }
    }

    pub fn faulty(self, why: impl Display) -> Self {
        Self { state: State::Faulty(why.to_string()), ..self }
    }

    /// What the user should hear without asking.
    pub fn complaints(&self) -> Vec<String> {
        let source = &self.source;
        match &self.state {
            State::Used => self.warnings.iter().map(|it| format!("{source}: {it}")).collect(),
            State::Unused(_) => Vec::new(),
            State::Faulty(why) if self.name == *source || self.kind <= Kind::Command => {
                vec![format!("{source} is left out: {why}")]
            }
            State::Faulty(why) => vec![format!("{source}: {} is left out: {why}", self.name)],
        }
    }
}
