//! A turn as its conversation announces it, and the checkout that it belongs to.

use std::path::PathBuf;

use crate::workspace::{Workspace, worktree};

/// A turn that is about to be recorded.
#[derive(Clone)]
pub struct NewTurn {
    /// The project whose `undo` finds it.
    pub project: PathBuf,
    pub checkout: PathBuf,
    /// The conversation, and the turn's number in it.
    pub conversation: Option<(String, u32)>,
    pub title: String,
}

impl NewTurn {
    pub fn new(workspace: &Workspace, conversation: Option<(String, u32)>, title: String) -> Self {
        Self {
            project: workspace.project.path.clone(),
            checkout: checkout(workspace),
            conversation,
            title,
        }
    }
}

/// The top of the working tree that holds the working folder. A project can have several.
pub fn checkout(workspace: &Workspace) -> PathBuf {
    let top = worktree::worktree_of(&workspace.folder)
        .filter(|top| top.starts_with(&workspace.project.path));
    top.unwrap_or(&workspace.project.path).to_owned()
}
