//! Names what a command found otherwise than it would have outside, where no write was refused: a mask
//! that it read, a closed folder, a variable that it lacked, the private `/tmp` and home layer, a refused namespace.
//! A command that succeeded hears only of what has changed its result.
//!
//! Start at `find`, which asks each file of this folder in turn.

mod closed;
mod home;
mod masks;
mod variables;

pub use closed::closed_paths_met;
pub use variables::lacks_its_start;

use super::block::{Block, MAX_NAMED, Need};
use super::mentions::paths_in;
use crate::planner::View;
use crate::sandbox::process::finished::Finished;

pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let mut found = masks::find(view, finished, command, output);
    found.extend(variables::find(view, finished, command, output));
    found.extend(home::find(view, finished, command, output));
    found.extend(closed::find(view, finished, command, output));
    if finished.has_failed() {
        found.extend(temporary_files(view, [command, output]));
        found.extend(finished.wanted_namespace.then(namespace));
        found.extend((output.contains("ERR_ACCESS_DENIED") && output.contains("fetch.cjs")).then(|| {
            let what = "Node's permission model refuses the script in NODE_OPTIONS that leads fetch to the proxy";
            Block::saying(what.into(), "the proxy's script".into(), "Run it with `env -u NODE_OPTIONS`")
        }));
    }
    found
}

fn temporary_files(view: &View, texts: [&str; 2]) -> Vec<Block> {
    let mut paths: Vec<&str> = texts
        .into_iter()
        .flat_map(paths_in)
        .filter(|path| view.hides_temporary(path.as_ref()))
        .collect();
    paths.sort_unstable();
    paths.dedup();
    let block = |path: &str| {
        Block::needing(
            format!(
                "the user's {path} is hidden, since the sandbox has temporary folders of its own"
            ),
            Need::Read,
            path,
        )
    };
    paths.into_iter().take(MAX_NAMED).map(block).collect()
}

fn namespace() -> Block {
    let way_on = "It is contained already, so switch its own sandbox off (Chromium: --no-sandbox); if it has no such switch, call shell again with needs.outside";
    Block::saying(
        "a user namespace, which the program wanted for a sandbox of its own".into(),
        "a user namespace".into(),
        way_on,
    )
}
