//! The bearings: what a model would otherwise spend its first calls on. They are the date, the branch and
//! its state, the top of the tree, the toolchains, and how the project builds and tests.
//!
//! Git and the toolchains can run the project's code, so one short script asks them in the sandbox.
//! The files are read as the file tools would read them.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::gates::{Readable, may_run_unasked};
use super::process;
use crate::diagnostics::OrLog;
use crate::planner::{Node, Scope, View};
use crate::policy::plan::Plan;
use crate::sandbox::{Invocation, Launch, Role, Sandbox};
use crate::secrets::scrub;
use crate::text::{clipped, counted, inert};
use crate::workspace::Workspace;

/// What has not answered by then is left out.
const PATIENCE: Duration = Duration::from_secs(3);
/// The bytes for each list. With the labels and the date, they keep the whole below 1.5 KB.
const GIT_ROOM: usize = 250;
const TREE_ROOM: usize = 420;
const TOOLS_ROOM: usize = 280;
const COMMANDS_ROOM: usize = 300;
const MAX_NAME: usize = 60;
const MAX_LOOKED_AT: usize = 200;
/// A script or a target that starts with one of these builds or checks.
const CHECKING: [&str; 6] = ["test", "check", "lint", "build", "typecheck", "type-check"];

#[derive(Deserialize)]
struct Table {
    programs: Vec<String>,
    kinds: Vec<Kind>,
}

#[derive(Deserialize)]
struct Kind {
    group: Option<String>,
    files: Vec<String>,
    version: Option<String>,
    commands: String,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/bearings.toml")).expect("the built-in table parses")
});

/// One line for each thing that was found out. The first is the date, and the others hold the project's own names.
pub fn gather(
    sandbox: &Sandbox,
    workspace: &Workspace,
    is_contained: bool,
    stop: &CancellationToken,
) -> Vec<String> {
    let mut lines = vec![format!("Date: {}", chrono::Local::now().format("%A %Y-%m-%d"))];
    let scope = Scope { read_only: true, ..Scope::default() };
    let Some(view) = sandbox.view(scope.clone()).or_log() else { return lines };
    let kinds = kinds_here(&view);
    let may_run = is_contained && may_run_unasked(workspace);
    let said = may_run
        .then(|| ask(sandbox, scope, &script(&kinds, workspace), workspace, stop))
        .flatten()
        .unwrap_or_default();
    let tagged = |tag: &'static str| said.lines().filter_map(move |line| line.strip_prefix(tag));
    let programs: Vec<&str> = tagged("program ").collect();
    let versions = tagged("version ").filter(|it| it.contains(|c: char| c.is_ascii_digit()));
    let toolchains = versions.chain(programs.iter().copied()).map(str::to_owned).collect();
    let files = Readable::new("read_file", &view);
    let commands =
        kinds.iter().filter_map(|(kind, file)| kind.commands(file, &files, &programs)).collect();
    let lists = [
        ("Git", git(&tagged("git ").collect::<Vec<_>>(), &view), GIT_ROOM),
        ("Here", top_of_tree(&view), TREE_ROOM),
        ("Toolchains", toolchains, TOOLS_ROOM),
        ("To build and test, going by its files", commands, COMMANDS_ROOM),
    ];
    let lists = lists.into_iter().filter(|(_, items, _)| !items.is_empty());
    lines.extend(lists.map(|(label, items, room)| format!("{label}: {}", fitted(&items, room))));
    lines
}

/// As many items as there is room for, made harmless, and a count of the rest.
fn fitted(items: &[String], room: usize) -> String {
    let mut text = String::new();
    for (number, item) in items.iter().enumerate() {
        let item = inert(&scrub::output(item)).replace(['\n', '\t'], " ").replace('<', "‹");
        let item = clipped(&item, room / 2);
        if text.len() + item.len() + ", and 99999 more".len() > room {
            return format!("{text}and {} more", items.len() - number);
        }
        text += &format!("{item}, ");
    }
    text.trim_end_matches(", ").to_owned()
}

/// Each kind of project that the working folder is, with the file that says so.
fn kinds_here(view: &View) -> Vec<(&'static Kind, &'static str)> {
    let mut groups = BTreeSet::new();
    let found = TABLE.kinds.iter().filter_map(|kind| {
        let file =
            kind.files.iter().find(|name| view.open(&view.workspace.folder.join(name)).is_ok())?;
        Some((kind, file.as_str()))
    });
    found.filter(|(kind, _)| kind.group.as_ref().is_none_or(|group| groups.insert(group))).collect()
}

/// Each line that it prints starts with a tag. The slow parts run side by side.
fn script(kinds: &[(&Kind, &str)], workspace: &Workspace) -> String {
    let programs = TABLE.programs.join(" ");
    let mut script = format!(
        "exec 2>/dev/null; for it in {programs}; do type -P $it >/dev/null && echo \"program $it\"; done; "
    );
    for command in kinds.iter().filter_map(|(kind, _)| kind.version.as_ref()) {
        // Node's answer is a bare number.
        let name = command.split(' ').next().unwrap_or_default();
        script += &format!(
            "{{ it=$({command}); [[ $it == v* ]] && it=\"{name} $it\"; it=${{it%%$'\\n'*}}; echo \"version ${{it%% (*}}\"; }} & "
        );
    }
    if workspace.folder.ancestors().any(|folder| folder.join(".git").exists()) {
        script += r#"git --no-optional-locks -c core.quotePath=off -c color.status=never status --short --branch | { for ((n = 0; n <= 1000; n++)); do IFS= read -r it || break; echo "git $it"; done; echo "git end"; }; "#;
    }
    script + "wait"
}

fn ask(
    sandbox: &Sandbox,
    scope: Scope,
    script: &str,
    workspace: &Workspace,
    stop: &CancellationToken,
) -> Option<String> {
    let (output, streams) = process::streams(None).or_log()?;
    let invocation =
        Invocation::new(process::bash(&[script]).or_log()?, workspace.folder.clone(), streams);
    let launch = Launch::new(scope, invocation, Role::Observer)
        .adjusting(|plan: &mut Plan| plan.environment.set_unattended());
    let (process, _) = sandbox.launch(launch).or_log()?;
    let mut said = Vec::new();
    process.killed_by(stop).wait(Some(output), Some(PATIENCE), stop, &mut |bytes| {
        said.extend(&bytes[..bytes.len().min((1_usize << 20).saturating_sub(said.len()))]);
    });
    Some(String::from_utf8_lossy(&said).into_owned())
}

/// From the lines of `git status --short --branch`.
fn git(status: &[&str], view: &View) -> Vec<String> {
    let [head, changes @ .., "end"] = status else {
        return Vec::from_iter(view.workspace.branch().map(|branch| format!("on {branch}")));
    };
    let head = head.trim_start_matches("## ");
    let branch = match head.strip_prefix("No commits yet on ") {
        Some(name) => format!("on {name} with no commit yet"),
        None => format!("on {head}"),
    };
    let state = match changes.len() {
        0 => "clean".to_owned(),
        1000.. => "1000 or more uncommitted changes".to_owned(),
        count => counted(count, "uncommitted change"),
    };
    let listed = Readable::new("list_files", view);
    let is_shown = |change: &&&str| {
        let mut names = change.get(3..).unwrap_or_default().split(" -> ");
        names.all(|name| !name.starts_with('"') && listed.has(&view.workspace.folder.join(name)))
    };
    let named = changes.iter().take(20).filter(is_shown).map(|it| clipped(it.trim(), MAX_NAME));
    [branch, state].into_iter().chain(named.take(6)).collect()
}

/// The names in the working folder. Dot files come last, and what git ignores is left out.
fn top_of_tree(view: &View) -> Vec<String> {
    let folder = &view.workspace.folder;
    let Ok(Node::File(handle)) = view.open(folder) else { return Vec::new() };
    let listed = Readable::new("list_files", view);
    let ignored = view.ignore_rules(folder);
    let mut entries = handle.entries().unwrap_or_default();
    entries.retain(|(name, kind)| {
        name != ".git" && !ignored.matched(folder.join(name), kind.is_dir()).is_ignore()
    });
    entries.sort_by_key(|(name, kind)| {
        (name.as_encoded_bytes().starts_with(b"."), !kind.is_dir(), name.clone())
    });
    // A folder can hold a million names, and each look at the rules costs system calls.
    let rest = entries.split_off(entries.len().min(MAX_LOOKED_AT)).len();
    entries.retain(|(name, _)| listed.has(&folder.join(name)));
    let names = entries.iter().map(|(name, kind)| {
        format!(
            "{}{}",
            clipped(&name.to_string_lossy(), MAX_NAME),
            if kind.is_dir() { "/" } else { "" }
        )
    });
    let more = (rest > 0 && !entries.is_empty()).then(|| format!("over {MAX_LOOKED_AT} names"));
    more.into_iter().chain(names).collect()
}

impl Kind {
    /// `None` if the project's files name no check of this kind.
    fn commands(&self, file: &str, files: &Readable, programs: &[&str]) -> Option<String> {
        let folder = &files.view.workspace.folder;
        let text = |name: &str| files.text(&folder.join(name)).unwrap_or_default();
        let checks = |names: Vec<&str>| {
            let is_plain = |name: &&str| {
                name.chars().all(|it| it.is_ascii_alphanumeric() || ":-_".contains(it))
            };
            let mut names: Vec<&str> = names
                .into_iter()
                .filter(is_plain)
                .filter(|name| CHECKING.iter().any(|it| name.starts_with(it)))
                .collect();
            names.sort_by_key(|name| !CHECKING.contains(name));
            names.dedup();
            names.truncate(6);
            let (first, others) = names.split_first()?;
            let others = (!others.is_empty()).then(|| format!(" (also {})", others.join(", ")));
            Some(format!("{first}{}", others.unwrap_or_default()))
        };
        let Some((start, rest)) = self.commands.split_once('{') else {
            return Some(self.commands.clone());
        };
        let filled = match rest {
            "scripts}" => {
                let manifest: serde_json::Value =
                    serde_json::from_str(text("package.json").trim_start_matches('\u{feff}'))
                        .ok()?;
                let scripts =
                    checks(manifest["scripts"].as_object()?.keys().map(String::as_str).collect())?;
                let is_installed =
                    folder.join("node_modules").is_dir() || folder.join(".pnp.cjs").exists();
                let needs_install = !is_installed
                    && ["dependencies", "devDependencies"]
                        .iter()
                        .any(|it| manifest.get(it).is_some());
                format!(
                    "{scripts}{}",
                    if needs_install { " (nothing is installed yet)" } else { "" }
                )
            }
            "targets}" => checks(
                text(file).lines().filter_map(|line| Some(line.split_once(':')?.0)).collect(),
            )?,
            _ if folder.join("manage.py").exists() => "manage.py test".to_owned(),
            _ => {
                let settings = [
                    "pyproject.toml",
                    "setup.cfg",
                    "tox.ini",
                    "requirements.txt",
                    "requirements-dev.txt",
                ];
                let has_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"]
                    .iter()
                    .any(|it| folder.join(it).exists())
                    || settings.iter().any(|it| text(it).contains("pytest"))
                    || programs.contains(&"pytest");
                if has_pytest { "-m pytest" } else { "-m unittest" }.to_owned()
            }
        };
        let runner = start.split(' ').next().unwrap_or_default();
        let is_missing = TABLE.programs.iter().any(|it| it == runner)
            && !programs.is_empty()
            && !programs.contains(&runner);
        let remark = is_missing.then(|| format!(" (but {runner} is missing)"));
        Some(format!("{start}{filled}{}", remark.unwrap_or_default()))
    }
}
