//! Conversations, as logs of JSON events.

use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;

use super::{Store, bytes, now_ms, path};
use crate::problem::Problem;
use crate::protocol::Event;

/// Starts the id of a run of `backstay wrap`, which has turns but no messages to go on with.
pub const WRAPPED: &str = "wrap-";
const EARLIER_PROMPTS: u32 = 500;

/// How much of a conversation's prompts can be searched.
const SEARCHED: u32 = 20_000;

/// What the list for resuming shows of a conversation.
pub struct Overview {
    pub id: String,
    /// Milliseconds since its last turn began.
    pub age: i64,
    pub turns: u32,
    /// The start of its prompts, in order, each on a line of its own.
    pub prompts: String,
}

impl Store {
    /// The project's conversations; the newest comes first.
    pub fn overviews(&self, project: &Path) -> Result<Vec<Overview>, Problem> {
        self.db.with(|db| {
            let mut query = db.prepare(
                "SELECT id, max(at), count(*),
                    substr(group_concat(coalesce(body ->> 'prompt', ''), char(10) ORDER BY number), 1, ?)
                 FROM conversations JOIN events ON conversation = id
                 WHERE project = ? AND kind = 'turn_started' AND json_valid(body) AND instr(id, ?) != 1
                 GROUP BY id ORDER BY max(number) DESC",
            )?;
            let rows = query.query_map((SEARCHED, bytes(project), WRAPPED), |row| {
                let age = now_ms() - row.get::<_, i64>(1)?;
                Ok(Overview { id: row.get(0)?, age, turns: row.get(2)?, prompts: row.get(3)? })
            });
            rows?.collect()
        })
    }

    /// Makes a conversation of all that came before this turn of another.
    pub fn fork(&self, from: &str, turn: u32, to: &str) -> Result<(), Problem> {
        self.db.with(|db| {
            let all = db.unchecked_transaction()?;
            all.execute(
                "INSERT INTO conversations SELECT ?2, project FROM conversations WHERE id = ?1",
                (from, to),
            )?;
            all.execute(
                "INSERT INTO events (conversation, at, kind, body)
                 SELECT ?2, at, kind, body FROM events WHERE conversation = ?1 AND number < (
                    SELECT number FROM events
                    WHERE conversation = ?1 AND kind = 'turn_started' AND body ->> 'turn' = ?3
                 ) ORDER BY number",
                (from, to, turn),
            )?;
            all.commit()
        })
    }

    pub fn add_conversation(&self, id: &str, project: &Path) -> Result<(), Problem> {
        self.db.with(|db| {
            db.execute("INSERT OR IGNORE INTO conversations VALUES (?, ?)", (id, bytes(project)))
        })?;
        Ok(())
    }

    pub fn append_event(&self, conversation: &str, event: &Event) -> Result<(), Problem> {
        let body = serde_json::to_value(event)
            .map_err(|error| Problem::caused("cannot store an event", &error))?;
        let kind = body["type"].as_str().unwrap_or_default();
        let row = (conversation, now_ms(), kind, body.to_string());
        let insert = "INSERT INTO events (conversation, at, kind, body) VALUES (?, ?, ?, ?)";
        self.db.with(|db| db.prepare_cached(insert)?.execute(row))?;
        Ok(())
    }

    /// What `read` makes of each event, so that their texts are never all in memory.
    pub fn events<T, All: FromIterator<T>>(
        &self,
        conversation: &str,
        read: impl Fn(&str) -> T,
    ) -> Result<All, Problem> {
        self.db.with(|db| {
            let mut query =
                db.prepare("SELECT body FROM events WHERE conversation = ? ORDER BY number")?;
            query.query_map([conversation], |row| Ok(read(row.get_ref(0)?.as_str()?)))?.collect()
        })
    }

    pub fn project_of(&self, conversation: &str) -> Result<Option<PathBuf>, Problem> {
        let query = "SELECT project FROM conversations WHERE id = ?";
        self.db
            .with(|db| db.query_row(query, [conversation], |row| row.get(0).map(path)).optional())
    }

    /// The profile of its last turn, unless that was `usual`.
    pub fn profile_of(&self, conversation: &str, usual: &str) -> Result<Option<String>, Problem> {
        let query = "SELECT body ->> 'name' FROM events
            WHERE conversation = ? AND kind = 'profile' ORDER BY number DESC LIMIT 1";
        let name: Option<String> =
            self.db.with(|db| db.query_row(query, [conversation], |row| row.get(0)).optional())?;
        Ok(name.filter(|name| name != usual))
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
