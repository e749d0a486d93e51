//! Answers a wrapped program's question whether to trust the folder, where it could not save the answer.

use std::path::Path;

use serde_json::Value;

use super::scripts::objects;
use crate::cli::{input, terminal};
use crate::config::Assistant;
use crate::workspace::Workspace;

/// Adds the arguments and variables that give the trust, if it is to be given. `settings` are the user's own.
pub fn give(assistant: &mut Assistant, settings: &[Value], workspace: &Workspace) {
    let Some(trust) = assistant.trust.take() else { return };
    let folders = Vec::from_iter(workspace.folders_up_from(&workspace.folder));
    let is_decided = |key: &String| folders.contains(&Path::new(key)) || workspace.origin() == key;
    if settings.iter().flat_map(objects).flat_map(|object| object.keys()).any(is_decided) {
        return;
    }
    let with_settings =
        folders.iter().rev().copied().find(|folder| folder.join(&trust.settings).exists());
    if let Some(folder) = with_settings {
        let own = workspace.dirs.show(&folder.join(&trust.settings));
        let question = format!(
            "{own} can make {} run code, which can read its log-in. Trust it for this run?",
            assistant.name
        );
        if !terminal::has_terminal() || input::agrees(&question) != Some(true) {
            return;
        }
    }
    let quoted =
        Value::from(with_settings.unwrap_or(&workspace.folder).to_string_lossy()).to_string();
    assistant.arguments.extend(trust.arguments.iter().map(|it| it.replace("$FOLDER", &quoted)));
    assistant.env.extend(trust.env);
}
