//! The settings files of Claude Code and Codex, which Backstay calls its *peers*. It takes their hooks,
//! and whatever in them restricts. Nothing in them allows anything here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::jsonc::{self, JsonError};

const USERS: [&str; 3] = [".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"];
/// A project has the same files, and this one.
const LOCAL: &str = ".claude/settings.local.json";

pub struct PeerSettings {
    pub file: PathBuf,
    pub is_projects: bool,
    pub json: Result<Value, Unreadable>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Json(#[from] JsonError),
    /// The parser's own message would quote the line, which may hold a token.
    #[error("it is not TOML: line {line}: {cause}")]
    Toml { line: usize, cause: String },
}

/// A JSON or TOML file, by its ending. `None` if it is not there.
pub fn parse(file: &Path) -> Result<Option<Value>, Unreadable> {
    if file.extension().is_none_or(|ending| ending != "toml") {
        return Ok(jsonc::read(file)?.map(Value::Object));
    }
    let Some(text) = super::file::read(file).map_err(JsonError::from)? else { return Ok(None) };
    let mut tree: Value = toml::from_str(&text).map_err(|error| Unreadable::Toml {
        line: text[..error.span().unwrap_or_default().start].split('\n').count(),
        cause: error.message().to_owned(),
    })?;
    // Codex keeps its own trust in hooks among them.
    tree.get_mut("hooks").and_then(Value::as_object_mut).map(|it| it.shift_remove("state"));
    Ok(Some(tree))
}

impl PeerSettings {
    /// Those that exist: the user's own, then those from the project's top down to the working folder.
    pub fn read(home: &Path, project: &Path, working: &Path) -> Vec<Self> {
        let users = USERS.iter().map(|name| (home.join(name), false));
        let folders: BTreeSet<&Path> =
            working.ancestors().filter(|it| it.starts_with(project)).chain([project]).collect();
        let projects = folders.into_iter().filter(|folder| *folder != home).flat_map(|folder| {
            USERS.iter().chain(&[LOCAL]).map(move |name| (folder.join(name), true))
        });
        let read = |(file, is_projects): (PathBuf, bool)| {
            Some(Self { json: parse(&file).transpose()?, file, is_projects })
        };
        users.chain(projects).filter_map(read).collect()
    }

    /// Codex's switch, under its new name or its old one.
    pub fn has_hooks_off(&self) -> bool {
        self.get("/features/hooks").or(self.get("/features/codex_hooks")) == Some(&false.into())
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
