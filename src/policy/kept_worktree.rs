//! A worktree whose git folder commands can write, and that git could still not change whole.
//! `planner::worktrees` finds them, and the journal and the line's analysis stop git at its first
//! step there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptWorktree {
    pub git_dir: PathBuf,
    pub top: PathBuf,
    /// What a grant must open: `top` if it is read-only, or else a mask in it, which stops a removal.
    pub obstacle: PathBuf,
    /// Another conversation may be at work in it, so its index and `HEAD` are as read-only as its files.
    pub is_sealed: bool,
}

impl KeptWorktree {
    pub fn is_read_only(&self) -> bool {
        self.obstacle == self.top
    }
}
