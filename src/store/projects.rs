//! The folders that the user registered as writable.

use std::path::{Path, PathBuf};

use super::{Store, bytes, path};
use crate::problem::Problem;

#[derive(Debug, Clone, PartialEq)]
pub struct Project {
    pub path: PathBuf,
    /// Recorded at registration, so that no later change to `.git` can widen what is writable.
    pub git_dirs: Vec<PathBuf>,
}

impl Store {
    pub fn projects(&self) -> Result<Vec<Project>, Problem> {
        self.db.with(|db| {
            let mut query =
                db.prepare_cached("SELECT path, git_dirs FROM projects ORDER BY path")?;
            let rows = query.query_map([], |row| {
                let joined: Vec<u8> = row.get(1)?;
                let git_dirs = joined.split(|byte| *byte == 0).filter(|dir| !dir.is_empty());
                Ok(Project {
                    path: path(row.get(0)?),
                    git_dirs: git_dirs.map(|dir| path(dir.to_vec())).collect(),
                })
            })?;
            rows.collect()
        })
    }

    pub fn add_project(&self, project: &Project) -> Result<(), Problem> {
        let git_dirs = project.git_dirs.iter().map(|dir| bytes(dir)).collect::<Vec<_>>().join(&0);
        self.db.with(|db| {
            db.execute(
                "INSERT OR REPLACE INTO projects VALUES (?, ?)",
                (bytes(&project.path), git_dirs),
            )
        })?;
        Ok(())
    }

    /// Whether it was registered.
    pub fn remove_project(&self, project: &Path) -> Result<bool, Problem> {
        Ok(self
            .db
            .with(|db| db.execute("DELETE FROM projects WHERE path = ?", [bytes(project)]))?
            > 0)
    }
}
