//! The sections that add restrictions on top of the sandbox: `[tools]`, `[files]`, `[workspace]`,
//! `[commands]` and `[screen]`. `policy::gating` applies the tool rules.

use serde::{Deserialize, Serialize};

use super::check::{self, Flaw};
use super::tool_names::names_tool;
use crate::protocol::HitAction;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// The tools that exist. Unset: all that can run here.
    pub enabled: Option<Vec<String>>,
    pub rules: Vec<ToolRule>,
    /// Whether the `deny` and `ask` rules in Claude Code's settings hold too.
    pub imported_rules: bool,
    /// How many `task` calls of one answer run at once.
    pub parallel_tasks: usize,
}

impl Default for ToolSettings {
    fn default() -> Self {
        Self { enabled: None, rules: Vec::new(), imported_rules: true, parallel_tasks: 4 }
    }
}

impl ToolSettings {
    pub fn has(&self, tool: &str) -> bool {
        self.enabled.is_none() || self.requires(tool)
    }

    /// Whether `tools.enabled` names the tool, so that Backstay must not start without it.
    pub fn requires(&self, tool: &str) -> bool {
        self.enabled.iter().flatten().any(|name| names_tool(name, tool))
    }

    /// Whether any tool of a group such as `mcp__SERVER` exists.
    pub fn has_some_of(&self, group: &str) -> bool {
        self.has(group) || self.enabled.iter().flatten().any(|name| names_tool(group, name))
    }
}

/// One `[[tools.rules]]`: what happens to calls of these tools on these paths or commands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    /// Empty: every tool.
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    #[serde(default)]
    pub commands: Vec<String>,
    pub action: Gate,
}

/// What a tool rule does to a call, from the laxest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Allow,
    Approve,
    Block,
}

impl ToolRule {
    pub const SHAPE: &str = "a rule has action = \"allow\", \"approve\" or \"block\", and may have lists of tools, and of paths or commands";

    pub fn check(&self) -> Result<(), Flaw> {
        if !self.paths.is_empty() && !self.commands.is_empty() {
            return Err(Flaw::new("it has both paths and commands", "write a rule for each"));
        }
        if !self.commands.is_empty() && !self.is_for("shell") {
            return Err(Flaw::new("only shell has commands", "write tools = [\"shell\"]"));
        }
        let lists = [
            ("tools.enabled", &self.tools),
            ("files.denied_patterns", &self.paths),
            ("commands.ask", &self.commands),
        ];
        lists.into_iter().try_for_each(|(like, items)| {
            items.iter().try_for_each(|item| check::value(like, &item.as_str().into()))
        })
    }

    pub fn is_for(&self, tool: &str) -> bool {
        self.tools.is_empty() || self.tools.iter().any(|name| names_tool(name, tool))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileSettings {
    pub denied_patterns: Vec<String>,
    /// The file tools stay in the project.
    pub workspace_only: bool,
    /// Samples, tracked and vendored credential files, and `.git`, are refused too.
    pub refuse_all_credentials: bool,
    /// If set, a file tool's write anywhere else needs approval.
    pub unasked_writes: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSettings {
    pub expose_paths: bool,
}

impl Default for WorkspaceSettings {
    fn default() -> Self {
        Self { expose_paths: true }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandSettings {
    /// More commands that ask first.
    pub ask: Vec<String>,
    /// Whether code that the policy cannot read asks before it runs on the host, or is only flagged.
    pub ask_unreadable: bool,
}

/// `[screen]`: the screening of tool results for prompt injections.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScreenSettings {
    pub enabled: bool,
    pub action: HitAction,
    /// The lowest score that is a hit. Unset: `injection::THRESHOLD`.
    pub threshold: Option<f64>,
    /// The tools that need approval after a hit.
    pub approve_tools: Vec<String>,
}

impl Default for ScreenSettings {
    fn default() -> Self {
        Self { enabled: true, action: HitAction::Mark, threshold: None, approve_tools: Vec::new() }
    }
}
