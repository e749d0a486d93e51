//! Turns, their changes, and the undos and redos of them.

use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::entry::{Change, Entry, Role, Stored};
use super::vault::{Vault, damaged};
use crate::problem::Problem;
use crate::store::{bytes, path};

#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub id: i64,
    /// `None` for `sandbox run`.
    pub conversation: Option<String>,
    pub number: u32,
    pub title: String,
    pub(super) owner: Option<String>,
}

/// An undo, or the redo of one.
#[derive(Debug, Clone, PartialEq)]
pub struct Operation {
    pub id: i64,
    pub turn: Turn,
    pub reverses: Option<i64>,
    pub files: bool,
    pub rewinds: bool,
    pub summary: String,
}

const TURN: &str = "turns.id, conversation, number, title, owner";

fn turn(row: &Row) -> rusqlite::Result<Turn> {
    Ok(Turn {
        id: row.get(0)?,
        conversation: row.get(1)?,
        number: row.get(2)?,
        title: row.get(3)?,
        owner: row.get(4)?,
    })
}

/// A turn's last sight of a root, and whether a command can write it now.
pub fn set_base(
    db: &Connection,
    turn: i64,
    root: &Path,
    entry: Option<Entry>,
    exposed: bool,
) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO bases VALUES (?, ?, ?, ?)")?.execute((
        turn,
        bytes(root),
        entry.encode(),
        exposed,
    ))?;
    set_head(db, root, entry)
}

pub fn set_head(db: &Connection, root: &Path, entry: Option<Entry>) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO heads VALUES (?, ?, unixepoch())")?
        .execute((bytes(root), entry.encode()))
        .map(drop)
}

pub fn add_changes(db: &Connection, turn: i64, changes: &Vec<Change>) -> rusqlite::Result<()> {
    if changes.iter().any(|change| change.role != Role::Anchor) {
        db.prepare_cached("INSERT INTO changes VALUES (?, ?)")?
            .execute((turn, changes.encode()))?;
    }
    Ok(())
}

pub fn close_turn(db: &Connection, turn: i64, owner: Option<&str>) -> rusqlite::Result<()> {
    db.execute("DELETE FROM bases WHERE turn = ?", [turn])?;
    db.execute("UPDATE turns SET owner = ? WHERE id = ?", (owner, turn)).map(drop)
}

impl Vault {
    pub fn head(&self, root: &Path) -> Result<Option<Entry>, Problem> {
        let row = self.with(|db| {
            db.query_row("SELECT entry FROM heads WHERE root = ?", [bytes(root)], |row| {
                row.get::<_, Vec<u8>>(0)
            })
            .optional()
        })?;
        Ok(row.and_then(|encoded| Option::decode(&encoded).flatten()))
    }

    /// The project's turns that meet a condition, newest first.
    pub fn turns(
        &self,
        condition: &str,
        limit: i32,
        parameters: impl Params,
    ) -> Result<Vec<Turn>, Problem> {
        let query = format!(
            "SELECT {TURN} FROM turns WHERE project = ?1 AND {condition} ORDER BY id DESC LIMIT {limit}"
        );
        self.with(|db| db.prepare(&query)?.query_map(parameters, turn)?.collect())
    }

    /// The operations that meet a condition, oldest first.
    pub fn operations(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<Operation>, Problem> {
        let query = format!(
            "SELECT {TURN}, o.id, reverses, files, rewinds, summary FROM operations o JOIN turns ON turn = turns.id WHERE {condition} ORDER BY o.id"
        );
        let operation = |row: &Row| {
            Ok(Operation {
                turn: turn(row)?,
                id: row.get(5)?,
                reverses: row.get(6)?,
                files: row.get(7)?,
                rewinds: row.get(8)?,
                summary: row.get(9)?,
            })
        };
        self.with(|db| db.prepare(&query)?.query_map(parameters, operation)?.collect())
    }

    pub fn steps(&self, operation: i64) -> Result<Vec<Change>, Problem> {
        let encoded: Vec<u8> = self.with(|db| {
            db.query_row("SELECT steps FROM operations WHERE id = ?", [operation], |row| row.get(0))
        })?;
        Vec::decode(&encoded).ok_or_else(damaged)
    }

    /// A turn's changes in order. Those of one path are joined, unless the user came in between.
    pub fn changes(&self, turn: i64) -> Result<Vec<Change>, Problem> {
        let lists: Vec<Vec<u8>> = self.with(|db| {
            db.prepare("SELECT list FROM changes WHERE turn = ? ORDER BY rowid")?
                .query_map([turn], |row| row.get(0))?
                .collect()
        })?;
        super::join::join(self, Vec::<Change>::decode(&lists.concat()).ok_or_else(damaged)?)
    }

    /// The roots that a command of the turn could write when it was last heard of.
    pub fn exposed_bases(&self, turn: i64) -> Result<Vec<(PathBuf, Option<Entry>)>, Problem> {
        let query = "SELECT root, entry FROM bases WHERE turn = ? AND exposed";
        let rows: Vec<(Vec<u8>, Vec<u8>)> = self.with(|db| {
            db.prepare(query)?.query_map([turn], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })?;
        rows.into_iter()
            .map(|(root, entry)| Ok((path(root), Option::decode(&entry).ok_or_else(damaged)?)))
            .collect()
    }

    /// Whether the process that a turn names as its owner still runs.
    pub fn is_alive(&self, owner: &str) -> bool {
        File::open(self.folder.join(owner)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }
}
