//! The instruction files, skills, commands, hooks, imported rules and servers that were found, as
//! `backstay status` lists them.

use serde_json::{Map, Value, json};

use super::print;
use crate::problem::Problem;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::tools::Toolbox;
use crate::tools::extensions::Extensions;
use crate::tools::finding::{Finding, Kind, State};
use crate::tools::hooks::catalog::HookFile;
use crate::tools::knowledge::Library;
use crate::tools::mcp::catalog::{self, ServerEntry};
use crate::tui;
use crate::workspace::{Folder, Workspace};

const HEADINGS: [(Kind, &str); 7] = [
    (Kind::Instructions, "instructions"),
    (Kind::Skill, "skills"),
    (Kind::Command, "commands"),
    (Kind::Agent, "agents"),
    (Kind::Hook, "hooks"),
    (Kind::Rule, "imported_rules"),
    (Kind::Server, "servers"),
];

/// A project's files are read under its masks, which takes a sandbox's plan.
pub fn with_library<T>(
    workspace: &Workspace,
    read: impl FnOnce(&Library, &Workspace) -> T,
) -> Result<T, Problem> {
    let store = Store::peek(&workspace.dirs.data)?;
    let sandbox = Sandbox::start(workspace.clone(), Folder::temporary()?, store)?;
    Ok(read(&Library::new(&Toolbox::new(sandbox, drop), workspace), workspace))
}

pub fn all(library: &Library, workspace: &Workspace) -> Vec<Finding> {
    let found = Extensions::read(library, workspace);
    let mut all = library.guides(std::slice::from_ref(&workspace.folder)).findings;
    for mut finding in found.shelf.findings {
        let name = format!("/{}", finding.name);
        finding.notes.extend(
            (finding.kind != Kind::Agent && tui::has_command(&name))
                .then(|| format!("at the screen, {name} is Backstay's own")),
        );
        all.push(finding);
    }
    all.extend(found.hook_files.iter().flat_map(HookFile::findings));
    all.extend(found.rule_findings);
    all.extend(catalog::list(workspace).iter().map(ServerEntry::finding));
    all
}

/// A heading for each kind of which there is any, and a line for each. What the user must mend comes
/// last, where hundreds of commands do not scroll it away.
pub fn print(findings: &[Finding]) {
    let section = |heading: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            print::out(format!("\n{}\n  {}", heading.replace('_', " "), lines.join("\n  ")));
        }
    };
    let (faulty, others): (Vec<_>, Vec<_>) =
        findings.iter().partition(|it| matches!(it.state, State::Faulty(_)));
    for (kind, heading) in HEADINGS {
        section(heading, others.iter().copied().filter(|it| it.kind == kind).map(line).collect());
    }
    section("waiting for you", faulty.into_iter().map(line).collect());
}

pub fn line(finding: &Finding) -> String {
    let Finding { name, source, .. } = finding;
    let start = match finding.kind {
        _ if name == source => name.clone(),
        Kind::Command => format!("/{name} ({source})"),
        _ => format!("{name} ({source})"),
    };
    let line = match &finding.state {
        State::Unused(why) | State::Faulty(why) => format!("{start}: left out: {why}"),
        State::Used => match [&finding.warnings[..], &finding.notes[..]].concat().join("; ") {
            notes if notes.is_empty() => start,
            notes => format!("{start}: {notes}"),
        },
    };
    // A hook's command can have several lines, and must not pass for other entries.
    line.replace('\n', " ↵ ")
}

pub fn json(findings: &[Finding]) -> Map<String, Value> {
    let entry = |finding: &Finding| {
        let why = match &finding.state {
            State::Used => None,
            State::Unused(why) | State::Faulty(why) => Some(why),
        };
        let notes = [&finding.warnings[..], &finding.notes[..]].concat();
        json!({"name": finding.name, "source": finding.source, "left_out": why, "notes": notes})
    };
    let list = |kind| findings.iter().filter(|it| it.kind == kind).map(entry).collect();
    HEADINGS.into_iter().map(|(kind, key)| (key.to_owned(), list(kind))).collect()
}
