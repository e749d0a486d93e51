//! Finds the scripts that a user keeps in a wrapped program's state, which no table can name.
//!
//! The program may have made what is found here, in an earlier run. So a link is held in its place, and never
//! followed as one of the table's floors is.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::planner::protections::matches_of;
use crate::policy::command::Line;
use crate::workspace::Workspace;
use crate::workspace::wrapped::Wrapped;

const SCRIPTS: &str = "*.{sh,bash,py,js,mjs,cjs,ts,rb,pl}";

/// Makes floors of them, and of what the table's patterns have `matched`. Gives the targets of the links that are
/// the user's: those within a floor, and those that the settings name.
pub fn protect(paths: &mut Wrapped, mut matched: Vec<PathBuf>, settings: &[Value]) -> Vec<PathBuf> {
    let named =
        Vec::from_iter(paths.state.iter().flat_map(|folder| named_in_commands(folder, settings)));
    let within_floors = paths.floors.iter().flat_map(|floor| matches_of(&floor.join("*")));
    let users = within_floors.chain(named.iter().cloned()).filter(|it| it.is_symlink());
    let linked = users.filter_map(|link| link.canonicalize().ok()).collect();
    matched.extend(paths.state.iter().flat_map(|folder| matches_of(&folder.join(SCRIPTS))));
    for path in matched.into_iter().chain(named) {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => paths.links.push(path),
            Ok(_) => paths.floors.push(path),
            Err(_) => {}
        }
    }
    linked
}

/// Each object in a tree, the tree's own too.
pub fn objects(tree: &Value) -> Vec<&serde_json::Map<String, Value>> {
    let below: Vec<&Value> = match tree {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    tree.as_object().into_iter().chain(below.into_iter().flat_map(objects)).collect()
}

/// The commands of the hooks, servers and status lines in the settings. An argument in a list counts as a line.
fn command_lines(settings: &[Value]) -> Vec<&str> {
    let is_command = |key: &str| ["command", "args", "notify", "apiKeyHelper"].contains(&key);
    let commands = settings.iter().flat_map(objects).flatten().filter(|(key, _)| is_command(key));
    let parts =
        commands.flat_map(|(_, it)| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    parts.filter_map(Value::as_str).collect()
}

/// What those commands name elsewhere. A hook that guards must not fail to start, since the call would then pass.
pub fn named_elsewhere(settings: &[Value], workspace: &Workspace) -> Vec<PathBuf> {
    let lines = command_lines(settings);
    let words = Vec::from_iter(lines.iter().flat_map(|line| Line::read(line).words));
    workspace.needed_by_hook(words.iter().map(String::as_str).chain(lines))
}

/// The entries of a state folder that a command in the settings names, as a status line's does its script.
fn named_in_commands(folder: &Path, settings: &[Value]) -> Vec<PathBuf> {
    let commands = Value::from(command_lines(settings)).to_string();
    let start = format!("{}/", folder.file_name().unwrap_or_default().display());
    let ends_name = |c: char| c.is_whitespace() || "/\\\"';&|)".contains(c);
    let names = commands.split(&start).skip(1).filter_map(|rest| rest.split(ends_name).next());
    let scripts = |folder: &Path| matches_of(&folder.join(SCRIPTS));
    let beside = scripts(folder);
    // A log or a folder of state that a hook is told to write stays writable.
    let runs = |path: &PathBuf| match path.is_dir() {
        true => scripts(path).iter().any(|it| it.exists()),
        false => path.extension().is_none() || beside.contains(path),
    };
    names
        .filter(|name| !["", ".", ".."].contains(name))
        .map(|name| folder.join(name))
        .filter(runs)
        .collect()
}
