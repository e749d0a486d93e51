//! Refuses a prompt for `exec` that starts with a slash command which it cannot run.

use std::path::Path;

use crate::problem::Problem;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::tools::Toolbox;
use crate::tools::extensions::Extensions;
use crate::tools::knowledge::Library;
use crate::tui;
use crate::workspace::{Folder, Workspace};

/// A Markdown command passes, and so does a path: `/api/users` by its form, and `/tmp` since it exists.
pub fn check(prompt: &str, workspace: &Workspace) -> Result<(), Problem> {
    let word = prompt.split(char::is_whitespace).next().unwrap_or_default();
    let is_for_screen = tui::has_command(word);
    if !tui::is_command_word(word) || (!is_for_screen && Path::new(word).exists()) {
        return Ok(());
    }
    let known = markdown_commands(workspace)?;
    if known.iter().any(|command| command == word) {
        return Ok(());
    }
    let known = known.join(", ");
    Err(if is_for_screen {
        Problem::usage(format!("{word} works only at the screen, and not in exec")).fix(format!(
            "type it in `backstay`, or look for a subcommand in `backstay --help`; exec has {known}"
        ))
    } else if !workspace.settings.instructions.enabled {
        Problem::usage(format!("there is no command {word}, and no Markdown command is read"))
            .fix(format!("exec has {known}; others need instructions.enabled, which is off"))
    } else {
        Problem::usage(format!("there is no command {word}"))
            .fix(format!("exec has {known}; to send this as text, put a word before it"))
    })
}

/// Each with its slash. A project's files are read under its masks, which takes a sandbox's plan.
fn markdown_commands(workspace: &Workspace) -> Result<Vec<String>, Problem> {
    let store = Store::peek(&workspace.dirs.data)?;
    let sandbox = Sandbox::start(workspace.clone(), Folder::temporary()?, store)?;
    let toolbox = Toolbox::new(sandbox, drop);
    let shelf = Extensions::read(&Library::new(&toolbox, workspace), workspace).shelf;
    Ok(shelf.all_for_user().into_keys().map(|name| format!("/{name}")).collect())
}
