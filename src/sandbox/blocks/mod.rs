//! Names what the sandbox kept from a command, and the `needs` that would open it, so that the
//! model asks for the narrowest grant and does not improvise. Start at `find`, which runs once a
//! command has ended.
//!
//! Refused writes come from `from_journal`, so one is named even if the program hid the error.
//! Those that would fail outside too are left out, as are the paths of the `noise` table in
//! `assets/paths.toml`. `from_output` is the fallback, and `differences` names what changed a
//! result though nothing was refused.

pub mod block;
pub mod command_text;
pub mod differences;
mod from_journal;
mod from_output;
mod mentions;
pub mod report;
#[cfg(test)]
mod tests;
mod worktrees;

use std::path::Path;

pub use block::Block;
use block::{MAX_NAMED, Need, WayOn};
use differences::lacks_its_start;
pub use from_journal::{final_name, seen_write};
use from_output::Complaints;
pub use from_output::has_refused_write;

use super::process::finished::Finished;
use crate::planner::View;
use crate::policy::exit::Grant;

/// All that differed from a run outside, and that the command's caller should hear of.
pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    if view.workspace.is_disposable() {
        return Vec::new();
    }
    let mut blocks = Vec::from_iter(finished.seen.refused.iter().map(|(exit, why)| {
        let resource =
            exit.grant.resource(|path| view.workspace.dirs.show(path)).unwrap_or_default();
        let (what, brief) = match exit.grant {
            Grant::Loss(_) => (
                format!("a change to {resource} that undo could not take back"),
                format!("the loss of {resource}"),
            ),
            Grant::Hooks(_) => {
                (format!("installing git hooks in {resource}"), format!("write {resource}"))
            }
            _ => (resource.clone(), resource),
        };
        Block::new(
            if why.names_exit() && !matches!(exit.grant, Grant::Loss(_)) {
                why.to_string()
            } else {
                format!("{what}: {why}")
            },
            brief,
            WayOn::Refused,
        )
    }));
    // What a refusal made the program say must not be taken for another block.
    let is_explained = !blocks.is_empty() || !finished.seen.kept_from_commit.is_empty();
    let complaints = if is_explained { "" } else { output };
    blocks.extend(refused_by_kernel(view, finished, command, complaints));
    blocks.extend(worktrees::differences(view, finished, output));
    for difference in differences::find(view, finished, command, output) {
        if !blocks.iter().any(|known| known.covers(&difference)) {
            blocks.push(difference);
        }
    }
    blocks
}

/// The sockets, writes and ports that the kernel refused. Programs try many things that they can do
/// without, so one that succeeded hears only of what it complained about or was meant to do.
fn refused_by_kernel(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    for socket in &finished.blocked_sockets {
        if finished.has_failed() || output.contains(socket) || command.contains(socket) {
            let what = format!("a connection to {socket}, on which nothing in the sandbox listens");
            blocks.push(Block::needing(what, Need::Sockets, socket));
        }
    }
    blocks.extend(refused_writes(view, finished, command, output));
    blocks.extend(from_output::host_servers(view, finished, command, output));
    blocks
}

/// The journal names the writes that it heard. The output is read only for what it cannot hear.
fn refused_writes(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let complaints = Complaints::in_output(output);
    let heard = from_journal::blocked_writes(view, finished, command, output, &complaints);
    let heard_at: Vec<&Path> = heard.iter().map(|(start, _)| start.as_path()).collect();
    let mut blocks = complaints.blamed_regions(view, &heard_at);
    for (_, block) in heard {
        if blocks.len() < 2 * MAX_NAMED && !blocks.iter().any(|known| known.brief == block.brief) {
            blocks.push(block);
        }
    }

    // The remark on the missing variable explains such a write better.
    let mut writes = finished.blocked_writes.iter().flatten();
    let is_astray = writes.any(|write| lacks_its_start(view, command, write.path.as_ref()));
    if blocks.is_empty() && !is_astray {
        blocks.extend(complaints.read_only_write(view));
    }
    blocks
}
