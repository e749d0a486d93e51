//! A turn as its conversation announces it, and the checkout that it belongs to.

use std::path::PathBuf;

use crate::workspace::{Site, worktree};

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
    pub fn new(site: &Site, conversation: Option<(String, u32)>, title: String) -> Self {
        Self { project: site.project.path.clone(), checkout: checkout(site), conversation, title }
    }
}

/// The top of the working tree that holds the working folder. A project can have several.
pub fn checkout(site: &Site) -> PathBuf {
    let top = worktree::worktree_of(&site.folder).filter(|top| top.starts_with(&site.project.path));
    top.unwrap_or(&site.project.path).to_owned()
}
