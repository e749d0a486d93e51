//! `[hooks]`: the user's own commands, which run at set points of a turn.

use serde::{Deserialize, Serialize};

use super::check::{self, Flaw};
use super::tool_names::names_tool;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookSettings {
    /// Whether the hooks that were written for Claude Code and Codex run too.
    pub imported: bool,
    pub conversation_start: Vec<Hook>,
    pub prompt: Vec<Hook>,
    pub before_call: Vec<Hook>,
    pub question: Vec<Hook>,
    pub after_call: Vec<Hook>,
    pub after_edit: Vec<Hook>,
    pub turn_end: Vec<Hook>,
}

impl Default for HookSettings {
    fn default() -> Self {
        Self {
            imported: true,
            conversation_start: Vec::new(),
            prompt: Vec::new(),
            before_call: Vec::new(),
            question: Vec::new(),
            after_call: Vec::new(),
            after_edit: Vec::new(),
            turn_end: Vec::new(),
        }
    }
}

/// One entry of any of those lists.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub command: String,
    /// Globs. If there are any, the hook runs only when a matching file has changed.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The tools that it is for, or how the conversation started. `Matcher` reads it.
    pub matcher: Option<String>,
    pub timeout_s: Option<u32>,
    /// Whether the hook runs with no sandbox.
    #[serde(default)]
    pub outside: bool,
}

impl Hook {
    pub const SHAPE: &str =
        "a hook has a command, and may have paths or a matcher, timeout_s and outside";

    /// For `after_edit` and `turn_end`, which get the files that have changed.
    pub fn check_for_files(&self) -> Result<(), Flaw> {
        match self.matcher {
            Some(_) => Err(Flaw::new("it takes no matcher here", "choose its files with paths")),
            None => self.check(),
        }
    }

    /// For the hooks that get an event.
    pub fn check_for_events(&self) -> Result<(), Flaw> {
        if !self.paths.is_empty() {
            return Err(Flaw::new(
                "only after_edit and turn_end take paths",
                "choose its tools with matcher, and read the path from its input",
            ));
        }
        Matcher::new(self.matcher.as_deref())?;
        self.check()
    }

    pub fn check_for_prompts(&self) -> Result<(), Flaw> {
        match self.matcher {
            Some(_) => Err(Flaw::new("it takes no matcher here", "read the prompt from its input")),
            None => self.check_for_events(),
        }
    }

    fn check(&self) -> Result<(), Flaw> {
        check::value("hooks.command", &self.command.as_str().into())?;
        check::value("hooks.timeout_s", &self.timeout_s.into())?;
        // Hooks get no handles, and bash would expand `$SECRET:NAME` to `:NAME`.
        if ["$SECRET:", "${SECRET:"].iter().any(|handle| self.command.contains(handle)) {
            return Err(Flaw::new(
                "a hook gets no stored secret",
                "take the $SECRET:NAME out of it",
            ));
        }
        let mut paths = self.paths.iter();
        paths.try_for_each(|path| check::value("files.denied_patterns", &path.as_str().into()))
    }
}

/// As Claude Code reads one: names such as `Edit|Write`, or else a regular expression.
pub enum Matcher<'a> {
    All,
    Names(&'a str),
    Expression(Box<fancy_regex::Regex>),
}

impl<'a> Matcher<'a> {
    pub fn new(written: Option<&'a str>) -> Result<Self, Flaw> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-|, ".contains(c);
        match written.map(str::trim) {
            None | Some("" | "*") => Ok(Self::All),
            Some(names) if names.chars().all(is_plain) => Ok(Self::Names(names)),
            Some(text) => match fancy_regex::Regex::new(text) {
                Ok(expression) => Ok(Self::Expression(Box::new(expression))),
                Err(error) => Err(Flaw::new(
                    format!("its matcher is no regular expression: {error}"),
                    "write it like \"Edit|Write\" or \"mcp__.*\"",
                )),
            },
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Names(all) => all
                .split(['|', ','])
                .map(str::trim)
                .any(|it| names_tool(it, name) || it.eq_ignore_ascii_case(name)),
            // The hook may be a guard, so it runs when the expression gives up.
            Self::Expression(expression) => expression.is_match(name).unwrap_or(true),
        }
    }
}
