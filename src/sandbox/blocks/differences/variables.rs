//! Names the user's variables that a command wanted and did not get.

use std::path::Path;

use crate::planner::View;
use crate::policy::environment::leads_to_host;
use crate::sandbox::blocks::block::{Block, MAX_NAMED};
use crate::sandbox::process::finished::Finished;

const RUNTIME_FOLDER: &str = "XDG_RUNTIME_DIR";

pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    if !(finished.has_failed() || command.contains('$')) {
        return Vec::new();
    }
    let has_strayed = || {
        let mut writes = finished.blocked_writes.iter().flatten();
        writes.any(|write| lacks_its_start(view, command, write.path.as_ref()))
    };
    let is_wanted = |name: &String| {
        let is_expanded = expansions(name).iter().any(|form| mentions_variable(command, form));
        let is_mentioned = || [command, output].iter().any(|text| mentions_variable(text, name));
        match leads_to_host(name) {
            // Scripts probe for a desktop or an agent, and do without. Other blocks tell how to reach one.
            true => is_expanded && (finished.has_failed() || has_strayed()),
            false => is_expanded || (finished.has_failed() && is_mentioned()),
        }
    };
    let block = |name: String| {
        let way_on = match leads_to_host(&name) {
            true if name == RUNTIME_FOLDER => "Set it to a folder in /tmp or $SCRATCH".to_owned(),
            true => "It leads to something on the host that the sandbox cannot reach".to_owned(),
            false => format!(
                "Only the user can let it in, with sandbox.env_keep = [{name:?}] in the config or by `backstay secret set {name}`"
            ),
        };
        Block::saying(
            format!("the variable {name}, which the user has set and commands do not get"),
            format!("variable {name}"),
            &way_on,
        )
    };
    withheld(view).into_iter().filter(is_wanted).take(MAX_NAMED).map(block).collect()
}

/// Whether the path is what is left of one that starts with a withheld variable, as `/x` is of `$FOLDER/x`.
pub fn lacks_its_start(view: &View, command: &str, path: &Path) -> bool {
    let Some(top) = path.iter().nth(1).filter(|_| command.contains('$')) else { return false };
    let unquoted = command.replace(['"', '}'], "");
    let mut starts = withheld(view).into_iter().flat_map(|name| expansions(&name));
    starts.any(|start| unquoted.contains(&format!("{start}/{}", top.display())))
}

fn withheld(view: &View) -> Vec<String> {
    let passed = view.workspace.variables.contained(&view.workspace.settings.sandbox);
    let withheld = view.workspace.variables.withheld_from(&passed);
    withheld.filter(|name| view.plan.environment.get(name).is_none()).collect()
}

fn expansions(name: &str) -> [String; 2] {
    [format!("${name}"), format!("${{{name}")]
}

fn mentions_variable(text: &str, name: &str) -> bool {
    let is_part = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(name).any(|(at, _)| {
        let after = &text[at + name.len()..];
        // The line may set it itself.
        (name.starts_with('$') || !text[..at].ends_with(is_part))
            && !after.starts_with(is_part)
            && !after.starts_with('=')
    })
}
