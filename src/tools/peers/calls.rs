//! A call in the words of Claude Code: `edit_file {path, old, new}` is `Edit {file_path, old_string,
//! new_string}` there.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::config::is_mcp_tool;
use crate::fs::files;
use crate::protocol::Call;
use crate::sync::lock;
use crate::tools::files::patch::{self, Action, Operation};
use crate::tools::mcp::reading;
use crate::tools::toolbox::Toolbox;
use crate::workspace::Workspace;

/// Our tool, and its names there. Events carry the first.
const NAMES: [(&str, &[&str]); 12] = [
    ("shell", &["Bash"]),
    ("read_file", &["Read"]),
    ("write_file", &["Write"]),
    ("edit_file", &["Edit", "MultiEdit"]),
    ("search", &["Grep"]),
    ("list_files", &["Glob", "LS"]),
    ("fetch_url", &["WebFetch"]),
    ("task", &["Agent", "Task"]),
    ("plan", &["TodoWrite"]),
    ("find_symbol", &["LSP"]),
    ("ask_user", &["AskUserQuestion"]),
    ("skill", &["Skill"]),
];

pub fn is_name(name: &str) -> bool {
    NAMES
        .iter()
        .flat_map(|(ours, theirs)| theirs.iter().chain([ours]))
        .any(|it| it.eq_ignore_ascii_case(name))
}

pub struct PeerCall {
    /// The name for events, and then its other names, our own among them.
    pub names: Vec<String>,
    pub input: Value,
    /// What a file tool touches, or where a command starts, on the host.
    pub path: Option<PathBuf>,
}

impl PeerCall {
    /// A patch is one call for each of its files, since a script that guards edits expects one path.
    pub fn all_of(call: &Call, toolbox: &Toolbox, workspace: &Workspace) -> Vec<Self> {
        let operations = patch_text(call).and_then(|text| patch::parse(text).ok());
        let Some(operations) = operations else {
            let mut only = Self::of(&call.tool, &call.arguments, workspace);
            if call.tool == "shell" {
                only.path = Some(lock(&toolbox.shell).folder(workspace));
            } else if is_mcp_tool(&call.tool)
                && let Ok((_, offer)) = toolbox.mcp.find(&call.tool)
            {
                only.names.insert(0, offer.plain_name);
            }
            return vec![only];
        };
        let each = operations.iter().flat_map(as_edits).map(|(tool, arguments)| {
            let mut edit = Self::of(tool, &arguments, workspace);
            edit.names.push(call.tool.clone());
            edit
        });
        each.collect()
    }

    /// An edit as Codex gives it: one whole patch, as `command`.
    pub fn as_patch(call: &Call) -> Option<Self> {
        let text = patch_text(call).map(str::to_owned).or_else(|| edit_as_patch(call))?;
        let names = ["apply_patch", "Edit", "Write", &call.tool].map(str::to_owned).into();
        Some(Self { names, input: json!({"command": text}), path: None })
    }

    pub fn name(&self) -> &str {
        &self.names[0]
    }

    pub fn of(tool: &str, arguments: &Value, workspace: &Workspace) -> Self {
        let theirs = NAMES.iter().find(|(ours, _)| *ours == tool).map_or(&[][..], |it| it.1);
        let mut names: Vec<String> =
            theirs.iter().chain([&tool]).map(|name| (*name).to_owned()).collect();
        let server = arguments["server"].as_str().filter(|_| tool == reading::READER);
        names.extend(server.map(|server| reading::name_in_rules(server, "resources")));
        let mut input = if arguments.is_object() { arguments.clone() } else { json!({}) };
        let written = match tool {
            "read_file" | "write_file" | "edit_file" => arguments["path"].as_str(),
            "search" | "list_files" => arguments["path"].as_str().or(Some(".")),
            _ => None,
        };
        let path = written.map(|written| absolute(written, workspace));
        if let Some(path) = &path {
            let key = if tool.ends_with("_file") { "file_path" } else { "path" };
            input[key] = path.to_string_lossy().into();
        }
        match tool {
            "shell" => input["run_in_background"] = (arguments["background"] == true).into(),
            "task" if arguments["agent"].is_string() => {
                input["subagent_type"] = arguments["agent"].clone()
            }
            "skill" => input["skill"] = arguments["name"].clone(),
            "edit_file" => add_replacements(&mut input, arguments),
            _ => {}
        }
        Self { names, input, path }
    }
}

fn patch_text(call: &Call) -> Option<&str> {
    let text = call.arguments["input"].as_str().or(call.arguments["patch"].as_str());
    text.filter(|_| call.tool == "apply_patch")
}

fn edit_as_patch(call: &Call) -> Option<String> {
    let marked = |mark: char, text: &Value| -> String {
        text.as_str().unwrap_or_default().lines().map(|line| format!("{mark}{line}\n")).collect()
    };
    let given = &call.arguments;
    let (action, lines) = match &*call.tool {
        "write_file" => ("Add", marked('+', &given["content"])),
        "edit_file" => {
            let mut all = json!({});
            add_replacements(&mut all, given);
            (
                "Update",
                format!(
                    "@@\n{}{}",
                    marked('-', &all["old_string"]),
                    marked('+', &all["new_string"])
                ),
            )
        }
        _ => return None,
    };
    let path = given["path"].as_str()?;
    Some(format!("*** Begin Patch\n*** {action} File: {path}\n{lines}*** End Patch"))
}

/// Links are left as they are, as in the peers' own events.
fn absolute(written: &str, workspace: &Workspace) -> PathBuf {
    let mut places = workspace.aliases();
    places.push(("HOME".to_owned(), workspace.dirs.home.clone()));
    let anchored = places.iter().find_map(|(name, root)| {
        let forms = [format!("${name}"), format!("${{{name}}}")];
        forms.iter().find_map(|form| Some(root.join(Path::new(written).strip_prefix(form).ok()?)))
    });
    let path = anchored.unwrap_or_else(|| workspace.on_host(&workspace.dirs.expand(written)));
    files::resolve(&workspace.folder, &path, |_| None).unwrap_or(path)
}

/// A script that reads only `new_string` must see all that a list of edits writes.
fn add_replacements(input: &mut Value, arguments: &Value) {
    let listed = arguments["edits"].as_array().into_iter().flatten();
    let edits: Vec<&Value> = [arguments].into_iter().chain(listed).collect();
    for (ours, theirs) in [("old", "old_string"), ("new", "new_string")] {
        let texts: Vec<&str> = edits.iter().filter_map(|edit| edit[ours].as_str()).collect();
        input[theirs] = texts.join("\n").into();
    }
    input["replace_all"] = edits.iter().any(|edit| edit["all"] == true).into();
}

/// The calls of our other tools that would do the same.
fn as_edits(operation: &Operation) -> Vec<(&'static str, Value)> {
    let path = &operation.path;
    match &operation.action {
        Action::Add(content) => vec![("write_file", json!({"path": path, "content": content}))],
        Action::Delete => vec![("edit_file", json!({"path": path}))],
        Action::Update { move_to, hunks } => {
            let edits = hunks.iter().map(|it| json!({"old": it.old(), "new": it.replacement()}));
            let edits: Value = edits.collect();
            let paths = [path].into_iter().chain(move_to);
            paths.map(|path| ("edit_file", json!({"path": path, "edits": edits}))).collect()
        }
    }
}
