//! Conversations, as logs of JSON events.

use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;

use super::{Store, bytes, now_ms, path};
use crate::problem::Problem;

const EARLIER_PROMPTS: u32 = 500;

impl Store {
    pub fn add_conversation(&self, id: &str, project: &Path) -> Result<(), Problem> {
        self.db.with(|db| {
            db.execute("INSERT OR IGNORE INTO conversations VALUES (?, ?)", (id, bytes(project)))
        })?;
        Ok(())
    }

    pub fn append(&self, conversation: &str, kind: &str, body: &str) -> Result<(), Problem> {
        let insert = "INSERT INTO events (conversation, at, kind, body) VALUES (?, ?, ?, ?)";
        self.db
            .with(|db| db.prepare_cached(insert)?.execute((conversation, now_ms(), kind, body)))?;
        Ok(())
    }

    pub fn events(&self, conversation: &str) -> Result<Vec<String>, Problem> {
        self.db.with(|db| {
            let mut query =
                db.prepare("SELECT body FROM events WHERE conversation = ? ORDER BY number")?;
            query.query_map([conversation], |row| row.get(0))?.collect()
        })
    }

    pub fn project_of(&self, conversation: &str) -> Result<Option<PathBuf>, Problem> {
        let query = "SELECT project FROM conversations WHERE id = ?";
        self.db
            .with(|db| db.query_row(query, [conversation], |row| row.get(0).map(path)).optional())
    }

    /// The project's conversations, by their last turn; the newest comes last.
    pub fn conversations(&self, project: &Path) -> Result<Vec<String>, Problem> {
        self.db.with(|db| {
            let mut query = db.prepare(
                "SELECT id FROM conversations JOIN events ON conversation = id
                 WHERE project = ? AND kind = 'turn_started' GROUP BY id ORDER BY max(number)",
            )?;
            query.query_map([bytes(project)], |row| row.get(0))?.collect()
        })
    }

    /// The last prompts that the user sent in this project, oldest first.
    pub fn prompts(&self, project: &Path) -> Result<Vec<String>, Problem> {
        let mut prompts: Vec<String> = self.db.with(|db| {
            let mut query = db.prepare(
                "SELECT coalesce(body ->> 'prompt', '') FROM conversations JOIN events ON conversation = id
                 WHERE project = ? AND kind = 'turn_started' AND json_valid(body) ORDER BY number DESC LIMIT ?",
            )?;
            query.query_map((bytes(project), EARLIER_PROMPTS), |row| row.get(0))?.collect()
        })?;
        prompts.reverse();
        Ok(prompts)
    }
}
