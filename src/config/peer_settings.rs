//! The settings files of Claude Code and Codex, which Backstay calls its *peers*. It takes their hooks,
//! and whatever in them restricts. Nothing in them allows anything here.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::jsonc::{self, JsonError};

const USERS: [&str; 2] = [".claude/settings.json", ".codex/hooks.json"];
const PROJECTS: [&str; 3] =
    [".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json"];

pub struct PeerSettings {
    pub file: PathBuf,
    pub is_projects: bool,
    pub json: Result<Value, JsonError>,
}

impl PeerSettings {
    /// Those that exist, the user's own first.
    pub fn read(home: &Path, project: &Path) -> Vec<Self> {
        let users = USERS.iter().map(|name| (home.join(name), false));
        let projects = PROJECTS.iter().filter(|_| project != home);
        let read = |(file, is_projects): (PathBuf, bool)| {
            let json = jsonc::read(&file).transpose()?.map(Value::Object);
            Some(Self { file, is_projects, json })
        };
        users.chain(projects.map(|name| (project.join(name), true))).filter_map(read).collect()
    }

    /// `pointer` is a JSON pointer, such as `/permissions/deny`.
    pub fn get(&self, pointer: &str) -> Option<&Value> {
        self.json.as_ref().ok()?.pointer(pointer).filter(|value| !value.is_null())
    }

    /// For a switch that restricts, which any value but `false` turns on.
    pub fn is_on(&self, pointer: &str) -> bool {
        self.get(pointer).is_some_and(|value| *value != false && *value != "false")
    }

    /// The items of a list. A single value is a list of one.
    pub fn list(&self, pointer: &str) -> Vec<String> {
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        match self.get(pointer) {
            Some(Value::Array(items)) => items.iter().map(text).collect(),
            single => single.map(text).into_iter().collect(),
        }
    }
}
