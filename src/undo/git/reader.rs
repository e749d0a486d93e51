//! How the files of a git folder are read, whether from a snapshot or from the disk.

use std::path::Path;

use crate::problem::Problem;

/// Reads a file of a snapshot, or of the disk.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<Option<Vec<u8>>, Problem>;

pub fn common_dir(git_dir: &Path) -> &Path {
    git_dir
        .parent()
        .filter(|parent| parent.ends_with("worktrees"))
        .and_then(Path::parent)
        .unwrap_or(git_dir)
}
