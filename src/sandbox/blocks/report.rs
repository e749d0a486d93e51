//! Puts into words what the sandbox did to a command.

use std::path::Path;

use super::command_text;
use super::differences::closed_paths_met;
use crate::planner::{Node, View};
use crate::sandbox::jail::wire::Limit;
use crate::sandbox::process;
use crate::sandbox::process::finished::{Cut, Finished};
use crate::workspace::Workspace;
use crate::workspace::locations::TEMPORARY;

/// Why the command was ended, naming the setting.
pub fn cut(cut: &Cut, workspace: &Workspace) -> String {
    let limits = workspace.settings.sandbox.limits;
    match cut {
        Cut::Stopped => "interrupted by the user".to_owned(),
        Cut::Time(limit) => format!("timed out: ended at its time limit of {} s", limit.as_secs()),
        Cut::Limit(Limit::Processes) => format!(
            "ended at the limit of {} processes and threads (sandbox.limits.processes)",
            limits.processes
        ),
        Cut::Limit(Limit::Memory) => format!(
            "ended at the limit of {} MB of memory (sandbox.limits.memory_mb)",
            process::memory_limit_mb(workspace)
        ),
        Cut::Fault(why) => format!("stopped: {why}"),
    }
}

/// A line for each temporary folder that is full.
pub fn full_folders(view: &View) -> Vec<String> {
    let is_full = |folder: &&&str| match view.open(Path::new(folder)) {
        Ok(Node::File(handle)) => {
            nix::sys::statvfs::fstatvfs(&handle).is_ok_and(|space| space.blocks_available() == 0)
        }
        _ => false,
    };
    let size = view.workspace.settings.sandbox.limits.tmp_mb;
    TEMPORARY
        .iter()
        .filter(is_full)
        .map(|folder| {
            format!("{folder} is full, at its limit of {size} MB (sandbox.limits.tmp_mb)")
        })
        .collect()
}

/// For a command whose output nobody has read: if it failed, a line for each closed path that its scripts name.
pub fn closed_in_scripts(view: &View, finished: &Finished, line: &str) -> Vec<String> {
    if !finished.has_failed() {
        return Vec::new();
    }
    let text = command_text::with_scripts(line, &view.workspace.folder, view);
    let paths = closed_paths_met(view, finished, "", &text);
    let shown = paths.iter().map(|path| view.workspace.dirs.show(path));
    shown
        .map(|path| {
            format!("its script names {path}, which is closed; sandbox.read_roots opens it")
        })
        .collect()
}
