//! One skill or command, by the Agent Skills specification and with the fields that Claude Code adds.

use std::path::PathBuf;

use serde_json::Value;

use super::front_matter::{BadFrontMatter, FrontMatter};
use crate::secrets::scrub;
use crate::tools::peers::limits::Rule;
use crate::tools::peers::patterns::{BadPattern, GENERAL_AGENT, Pattern};

/// Claude Code's limit, in characters. The specification's is 1,024.
const MAX_DESCRIPTION: usize = 1536;
/// The fields that restrict. A key that is nearly one of these is a mistake, and not an unknown field.
const RESTRICTING: [&str; 4] =
    ["disable-model-invocation", "user-invocable", "allowed-tools", "disallowed-tools"];
const WITHOUT_EFFECT: [&str; 4] = ["model", "effort", "context", "background"];

#[derive(Default)]
pub struct Document {
    pub description: String,
    /// What to type after its name, such as `[issue]`.
    pub hint: Option<String>,
    pub(super) body: String,
    /// `None` for a built-in one.
    pub file: Option<PathBuf>,
    pub is_projects: bool,
    /// A skill has a folder of its own, and a command only its file.
    pub is_skill: bool,
    pub is_for_model: bool,
    pub is_for_user: bool,
    /// Whether the commands in its text may run.
    pub(super) runs_shell: bool,
    /// `$name` stands for the word at the name's place.
    pub(super) argument_names: Vec<String>,
    /// If there are any, the model hears of it only once it works on such a file.
    pub paths: Vec<String>,
    /// They hold from its start to the end of the turn.
    pub rules: Vec<Rule>,
    /// As in Claude Code's settings. They run from its start to the end of the conversation.
    pub hooks: Option<Value>,
    pub(super) warnings: Vec<String>,
    pub(super) notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadDocument {
    #[error(transparent)]
    FrontMatter(#[from] BadFrontMatter),
    #[error(transparent)]
    Pattern(#[from] BadPattern),
    #[error("`{written}` is no field; write `{meant}`")]
    Misspelt { written: String, meant: &'static str },
    #[error("its commands are for {0}, and Backstay runs only bash")]
    OtherShell(String),
    #[error("`maxTurns` must be a whole number")]
    MaxTurns,
    #[error("it is empty")]
    Empty,
}

impl Document {
    /// Its line in a menu.
    pub fn help(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!("{hint} · ")).unwrap_or_default();
        hint + &crate::text::clipped(&self.description, 200)
    }

    pub(super) fn parse(text: &str) -> Result<Self, BadDocument> {
        let (fields, body) = FrontMatter::split(text)?;
        refuse_misspellings(&fields, &RESTRICTING)?;
        if let Some(shell) = fields.text("shell")?.filter(|shell| shell != "bash") {
            return Err(BadDocument::OtherShell(shell));
        }
        let body = body.trim();
        let (description, warnings) = description(&fields, body)?;
        let names = fields.list("arguments")?.unwrap_or_default();
        let names = names.iter().flat_map(|it| it.split([' ', ','])).filter(|it| !it.is_empty());
        let unused = WITHOUT_EFFECT.iter().filter(|key| fields.get(key).is_some());
        Ok(Self {
            description,
            hint: fields.text("argument-hint")?,
            body: body.to_owned(),
            file: None,
            is_projects: false,
            is_skill: false,
            is_for_model: fields.switch("disable-model-invocation")? != Some(true),
            is_for_user: fields.switch("user-invocable")? != Some(false),
            runs_shell: true,
            argument_names: names.map(str::to_owned).collect(),
            paths: fields.paths()?,
            rules: rules(&fields)?,
            hooks: fields.get("hooks").cloned(),
            warnings,
            notes: unused.map(|key| format!("`{key}` has no effect")).collect(),
        })
    }
}

/// Comes with the warnings about it.
pub(super) fn description(
    fields: &FrontMatter,
    body: &str,
) -> Result<(String, Vec<String>), BadDocument> {
    let first_line = || Some(body.lines().next()?.trim_matches(['#', ' ']).to_owned());
    let written = fields.text("description")?.or_else(first_line).ok_or(BadDocument::Empty)?;
    let parts: Vec<String> = [written].into_iter().chain(fields.text("when-to-use")?).collect();
    let mut description = scrub::output(&parts.join(" ")).into_owned();
    let mut warnings = Vec::new();
    if let Some((end, _)) = description.char_indices().nth(MAX_DESCRIPTION) {
        description.truncate(end);
        warnings.push(format!("its description is cut at {MAX_DESCRIPTION} characters"));
    }
    Ok((description, warnings))
}

pub(super) fn refuse_misspellings(
    fields: &FrontMatter,
    restricting: &[&'static str],
) -> Result<(), BadDocument> {
    // `hooks` is as near to `tools` as a slip of the hand.
    for key in fields.keys().filter(|key| !restricting.contains(key) && *key != "hooks") {
        let near = restricting.iter().copied().min_by_key(|known| strsim::levenshtein(key, known));
        if let Some(meant) = near.filter(|known| strsim::levenshtein(key, known) <= 2) {
            return Err(BadDocument::Misspelt { written: key.to_owned(), meant });
        }
    }
    Ok(())
}

pub(super) fn patterns(
    fields: &FrontMatter,
    key: &str,
) -> Result<Option<Vec<Pattern>>, BadDocument> {
    let Some(items) = fields.list(key)? else { return Ok(None) };
    Ok(Some(Pattern::parse_list(&items.join(","))?))
}

fn rules(fields: &FrontMatter) -> Result<Vec<Rule>, BadDocument> {
    // Such an agent has fewer tools than the conversation, as `Explore` has none that write.
    let has_own_agent = fields.text("agent")?.is_some_and(|agent| agent != GENERAL_AGENT);
    let allowed = patterns(fields, "allowed-tools")?.or(has_own_agent.then(Vec::new));
    let denied = patterns(fields, "disallowed-tools")?.unwrap_or_default();
    Ok(denied.into_iter().map(Rule::Deny).chain(allowed.map(Rule::Only)).collect())
}
