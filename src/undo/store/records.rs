//! The store's tables: turns, their changes, and the undos and redos of them. A *head* is a root's
//! latest snapshot, and a *base* is the one that a running turn compares with.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::encoding::Stored;
use super::{BlobStore, damaged};
use crate::problem::Problem;
use crate::store::{bytes, path};
use crate::text::first_line;
use crate::undo::entry::{Change, Entry, Hash, Role};
use crate::undo::turn::NewTurn;

#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub id: i64,
    /// `None` for `sandbox run`.
    pub conversation: Option<String>,
    pub number: u32,
    pub title: String,
    pub owner: Option<String>,
    pub checkout: Option<PathBuf>,
}

/// An undo, or the redo of one.
#[derive(Debug, Clone, PartialEq)]
pub struct Operation {
    pub id: i64,
    /// The oldest that it is about.
    pub turn: Turn,
    /// The turns whose changes it takes back whole, or gives back.
    pub turns: Vec<i64>,
    pub reverses: Option<i64>,
    pub files: bool,
    pub rewinds: bool,
    /// The sentence for the user. Until the operation is finished, this only names it.
    pub summary: String,
    /// The paths that its plans leave as they are, as they are shown.
    pub left_out: Vec<String>,
    pub is_finished: bool,
    /// Why its last try failed.
    pub failure: Option<String>,
}

const TURN: &str = "turns.id, conversation, number, title, owner, checkout";

fn turn(row: &Row) -> rusqlite::Result<Turn> {
    Ok(Turn {
        id: row.get(0)?,
        conversation: row.get(1)?,
        number: row.get(2)?,
        title: row.get(3)?,
        owner: row.get(4)?,
        checkout: row.get::<_, Option<Vec<u8>>>(5)?.map(path),
    })
}

pub fn retitle_turn(db: &Connection, turn: i64, title: &str) -> rusqlite::Result<()> {
    db.execute("UPDATE turns SET title = ? WHERE id = ?", (first_line(title), turn)).map(drop)
}

pub fn add_turn(db: &Connection, turn: &NewTurn, owner: Option<&str>) -> rusqlite::Result<i64> {
    let (conversation, number) = turn.conversation.clone().unzip();
    let title = first_line(&turn.title);
    let insert = "INSERT INTO turns (project, checkout, conversation, number, title, at, owner) VALUES (?, ?, ?, ?, ?, unixepoch(), ?)";
    let project = bytes(&turn.project);
    let checkout = bytes(&turn.checkout);
    db.execute(insert, (project, checkout, &conversation, number.unwrap_or(0), title, owner))?;
    let id = db.last_insert_rowid();
    // An undo that is finished later must not take along what has been said since.
    let stay = "UPDATE operations SET rewinds = 0 WHERE NOT finished AND turn IN (SELECT id FROM turns WHERE conversation = ?)";
    db.execute(stay, [conversation]).map(|_| id)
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

pub fn newest_operation(db: &Connection, project: &Path) -> rusqlite::Result<Option<i64>> {
    let query =
        "SELECT max(o.id) FROM operations o JOIN turns ON turn = turns.id WHERE project = ?";
    db.query_row(query, [bytes(project)], |row| row.get(0))
}

pub fn has_loose_ends(db: &Connection, project: &Path) -> rusqlite::Result<bool> {
    let query = "SELECT 1 FROM turns WHERE project = ? AND (owner NOT NULL OR id IN (SELECT turn FROM operations WHERE NOT finished))";
    db.prepare(query)?.exists([bytes(project)])
}

pub fn close_turn(db: &Connection, turn: i64, owner: Option<&str>) -> rusqlite::Result<()> {
    db.execute("DELETE FROM bases WHERE turn = ?", [turn])?;
    db.execute("UPDATE turns SET owner = ? WHERE id = ?", (owner, turn)).map(drop)
}

impl BlobStore {
    pub fn head(&self, root: &Path) -> Result<Option<Entry>, Problem> {
        let row = self.query(|db| {
            db.query_row("SELECT entry FROM heads WHERE root = ?", [bytes(root)], |row| {
                row.get::<_, Vec<u8>>(0)
            })
            .optional()
        })?;
        Ok(row.and_then(|encoded| Option::decode(&encoded).flatten()))
    }

    /// The project's turns that meet a condition, newest first.
    pub fn turns(&self, condition: &str, parameters: impl Params) -> Result<Vec<Turn>, Problem> {
        let query =
            format!("SELECT {TURN} FROM turns WHERE project = ?1 AND {condition} ORDER BY id DESC");
        self.query(|db| db.prepare(&query)?.query_map(parameters, turn)?.collect())
    }

    /// The operations that meet a condition, oldest first.
    pub fn operations(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<Operation>, Problem> {
        let query = format!(
            "SELECT {TURN}, o.id, reverses, files, rewinds, summary, o.turns, finished, failure, left_out FROM operations o JOIN turns ON turn = turns.id WHERE {condition} ORDER BY o.id"
        );
        let operation = |row: &Row| {
            Ok(Operation {
                turn: turn(row)?,
                id: row.get(6)?,
                reverses: row.get(7)?,
                files: row.get(8)?,
                rewinds: row.get(9)?,
                summary: row.get(10)?,
                turns: serde_json::from_str(&row.get::<_, String>(11)?).unwrap_or_default(),
                is_finished: row.get(12)?,
                failure: row.get(13)?,
                left_out: serde_json::from_str(&row.get::<_, String>(14)?).unwrap_or_default(),
            })
        };
        self.query(|db| db.prepare(&query)?.query_map(parameters, operation)?.collect())
    }

    pub fn operation(&self, id: i64) -> Result<Operation, Problem> {
        self.operations("o.id = ?", [id])?.pop().ok_or_else(damaged)
    }

    pub fn steps(&self, operation: i64) -> Result<Vec<Change>, Problem> {
        let encoded: Vec<u8> = self.query(|db| {
            db.query_row("SELECT steps FROM operations WHERE id = ?", [operation], |row| row.get(0))
        })?;
        Vec::decode(&encoded).ok_or_else(damaged)
    }

    /// The turns' changes in order. Those of one path are joined, unless somebody else came in between.
    pub fn changes(&self, turns: &[Turn]) -> Result<Vec<Change>, Problem> {
        let lists = turns.iter().map(|turn| self.recorded_changes(turn.id));
        crate::undo::join::by_path(self, lists.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// A turn's changes call by call, less the parts that have been undone.
    pub fn recorded_changes(&self, turn: i64) -> Result<Vec<Change>, Problem> {
        let lists = |query: &str| {
            let lists: Vec<Vec<u8>> = self.query(|db| {
                db.prepare_cached(query)?.query_map([turn], |row| row.get(0))?.collect()
            })?;
            lists.iter().map(|list| Vec::<Change>::decode(list).ok_or_else(damaged)).collect()
        };
        let calls: Result<Vec<_>, Problem> =
            lists("SELECT list FROM changes WHERE turn = ? ORDER BY rowid");
        let mut changes = calls?.concat();
        for amendment in lists(
            "SELECT list FROM amendments WHERE turn = ? AND operation NOT IN (SELECT id FROM operations WHERE NOT finished) ORDER BY rowid",
        )? {
            let place = |change: &Change| (change.path.clone(), change.role == Role::Anchor);
            let amended: HashSet<_> = amendment.iter().map(place).collect();
            changes.retain(|change| !amended.contains(&place(change)));
            changes.extend(amendment.iter().filter(|change| change.differs()).cloned());
        }
        Ok(changes)
    }

    /// The contents that an undo or a redo other than this one may have to bring back.
    pub fn wanted_by_others(&self, operation: &Operation) -> Result<HashSet<Hash>, Problem> {
        let of_turns = "SELECT list, turn IN (SELECT turn FROM amendments WHERE operation = ?1) FROM (SELECT turn, list FROM changes UNION ALL SELECT turn, list FROM amendments) JOIN turns ON turn = id WHERE NOT undone AND id NOT IN (SELECT value FROM json_each(?2))";
        let of_operations = "SELECT steps, 0 FROM operations WHERE id != ?1 AND (NOT finished OR reverses IS NULL AND id NOT IN (SELECT reverses FROM operations WHERE reverses NOT NULL))";
        let own = (operation.id, serde_json::json!(operation.turns).to_string());
        let lists: Vec<(Vec<u8>, bool)> = self.query(|db| {
            let mut query = db.prepare(&format!("{of_turns} UNION ALL {of_operations}"))?;
            query.query_map(own, |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })?;
        let own: HashSet<PathBuf> =
            self.steps(operation.id)?.into_iter().map(|it| it.path).collect();
        let mut wanted = HashSet::new();
        for (list, is_amended) in lists {
            let mut changes = Vec::<Change>::decode(&list).ok_or_else(damaged)?;
            changes.retain(|change| !(is_amended && own.contains(&change.path)));
            wanted.extend(changes.iter().filter_map(|change| Some(change.before?.hash)));
        }
        Ok(wanted)
    }

    /// The roots that a command of the turn could write when it was last heard of.
    pub fn exposed_bases(&self, turn: i64) -> Result<Vec<(PathBuf, Option<Entry>)>, Problem> {
        let query = "SELECT root, entry FROM bases WHERE turn = ? AND exposed";
        let rows: Vec<(Vec<u8>, Vec<u8>)> = self.query(|db| {
            db.prepare(query)?.query_map([turn], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })?;
        rows.into_iter()
            .map(|(root, entry)| Ok((path(root), Option::decode(&entry).ok_or_else(damaged)?)))
            .collect()
    }
}
