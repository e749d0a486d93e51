//! Spots the first step by which git would change a worktree that it could not change whole.

use std::path::Path;

use super::path_calls::Attempt;
use crate::policy::plan::KeptWorktree;

/// What stands in the way of the work that `attempt` begins, if anything does.
pub fn obstacle<'a>(kept: &'a [KeptWorktree], attempt: &Attempt, pid: u32) -> Option<&'a Path> {
    let stops = |worktree: &&KeptWorktree| match attempt {
        // Whatever changes a worktree's files locks its index first.
        Attempt::Open { file, creates: true, .. } => {
            worktree.is_read_only()
                && file.path.ends_with("index.lock")
                && file.path.parent() == Some(&worktree.git_dir)
        }
        Attempt::Remove(old) => {
            [&worktree.top, &worktree.git_dir].iter().any(|part| old.path.starts_with(part))
                && !worktree.git_dir.starts_with(&worktree.top)
                && is_removing_a_worktree(pid)
        }
        _ => false,
    };
    kept.iter().find(stops).map(|worktree| worktree.obstacle.as_path())
}

fn is_removing_a_worktree(pid: u32) -> bool {
    let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    memchr::memmem::find(&words, b"\0worktree\0remove\0").is_some()
}
