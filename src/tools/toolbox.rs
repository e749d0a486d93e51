//! All that a conversation's tools keep from one call to the next.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::fetch::fetcher::Fetcher;
use super::files::seen::Versions;
use super::job::running::JobNews;
use super::job::table::Jobs;
use super::lsp::LanguageServers;
use super::mcp::servers::Servers;
use super::shell::state::ShellState;
use crate::planner::{Scope, View};
use crate::problem::Problem;
use crate::sandbox::Sandbox;
use crate::sync::lock;
use crate::undo::Undo;

const MAX_VIEWS: usize = 8;

/// The newest last.
type RecentViews = Vec<(Scope, Arc<View>)>;

/// Its methods block.
pub struct Toolbox {
    // Jobs and servers are stopped before their sandbox goes.
    pub jobs: Jobs,
    pub mcp: Servers,
    pub lsp: LanguageServers,
    pub shell: Mutex<ShellState>,
    pub versions: Versions,
    pub fetcher: Fetcher,
    pub undo: Undo,
    /// Set while the program of `backstay wrap` runs, which is like a job in all but its streams.
    pub has_wrapped: AtomicBool,
    /// `None` unless `reuse_views` was called.
    views: Mutex<Option<RecentViews>>,
    pub sandbox: Sandbox,
}

impl Toolbox {
    /// `news` hears of each job that ends.
    pub fn new(sandbox: Sandbox, news: impl Fn(JobNews) + Send + Sync + 'static) -> Self {
        Self {
            jobs: Jobs::new(Arc::new(news)),
            mcp: Servers::default(),
            lsp: LanguageServers::default(),
            shell: Mutex::default(),
            versions: Versions::default(),
            fetcher: Fetcher::default(),
            undo: Undo::default(),
            has_wrapped: AtomicBool::new(false),
            views: Mutex::default(),
            sandbox,
        }
    }

    /// For a process that assesses many calls and runs none, so that nothing of its own changes the disk.
    /// A plan takes a hundred times as long as the analysis of a line.
    pub fn reuse_views(&self) {
        lock(&self.views).get_or_insert_default();
    }

    /// The view against which a call is assessed.
    pub fn view(&self, scope: Scope) -> Result<Arc<View>, Problem> {
        let mut views = lock(&self.views);
        let Some(views) = views.as_mut() else { return self.sandbox.view(scope).map(Arc::new) };
        let view = match views.iter().position(|(known, _)| *known == scope) {
            Some(at) => views.remove(at).1,
            None => Arc::new(self.sandbox.view(scope.clone())?),
        };
        views.push((scope, view.clone()));
        views.drain(..views.len().saturating_sub(MAX_VIEWS));
        Ok(view)
    }

    /// Whether anything can write between calls.
    pub fn has_jobs(&self) -> bool {
        self.jobs.running() > 0 || self.mcp.has_writers() || self.has_wrapped.load(Ordering::SeqCst)
    }

    /// Gives what puts the shell's folder and variables back as they are now.
    pub fn mark_shell(&self) -> impl FnOnce(&Self) + Send + use<> {
        let state = lock(&self.shell).clone();
        move |tools| *lock(&tools.shell) = state
    }
}
