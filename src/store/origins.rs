//! What is known of where content came from, so that masks and the guard can tell the user's work
//! from a command's. `format-2.sql` explains each table.

use std::path::{Path, PathBuf};

use super::{Store, bytes, path};
use crate::problem::Problem;

/// How many earlier contents of one floor are kept.
const MAX_VERSIONS: u32 = 16;

impl Store {
    pub fn is_plain(&self, file: &Path, digest: &[u8]) -> Result<bool, Problem> {
        self.db.with(|db| {
            db.prepare_cached("SELECT 1 FROM plain_contents WHERE path = ? AND digest = ?")?
                .exists((bytes(file), digest))
        })
    }

    pub fn was_ever_plain(&self, file: &Path) -> Result<bool, Problem> {
        self.db.with(|db| {
            db.prepare_cached("SELECT 1 FROM plain_contents WHERE path = ?")?.exists([bytes(file)])
        })
    }

    pub fn remember_plain(&self, file: &Path, digest: &[u8]) -> Result<(), Problem> {
        self.db.with(|db| {
            db.prepare_cached("INSERT OR IGNORE INTO plain_contents VALUES (?, ?)")?
                .execute((bytes(file), digest))
                .map(drop)
        })
    }

    pub fn opened_masks(&self) -> Result<Vec<PathBuf>, Problem> {
        self.db.with(|db| {
            db.prepare("SELECT path FROM opened_masks")?
                .query_map([], |row| row.get(0).map(path))?
                .collect()
        })
    }

    pub fn remember_opened(&self, mask: &Path) -> Result<(), Problem> {
        self.db.with(|db| {
            db.execute("INSERT OR IGNORE INTO opened_masks VALUES (?)", [bytes(mask)]).map(drop)
        })
    }

    /// Each tip's number, its id, and its origin.
    pub fn tips(&self, repository: &Path) -> Result<Vec<(i64, String, u8)>, Problem> {
        self.db.with(|db| {
            db.prepare("SELECT number, id, origin FROM git_tips WHERE repository = ?")?
                .query_map([bytes(repository)], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?
                .collect()
        })
    }

    /// A tip that is known already keeps its origin, unless that is `replaces`.
    pub fn remember_tips<'a>(
        &self,
        repository: &Path,
        ids: impl IntoIterator<Item = &'a String>,
        origin: u8,
        replaces: Option<u8>,
    ) -> Result<(), Problem> {
        self.db.transaction(false, |db| {
            let mut insert = db.prepare("INSERT INTO git_tips VALUES (NULL, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET origin = ?3 WHERE origin = ?4")?;
            ids.into_iter()
                .try_for_each(|id| insert.execute((bytes(repository), id, origin, replaces)).map(drop))
        })
    }

    pub fn floor_versions(&self, repository: &Path, name: &Path) -> Result<Vec<Vec<u8>>, Problem> {
        self.db.with(|db| {
            db.prepare_cached(
                "SELECT content FROM floor_versions WHERE repository = ? AND name = ?",
            )?
            .query_map((bytes(repository), bytes(name)), |row| row.get(0))?
            .collect()
        })
    }

    pub fn remember_floor_version(
        &self,
        repository: &Path,
        name: &Path,
        content: &[u8],
    ) -> Result<(), Problem> {
        let repository = bytes(repository);
        let name = bytes(name);
        self.db.transaction(false, |db| {
            db.execute(
                "DELETE FROM floor_versions WHERE repository = ?1 AND name = ?2 AND (content = ?3 OR number NOT IN
                 (SELECT number FROM floor_versions WHERE repository = ?1 AND name = ?2 ORDER BY number DESC LIMIT ?4))",
                (repository, name, content, MAX_VERSIONS),
            )?;
            db.execute("INSERT INTO floor_versions VALUES (NULL, ?, ?, ?)", (repository, name, content))
                .map(drop)
        })
    }

    pub fn is_added_remote(&self, repository: &Path, url: &str) -> Result<bool, Problem> {
        self.db.with(|db| {
            db.prepare("SELECT 1 FROM added_remotes WHERE repository = ? AND url = ?")?
                .exists((bytes(repository), url))
        })
    }

    pub fn remember_added_remote(&self, repository: &Path, url: &str) -> Result<(), Problem> {
        self.db.with(|db| {
            db.execute(
                "INSERT OR IGNORE INTO added_remotes VALUES (?, ?)",
                (bytes(repository), url),
            )
            .map(drop)
        })
    }
}
