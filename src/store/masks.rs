//! The files that are masked in each folder, so that moving one frees it in no later conversation.

use std::path::{Path, PathBuf};

use super::{Store, bytes, path};
use crate::problem::Problem;

/// A masked file, known by its inode and its time of birth. `origin` is the name that made it a
/// mask, and `path` is where it was last seen.
#[derive(Debug, Clone, PartialEq)]
pub struct MaskRecord {
    pub origin: PathBuf,
    pub path: PathBuf,
    pub inode: u64,
    pub born: u64,
}

impl Store {
    /// The records of `root`, and of every root in or around it.
    pub fn masks(&self, root: &Path) -> Result<Vec<(PathBuf, MaskRecord)>, Problem> {
        let all: Vec<(PathBuf, MaskRecord)> = self.db.with(|db| {
            let mut query =
                db.prepare_cached("SELECT root, origin, path, inode, born FROM masks")?;
            let rows = query.query_map([], |row| {
                let number = |column| row.get::<_, i64>(column).map(i64::cast_unsigned);
                let origin = path(row.get(1)?);
                let seen = path(row.get(2)?);
                Ok((
                    path(row.get(0)?),
                    MaskRecord { origin, path: seen, inode: number(3)?, born: number(4)? },
                ))
            })?;
            rows.collect()
        })?;
        Ok(all
            .into_iter()
            .filter(|(other, _)| other.starts_with(root) || root.starts_with(other))
            .collect())
    }

    pub fn remember_mask(&self, root: &Path, mask: &MaskRecord) -> Result<(), Problem> {
        let row = (
            bytes(root),
            bytes(&mask.origin),
            bytes(&mask.path),
            mask.inode.cast_signed(),
            mask.born.cast_signed(),
        );
        self.db.with(|db| {
            db.prepare_cached("INSERT OR REPLACE INTO masks VALUES (?, ?, ?, ?, ?)")?.execute(row)
        })?;
        Ok(())
    }

    pub fn forget_mask(&self, root: &Path, mask: &MaskRecord) -> Result<(), Problem> {
        let row = (bytes(root), mask.inode.cast_signed(), mask.born.cast_signed());
        self.db.with(|db| {
            db.execute("DELETE FROM masks WHERE root = ? AND inode = ? AND born = ?", row)
        })?;
        Ok(())
    }
}
