//! Spots the first step by which git would change a worktree that it could not change whole.

use std::path::Path;

use super::path_calls::Attempt;
use super::target::Target;
use crate::policy::kept_worktree::KeptWorktree;

/// What stands in the way of the work that `attempt` begins, if anything does.
pub fn obstacle<'a>(kept: &'a [KeptWorktree], attempt: &Attempt, pid: u32) -> Option<&'a Path> {
    let stops = |worktree: &&KeptWorktree| match attempt {
        _ if worktree.is_sealed && changes_state(&worktree.git_dir, attempt) => true,
        // Whatever changes a worktree's files locks its index first.
        Attempt::Open { file, creates: true, .. } => {
            worktree.is_read_only()
                && file.path.ends_with("index.lock")
                && file.path.parent() == Some(&worktree.git_dir)
                // These only read the files.
                && !matches!(action(pid).first().map(String::as_str), Some("add" | "commit"))
        }
        Attempt::Remove(old) => {
            [&worktree.top, &worktree.git_dir].iter().any(|part| old.path.starts_with(part))
                && !worktree.git_dir.starts_with(&worktree.top)
                && action(pid).starts_with(&["worktree".into(), "remove".into()])
        }
        _ => false,
    };
    kept.iter().find(stops).map(|worktree| worktree.obstacle.as_path())
}

/// Whether it would change the index or `HEAD` in this git folder. `git gc` locks each `HEAD`, and changes none.
fn changes_state(git_dir: &Path, attempt: &Attempt) -> bool {
    let is_state = |target: &Target| {
        let inside = target.path.strip_prefix(git_dir).ok().and_then(Path::to_str);
        inside.is_some_and(|name| ["", "HEAD", "index", "index.lock", "gitdir"].contains(&name))
    };
    match attempt {
        Attempt::Open { file, .. } | Attempt::Remove(file) | Attempt::Link { to: file, .. } => {
            is_state(file)
        }
        Attempt::Rename { from, to, .. } => is_state(from) || is_state(to),
        _ => false,
    }
}

/// Whether the process is a git that locks the index only to refresh it, and does without.
pub fn only_looks(pid: u32) -> bool {
    matches!(action(pid).first().map(String::as_str), Some("status" | "diff" | "describe"))
}

/// A process's arguments, from git's action on.
fn action(pid: u32) -> Vec<String> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    let mut words = line.split('\0').skip(1).peekable();
    while let Some(option) = words.next_if(|word| word.starts_with('-')) {
        if ["-C", "-c"].contains(&option) {
            words.next();
        }
    }
    words.map(str::to_owned).collect()
}
