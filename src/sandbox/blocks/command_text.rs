//! The text of a command as far as it can be seen before it runs: its line, and the scripts that the
//! line names. It only steers conveniences, such as which key to offer, and never a protection.

use std::path::Path;

use crate::planner::View;
use crate::sandbox::launch::{COMMAND_VARIABLE, Invocation};

/// These run the scripts of `package.json`.
const SCRIPT_RUNNERS: [&str; 4] = ["npm", "pnpm", "yarn", "--run"];
const MOST_SCRIPTS: usize = 8;

/// The line, and then each script, on lines of their own.
pub fn read(invocation: &Invocation, view: &View) -> String {
    let line = match view.plan.environment.get(COMMAND_VARIABLE) {
        Some(command) => command.to_owned(),
        None => invocation.arguments.join(" ".as_ref()),
    };
    with_scripts(&line.to_string_lossy(), &invocation.folder, view)
}

/// Like `read`, for a line that runs in `folder`.
pub fn with_scripts(line: &str, folder: &Path, view: &View) -> String {
    let words = line.split(|it: char| it.is_whitespace() || "\"'`;|&()".contains(it));
    let named = words.filter_map(|word| match word {
        _ if SCRIPT_RUNNERS.contains(&word) => Some("package.json"),
        "make" => Some("Makefile"),
        _ => is_script(word).then_some(word),
    });
    let scripts = named.take(MOST_SCRIPTS).filter_map(|name| view.read_small(&folder.join(name)));
    let mut text = line.to_string();
    for script in scripts {
        text.push('\n');
        text.push_str(&String::from_utf8_lossy(&script));
    }
    text
}

fn is_script(word: &str) -> bool {
    word.starts_with("./") || [".sh", ".js", ".cjs", ".mjs"].iter().any(|end| word.ends_with(end))
}
