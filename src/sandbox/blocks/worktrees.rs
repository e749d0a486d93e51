//! Names what a command could not do to the other worktrees of its repository.

use std::path::{Path, PathBuf};

use super::block::Block;
use crate::fs::files;
use crate::planner::View;
use crate::planner::worktrees::all;
use crate::sandbox::process::finished::Finished;
use crate::workspace::worktree;

/// What to ask for in place of a blocked path. Git needs all of a bare repository, or of the one around a
/// project, and would otherwise be granted one file after another.
pub fn to_open_for<'a>(view: &'a View, blocked: &'a Path) -> &'a Path {
    let around =
        view.workspace.repository_around().filter(|top| blocked.starts_with(top.join(".git")));
    let bare = || {
        let has_worktree = |folder: &&Path| folder.join(".git").exists();
        let mut above = blocked.ancestors().take_while(|folder| !has_worktree(folder));
        above.find(|folder| !folder.ends_with(".git") && worktree::is_git_dir(folder))
    };
    around
        .or_else(bare)
        .filter(|_| !view.plan.at(blocked).1.access.is_protected())
        .unwrap_or(blocked)
}

pub fn differences(view: &View, finished: &Finished, output: &str) -> Vec<Block> {
    let mut found = added_in_private(view, finished);
    if output.contains("fatal: failed to move") && output.contains("cross-device link") {
        let what = "a rename from one write root to another".to_owned();
        let way_on =
            "Move the folder with `mv`, and then run `git worktree repair` with its new path";
        found.push(Block::saying(what, "a rename".into(), way_on));
    }
    found
}

/// A remark for each worktree that the call added where the user has no such folder.
fn added_in_private(view: &View, finished: &Finished) -> Vec<Block> {
    let is_new = |git_dir: &Path| {
        let link = git_dir.join("gitdir").metadata();
        link.is_ok_and(|link| files::changed_at(&link) >= finished.started_at)
    };
    let is_private = |top: &Path| !top.exists() && view.open_as_command(top).is_ok();
    let added = all(view).into_iter().filter(|(git_dir, top)| is_new(git_dir) && is_private(top));
    let remark = |(_, top): (PathBuf, PathBuf)| {
        let shown = view.workspace.dirs.show(&top);
        let what = format!(
            "the worktree {shown} exists only in this conversation, and the user's git lists it all the same"
        );
        let way_on = "Remove it with `git worktree remove` when you are done";
        Block::saying(what, format!("worktree {shown}"), way_on).into_remark()
    };
    added.map(remark).collect()
}
