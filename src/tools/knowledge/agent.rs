//! A custom agent, as Claude Code keeps one in `.claude/agents`: a prompt for a task, with its tools and its
//! model. No field gives the task anything that the conversation lacks.

use std::path::PathBuf;

use serde_json::Value;

use super::document::{BadDocument, description, patterns, refuse_misspellings};
use super::front_matter::FrontMatter;
use crate::config::is_mcp_tool;
use crate::tools::mcp::loading::LOADER;
use crate::tools::peers::calls::PeerCall;
use crate::tools::peers::limits::{self, Limit, Objection, Rule};
use crate::tools::peers::patterns::Pattern;
use crate::workspace::Workspace;

/// The fields that restrict, with a skill's names for the first two.
const RESTRICTING: [&str; 6] =
    ["tools", "disallowedtools", "allowed-tools", "disallowed-tools", "permissionmode", "maxturns"];
const WITHOUT_EFFECT: [&str; 6] =
    ["skills", "mcpservers", "memory", "background", "isolation", "effort"];

pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub file: PathBuf,
    pub is_projects: bool,
    /// `None` for the conversation's.
    pub model: Option<String>,
    pub is_read_only: bool,
    pub max_steps: Option<usize>,
    /// As in Claude Code's settings. They run for this agent's calls alone.
    pub hooks: Option<Value>,
    /// `None` for all that the conversation has.
    allowed: Option<Vec<Pattern>>,
    denied: Vec<Pattern>,
    pub(super) warnings: Vec<String>,
    pub(super) notes: Vec<String>,
}

impl Agent {
    /// `None` for a file with no front matter, such as a README. It is called `stem` unless it names itself.
    pub(super) fn parse(
        text: &str,
        stem: &str,
        file: PathBuf,
        is_projects: bool,
    ) -> Result<Option<Self>, BadDocument> {
        let (fields, body) = FrontMatter::split(text)?;
        if fields.keys().next().is_none() {
            return Ok(None);
        }
        refuse_misspellings(&fields, &RESTRICTING)?;
        let either = |keys: [&str; 2]| -> Result<_, BadDocument> {
            Ok(patterns(&fields, keys[0])?.or(patterns(&fields, keys[1])?))
        };
        let mode = fields.text("permissionmode")?;
        let is_read_only = mode.as_ref().is_some_and(|mode| mode.eq_ignore_ascii_case("plan"));
        let unused = WITHOUT_EFFECT.into_iter().filter(|key| fields.get(key).is_some());
        let unused = unused.chain((mode.is_some() && !is_read_only).then_some("permissionMode"));
        let max_steps = fields.text("maxturns")?.map(|text| text.parse()).transpose();
        let (description, warnings) = description(&fields, body.trim())?;
        let denied = either(["disallowedtools", "disallowed-tools"])?.unwrap_or_default();
        let unknown = denied
            .iter()
            .filter(|it| !it.is_known())
            .map(|it| format!("it disallows {it}, which is no tool here"));
        let notes = unused.map(|key| format!("`{key}` has no effect")).chain(unknown).collect();
        Ok(Some(Self {
            name: fields.text("name")?.unwrap_or_else(|| stem.to_owned()),
            description,
            prompt: crate::secrets::scrub::output(body.trim()).into_owned(),
            file,
            is_projects,
            model: fields.text("model")?.filter(|model| model != "inherit"),
            is_read_only,
            max_steps: max_steps.or(Err(BadDocument::MaxTurns))?,
            hooks: fields.get("hooks").cloned(),
            allowed: either(["tools", "allowed-tools"])?,
            denied,
            warnings,
            notes,
        }))
    }

    /// Whether it is offered this tool of the conversation's.
    pub fn has_tool(&self, tool: &str, workspace: &Workspace) -> bool {
        let is_for_mcp = tool.contains("_mcp_");
        let call = PeerCall::of(
            match tool {
                "apply_patch" => "edit_file",
                "job" => "shell",
                other => other,
            },
            &Value::Null,
            workspace,
        );
        // A search passes files that its call does not name.
        let bars = |it: &Pattern| {
            it.is_for(&call)
                && (it.names_any_call() || (it.read_path().is_some() && tool != "read_file"))
        };
        let names = |it: &Pattern| it.is_for(&call) || (is_for_mcp && is_mcp_tool(&it.to_string()));
        !self.denied.iter().any(bars)
            && self.allowed.as_ref().is_none_or(|all| all.iter().any(names))
    }

    /// For a call of a tool that it has, which a pattern such as `Bash(git diff *)` can still refuse.
    pub fn objection(
        &self,
        tool: &str,
        calls: &[PeerCall],
        workspace: &Workspace,
    ) -> Option<Objection> {
        let source = format!("the agent {}", self.name);
        let is_listed =
            |all: &Vec<Pattern>| calls.iter().all(|it| Pattern::all_cover(all, it, workspace));
        if !["job", LOADER].contains(&tool) && !self.allowed.as_ref().is_none_or(is_listed) {
            return Some(Objection::Refuse(format!("{source} does not list it among its tools")));
        }
        let deny = |it: &Pattern| Limit { source: source.clone(), rule: Rule::Deny(it.clone()) };
        limits::check(&Vec::from_iter(self.denied.iter().map(deny)), calls, false, workspace)
    }
}
