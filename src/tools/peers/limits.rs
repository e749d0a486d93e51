//! The restrictions that peers' files put on calls: `permissions.deny` and `permissions.ask` in Claude
//! Code's settings, and the tool lists of a skill or command while it runs. None allows anything.

use super::calls::PeerCall;
use super::patterns::Pattern;
use crate::config::{Gate, PeerSettings, ToolRule};
use crate::tools::finding::{Finding, Kind};
use crate::workspace::Workspace;

#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    /// Who has set it, such as `.claude/settings.json` or `/commit`.
    pub source: String,
    pub rule: Rule,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Rule {
    Deny(Pattern),
    Ask(Pattern),
    /// `allowed-tools`. Claude Code runs these unasked, and asks about any other call that changes
    /// something. Here they get nothing new, and the others ask just the same.
    Only(Vec<Pattern>),
}

/// What keeps a call from simply running, with the reason.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Objection {
    Ask(String),
    Refuse(String),
}

/// The strictest objection of any limit.
pub fn check(
    limits: &[Limit],
    calls: &[PeerCall],
    is_read_only: bool,
    workspace: &Workspace,
) -> Option<Objection> {
    let occurs = |pattern: &Pattern| calls.iter().any(|call| pattern.occurs_in(call, workspace));
    let objection = |Limit { source, rule }: &Limit| match rule {
        Rule::Deny(pattern) if occurs(pattern) => {
            Some(Objection::Refuse(format!("{source} denies {pattern}")))
        }
        Rule::Ask(pattern) if occurs(pattern) => {
            Some(Objection::Ask(format!("{source} asks about {pattern}")))
        }
        Rule::Only(listed)
            if !is_read_only
                && !calls.iter().all(|call| Pattern::all_cover(listed, call, workspace)) =>
        {
            Some(Objection::Ask(format!("{source} does not list it among its tools")))
        }
        _ => None,
    };
    limits.iter().filter_map(objection).max()
}

/// The rules of Claude Code's settings. They need no trust, since they only restrict.
pub fn of_settings(files: &[PeerSettings], workspace: &Workspace) -> (Vec<Limit>, Vec<Finding>) {
    let mut limits = Vec::new();
    let mut findings = Vec::new();
    for file in files {
        let source = workspace.show(&file.file);
        let mut add = |list: &str, written: &str, rule: fn(Pattern) -> Rule| {
            let finding = Finding::new(Kind::Rule, format!("{list} {written}"), &source);
            findings.push(match Pattern::parse(written) {
                _ if !workspace.settings.tools.imported_rules => {
                    finding.unused("tools.imported_rules is off")
                }
                Ok(pattern) => {
                    limits.push(Limit { source: source.clone(), rule: rule(pattern) });
                    finding
                }
                Err(why) => finding.faulty(why),
            });
        };
        file.list("/permissions/deny").iter().for_each(|it| add("deny", it, Rule::Deny));
        file.list("/permissions/ask").iter().for_each(|it| add("ask", it, Rule::Ask));
        for (list, tool) in [("denyRead", "Read"), ("denyWrite", "Edit")] {
            let paths = file.list(&format!("/sandbox/filesystem/{list}"));
            for path in paths.iter().filter_map(|it| as_rules_path(it, workspace)) {
                add(list, &format!("{tool}({path})"), Rule::Deny);
            }
        }
        if file.get("/permissions/defaultMode").is_some() {
            let why = "permissions.mode in your config, or --mode, chooses the mode";
            findings.push(Finding::new(Kind::Rule, "defaultMode", &source).unused(why));
        }
        if file.get("/permissions/allow").is_some() {
            let why = "commands run in the sandbox unasked, and only your own rules allow an exit";
            findings.push(Finding::new(Kind::Rule, "allow", &source).unused(why));
        }
    }
    (limits, findings)
}

/// A path of Claude Code's sandbox, where one `/` is the root. `None` for a folder around the project,
/// which people deny in order to open the project alone, as Backstay's sandbox does anyway.
fn as_rules_path(written: &str, workspace: &Workspace) -> Option<String> {
    let is_around = workspace.project.path.starts_with(workspace.dirs.expand(written));
    let is_absolute = written.starts_with('/') && !written.starts_with("//");
    (!is_around).then(|| if is_absolute { format!("/{written}") } else { written.to_owned() })
}

/// A search passes files that its call does not name. Our own kind of rule makes it skip them.
pub fn for_searches(limits: &[Limit]) -> Option<ToolRule> {
    let denied = limits.iter().filter_map(|limit| match &limit.rule {
        Rule::Deny(pattern) => pattern.read_path(),
        _ => None,
    });
    let paths: Vec<String> = denied.collect();
    let tools = ["read_file", "search", "list_files"].map(str::to_owned).into();
    (!paths.is_empty()).then(|| ToolRule {
        tools,
        paths,
        commands: Vec::new(),
        action: Gate::Block,
    })
}
