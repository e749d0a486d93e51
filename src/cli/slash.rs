//! Refuses a prompt for `exec` that starts with a slash command which it cannot run.

use std::path::Path;

use super::findings;
use crate::problem::Problem;
use crate::protocol::slash::{is_command_word, split};
use crate::tools::extensions::Extensions;
use crate::tools::mcp::catalog;
use crate::tui;
use crate::workspace::Workspace;

const MAX_NAMED: usize = 20;

/// A Markdown command or a server's prompt passes, and so does a path:
/// `/api/users` by its form, and `/tmp` since it exists.
pub fn check(prompt: &str, workspace: &Workspace) -> Result<(), Problem> {
    let (word, _) = split(prompt);
    let is_for_screen = tui::has_command(word);
    if !is_command_word(word) || (!is_for_screen && Path::new(word).exists()) {
        return Ok(());
    }
    if catalog::list(workspace).iter().any(|server| server.prompt_in(&word[1..]).is_some()) {
        return Ok(());
    }
    let shelf = findings::with_library(workspace, Extensions::read)?.shelf;
    if let Some(why) = shelf.broken().remove(&word[1..]) {
        return Err(Problem::usage(format!("{word} cannot run, since {why}")));
    }
    let known: Vec<String> =
        shelf.all_for_user().into_keys().map(|name| format!("/{name}")).collect();
    if known.iter().any(|command| command == word) {
        return Ok(());
    }
    let known = match known.len().saturating_sub(MAX_NAMED) {
        0 => known.join(", "),
        more => format!(
            "{}, and {more} more that `backstay status` lists",
            known[..MAX_NAMED].join(", ")
        ),
    };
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
