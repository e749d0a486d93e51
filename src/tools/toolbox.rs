//! All that a conversation's tools keep from one call to the next.

use std::sync::{Arc, Mutex};

use super::fetch::fetcher::Fetcher;
use super::files::seen::Versions;
use super::job::table::{JobNews, Jobs};
use super::mcp::servers::Servers;
use super::shell::state::ShellState;
use crate::sandbox::Sandbox;
use crate::sync::lock;
use crate::undo::Undo;

/// Its methods block.
pub struct Toolbox {
    // Jobs and servers are stopped before their sandbox goes.
    pub jobs: Jobs,
    pub mcp: Servers,
    pub shell: Mutex<ShellState>,
    pub versions: Versions,
    pub fetcher: Fetcher,
    pub undo: Undo,
    pub sandbox: Sandbox,
}

impl Toolbox {
    /// `news` hears of each job that ends.
    pub fn new(sandbox: Sandbox, news: impl Fn(JobNews) + Send + Sync + 'static) -> Self {
        Self {
            jobs: Jobs::new(Arc::new(news)),
            mcp: Servers::default(),
            shell: Mutex::default(),
            versions: Versions::default(),
            fetcher: Fetcher::default(),
            undo: Undo::default(),
            sandbox,
        }
    }

    /// Whether anything can write between calls.
    pub fn has_jobs(&self) -> bool {
        self.jobs.running() > 0 || self.mcp.has_writers()
    }

    /// Gives what puts the shell's folder and variables back as they are now.
    pub fn mark_shell(&self) -> impl FnOnce(&Self) + Send + use<> {
        let state = lock(&self.shell).clone();
        move |tools| *lock(&tools.shell) = state
    }
}
