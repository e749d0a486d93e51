//! Answers a wrapped program's question whether to trust the folder, where it could not save the answer.

use serde_json::Value;

use super::scripts::objects;
use crate::cli::{input, terminal};
use crate::config::FolderTrust;
use crate::workspace::Workspace;

/// The arguments that give the trust, if it is to be given. `settings` are the user's own for the program.
pub fn arguments(
    trust: &FolderTrust,
    name: &str,
    settings: &[Value],
    workspace: &Workspace,
) -> Vec<String> {
    let folders = Vec::from_iter(
        workspace.folder.ancestors().take_while(|it| it.starts_with(&workspace.project.path)),
    );
    let keys = Vec::from_iter(settings.iter().flat_map(objects).flat_map(|object| object.keys()));
    let is_decided = folders
        .iter()
        .chain([&workspace.origin()])
        .any(|folder| keys.iter().any(|key| *folder == *key));
    let with_settings = folders.iter().rev().find(|folder| folder.join(&trust.settings).exists());
    let is_agreed = |folder: &&std::path::Path| {
        let settings = workspace.dirs.show(&folder.join(&trust.settings));
        let question = format!(
            "{settings} can make {name} run code, which can read its log-in. Trust it for this run?"
        );
        terminal::has_terminal() && input::agrees(&question) == Some(true)
    };
    if is_decided || with_settings.is_some_and(|folder| !is_agreed(folder)) {
        return Vec::new();
    }
    let quoted = Value::from(with_settings.copied().unwrap_or(&workspace.folder).to_string_lossy())
        .to_string();
    trust.arguments.iter().map(|argument| argument.replace("$FOLDER", &quoted)).collect()
}
