//! Undo and redo as operations. One is stored with its steps before the first is taken, and counts as
//! done only once the last is. Until then its turns stand, and the next undo finishes it.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::json;

use super::History;
use super::request::UndoRequest;
use super::selection::{Part, Selection};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::store::bytes;
use crate::undo::disk::Disk;
use crate::undo::entry::{Change, Hash, Role};
use crate::undo::restore::apply;
use crate::undo::restore::apply::failure::Failures;
use crate::undo::store::encoding::Stored;
use crate::undo::store::records::{self, Operation};
use crate::undo::store::{ExclusiveLock, release_if_full};

impl History<'_> {
    /// Plans afresh, since the files may have changed since the preview. Gives a sentence that says
    /// what was done. With `is_partial`, it goes on without what is damaged, or has failed before.
    pub fn perform(
        &self,
        request: &UndoRequest,
        asked_in: Option<&str>,
        is_partial: bool,
    ) -> Result<String, Problem> {
        let _using = self.blobs.in_use()?;
        let project = &self.workspace.project.path;
        // Any wait for another undo comes first, while nothing of this one is stored.
        drop(self.blobs.restore_lock(project)?);
        let newest = self.blobs.query(|db| records::newest_operation(db, project))?;
        let is_current = self.is_current(request)?;
        let restore = self.plan(request)?;
        if let Some(left) = restore.left.iter().find(|left| left.is_damaged && !is_partial) {
            let name = self.workspace.show(&left.path);
            let why =
                format!("nothing was changed: the saved copy of {name} is missing or damaged");
            return Err(Problem::failed(why).fix("add --partial to restore the rest"));
        }
        if let UndoRequest::Undo { selection: Selection { part: Part::Hunk { .. }, .. }, .. } =
            request
            && let Some(left) = restore.left.first().filter(|_| restore.steps.is_empty())
        {
            return Err(Problem::failed(format!("this hunk stays: {}", left.why)));
        }
        let left_out = restore.left.iter().map(|left| self.workspace.show(&left.path)).collect();
        let left: HashSet<PathBuf> = restore.left.iter().map(|left| left.path.clone()).collect();
        let (amendments, steps) = match request {
            UndoRequest::Undo { selection, .. } => {
                (self.amendments(selection, &restore)?, restore.steps)
            }
            UndoRequest::Redo(_) => (Vec::new(), restore.steps),
            UndoRequest::Finish(it) => (Vec::new(), self.renewed_steps(it.id, &restore)?),
        };
        let stored = self.blobs.commit(true, |db| {
            if !is_current || records::newest_operation(db, project)? != newest {
                return Ok(None);
            }
            let id = store(db, request, asked_in, left_out, &steps)?;
            for (turn, list) in &amendments {
                db.execute("INSERT INTO amendments VALUES (?, ?, ?)", (id, turn, list.encode()))?;
            }
            unamend(db, id, |path| left.contains(path)).map(|()| Some(id))
        });
        let unchanged =
            |it: Problem| Problem { message: format!("nothing was changed: {}", it.message), ..it };
        let Some(id) = stored.map_err(unchanged)? else {
            let why = "another undo has changed this project's turns meanwhile; nothing was done";
            return Err(Problem::failed(why).fix("try again"));
        };
        let leaves_failed = is_partial && matches!(request, UndoRequest::Finish(_));
        self.carry_out(id, self.blobs.restore_lock(project)?, leaves_failed)
    }

    fn is_current(&self, request: &UndoRequest) -> Result<bool, Problem> {
        let conversation = request.turn().and_then(|turn| turn.conversation.as_deref());
        match request {
            UndoRequest::Undo { selection, .. } => {
                let unfinished = self.unfinished(conversation)?;
                let is_blocked =
                    unfinished.is_some_and(|it| it.turn.conversation.as_deref() == conversation);
                let ids = json!(selection.turns.iter().map(|it| it.id).collect::<Vec<_>>());
                let undone = "undone AND id IN (SELECT value FROM json_each(?2))";
                Ok(!is_blocked && self.turns(undone, ids.to_string())?.is_empty())
            }
            UndoRequest::Redo(undo) => {
                Ok(self.last_undo(conversation)?.is_some_and(|last| last.id == undo.id))
            }
            UndoRequest::Finish(_) => Ok(true),
        }
    }

    /// Finishes what a kill has cut short, and gives the notices. What has failed waits for the user,
    /// whose next undo would otherwise take back the turn before.
    pub fn finish_killed(&self) -> Result<Vec<String>, Problem> {
        let project = &self.workspace.project.path;
        let mut notices = Vec::new();
        for operation in self.blobs.operations("project = ? AND NOT finished", [bytes(project)])? {
            let _using = self.blobs.in_use()?;
            if operation.failure.is_some() || self.failure_mark(operation.id).exists() {
                notices.push(operation.unfinished().to_string());
            } else if let Some(lock) = self.blobs.try_restore_lock(project)? {
                notices.push(match self.carry_out(operation.id, lock, false) {
                    Ok(summary) => format!("finished what a stopped Backstay had begun: {summary}"),
                    Err(problem) => problem.to_string(),
                });
            }
        }
        Ok(notices)
    }

    /// An empty file, which even a disk that is too full to store the failure has room for.
    fn failure_mark(&self, operation: i64) -> PathBuf {
        self.blobs.folder.join(format!("failed-{operation}"))
    }

    /// Takes an operation's steps, unless another instance has finished it. Gives its summary.
    fn carry_out(
        &self,
        id: i64,
        mut lock: ExclusiveLock,
        leaves_failed: bool,
    ) -> Result<String, Problem> {
        loop {
            let operation = self.blobs.operation(id)?;
            if operation.is_finished {
                return Ok(operation.summary);
            }
            let disk = Disk::open(self.blobs, self.workspace)?;
            let mut steps = self.blobs.steps(id)?;
            apply::clear_temporaries(&disk, &steps);
            let wanted = LazyCell::new(|| self.blobs.wanted_by_others(&operation).or_warn());
            let is_wanted = |hash: &Hash| wanted.as_ref().is_none_or(|it| it.contains(hash));
            let failures = apply::run(&disk, &steps, &is_wanted);
            // A suspend that was put off takes effect here.
            drop(lock);
            let Some(failures) = failures else {
                lock = self.blobs.restore_lock(&self.workspace.project.path)?;
                continue;
            };
            disk.refs.forget();
            for step in steps.iter_mut().filter(|step| step.role == Role::Anchor) {
                step.after = Some(disk.anchor(&step.path)?);
            }
            // The steps may have filled the disk.
            release_if_full(&self.workspace.dirs.data);
            let concluded = self.conclude(&operation, &steps, &failures, leaves_failed);
            let mark = self.failure_mark(id);
            if concluded.is_ok() {
                fs::remove_file(mark).or_log();
            } else {
                File::create(mark).or_warn();
            }
            return concluded.map_err(|cause| operation.failed_by(cause));
        }
    }

    fn conclude(
        &self,
        operation: &Operation,
        steps: &Vec<Change>,
        failures: &Failures,
        leaves_failed: bool,
    ) -> Result<String, Problem> {
        if let Some(cause) = self.cause_of(failures).filter(|_| !leaves_failed) {
            let message = format!("cannot restore {}", cause.message);
            let note = "UPDATE operations SET steps = ?, failure = ? WHERE id = ? AND NOT finished";
            self.blobs
                .commit(false, |db| db.execute(note, (steps.encode(), &message, operation.id)))
                .or_warn();
            return Err(Problem { message, ..cause });
        }
        let summary = self.summary(operation, steps, failures)?;
        self.blobs.commit(false, |db| {
            unamend(db, operation.id, |path| failures.contains_key(path))?;
            finish(db, operation, &summary, steps)
        })?;
        Ok(summary)
    }
}

/// Gives the operation's id.
fn store(
    db: &Connection,
    request: &UndoRequest,
    asked_in: Option<&str>,
    mut left_out: BTreeSet<String>,
    steps: &Vec<Change>,
) -> rusqlite::Result<i64> {
    let (reverses, files, rewinds, turns) = match request {
        UndoRequest::Undo { selection, rewinds_to } => {
            let whole = selection.turns.iter().filter(|_| selection.is_whole());
            (
                None,
                !selection.turns.is_empty(),
                rewinds_to.is_some(),
                whole.map(|turn| turn.id).collect(),
            )
        }
        UndoRequest::Redo(undo) => {
            (Some(undo.id), undo.files, undo.rewinds && undo.is_finished, undo.turns.clone())
        }
        UndoRequest::Finish(operation) => {
            left_out.extend(operation.left_out.iter().cloned());
            let renew =
                "UPDATE operations SET steps = ?, left_out = ? WHERE id = ? AND NOT finished";
            return db
                .execute(renew, (steps.encode(), json!(left_out).to_string(), operation.id))
                .map(|_| operation.id);
        }
    };
    // An undo that failed ends with its redo, and has then taken nothing back.
    let abandon = "UPDATE operations SET finished = 1, rewinds = 0, summary = 'began an undo, which failed' WHERE id = ? AND NOT finished";
    db.execute(abandon, [reverses])?;
    let insert = "INSERT INTO operations (turn, reverses, files, rewinds, asked_in, summary, steps, turns, left_out) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let turn = request.turn().map(|turn| turn.id);
    let summary =
        format!("{} {}", if reverses.is_some() { "redid" } else { "undid" }, request.name());
    let turns = json!(turns).to_string();
    let left_out = json!(left_out).to_string();
    db.execute(
        insert,
        (turn, reverses, files, rewinds, asked_in, summary, steps.encode(), turns, left_out),
    )?;
    Ok(db.last_insert_rowid())
}

/// Where an undo of a part has left a path as it is, the turns' changes to it still stand.
fn unamend(
    db: &Connection,
    operation: i64,
    is_left: impl Fn(&Path) -> bool,
) -> rusqlite::Result<()> {
    let mut query = db.prepare("SELECT rowid, list FROM amendments WHERE operation = ?")?;
    let rows = query.query_map([operation], |row| Ok((row.get(0)?, row.get(1)?)))?;
    for (row, list) in rows.collect::<rusqlite::Result<Vec<(i64, Vec<u8>)>>>()? {
        if let Some(mut list) = Vec::<Change>::decode(&list) {
            list.retain(|change| !is_left(&change.path));
            db.execute("UPDATE amendments SET list = ? WHERE rowid = ?", (list.encode(), row))?;
        }
    }
    Ok(())
}

fn finish(
    db: &Connection,
    operation: &Operation,
    summary: &str,
    steps: &Vec<Change>,
) -> rusqlite::Result<()> {
    let Operation { id, turn, reverses, rewinds, .. } = operation;
    let finish = "UPDATE operations SET steps = ?, summary = ?, finished = 1, failure = NULL WHERE id = ? AND NOT finished";
    if db.execute(finish, (steps.encode(), summary, id))? == 0 {
        return Ok(());
    }
    let mark = "UPDATE turns SET undone = ? WHERE id IN (SELECT value FROM json_each(?))";
    db.execute(mark, (reverses.is_none(), json!(operation.turns).to_string()))?;
    db.execute("DELETE FROM amendments WHERE operation = ?", [reverses])?;
    let rewind = "UPDATE turns SET rewound_by = ?1 WHERE ?2 AND conversation = ?3 AND number >= ?4 AND rewound_by IS NULL";
    db.execute(rewind, (id, *rewinds && reverses.is_none(), &turn.conversation, turn.number))?;
    // Once the conversation has gone on, its undone part cannot come back.
    let unwind = "UPDATE turns SET rewound_by = NULL WHERE rewound_by = ?1 AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?2 AND number > ?3 AND rewound_by IS NULL)";
    db.execute(unwind, (reverses, &turn.conversation, turn.number)).map(drop)
}
