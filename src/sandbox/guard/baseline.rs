//! The floors as they stood before a call, which the guard compares with afterwards.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lifetime::Lifetime;
use crate::planner::Scope;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::evidence::activity::{Contents, FileState};
use crate::sandbox::evidence::record::Record;
use crate::sandbox::evidence::tips::Tips;
use crate::workspace::worktree;

/// What the guard compares with.
pub struct Baseline {
    pub plan: Plan,
    /// The commands' scope, with the write grants under which the commands run.
    pub scope: Scope,
    pub(super) granted: Vec<PathBuf>,
    /// Each git config that a grant opens, as it was.
    pub(super) configs: Vec<(PathBuf, Contents)>,
    /// Each mask that a grant opens and that commands had read less its secret values, as it was.
    pub(super) with_secret_values: Vec<(PathBuf, FileState)>,
    pub(super) tips: Tips,
    /// The baseline's copy on disk, from which the next start goes on after a kill.
    pub(super) record: Result<Option<Arc<Record>>, Problem>,
    /// Set if this baseline was read back from the copy of a killed process.
    pub(super) killed: Option<Lifetime>,
}

/// Whose changes the guard is about to see.
#[derive(Clone, Copy, PartialEq)]
pub enum Since {
    Call,
    /// The time between calls, in which the user is at work too.
    Jobs,
}

/// The top of the worktree around a file, and the file's path within it.
pub fn in_worktree(path: &Path) -> Option<(&Path, &Path)> {
    let top = worktree::worktree_of(path.parent()?)?;
    Some((top, path.strip_prefix(top).ok()?))
}
