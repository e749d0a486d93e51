//! Undo and redo as operations. One is stored with its steps before the first is taken, and counts as
//! done only once the last is. Until then its turns stand, and the next undo finishes it.

use rusqlite::Connection;

use super::{History, Listing, Selection};
use crate::problem::Problem;
use crate::undo::apply::{self, Failure, Failures};
use crate::undo::disk::Disk;
use crate::undo::encoding::Stored;
use crate::undo::entry::{Change, Role};
use crate::undo::records::{Operation, Turn};
use crate::undo::restore::{self, Restore};
use crate::undo::vault::ExclusiveLock;
use crate::undo::{FileDiff, show};

const MAX_SENTENCES: usize = 30;
/// A preview with more changed lines than this lists its files, and shows no diff.
const MAX_PREVIEWED_LINES: usize = 40;

#[derive(Debug, Clone)]
pub enum UndoRequest {
    /// `rewinds_to` is the first turn that leaves the conversation.
    Undo {
        selection: Selection,
        rewinds_to: Option<Turn>,
    },
    Redo(Operation),
    /// Of one that failed, or was killed.
    Finish(Operation),
}

pub struct Preview {
    pub listing: Listing,
    /// The listed files with their counts, and with their diffs if those are short. Then, for each
    /// overlap, the part of the restore that is left out.
    pub diffs: Vec<FileDiff>,
    /// A sentence for each change that stays.
    pub left: Vec<String>,
    pub is_damaged: bool,
}

impl UndoRequest {
    /// The oldest turn that it is about.
    pub fn turn(&self) -> Option<&Turn> {
        match self {
            Self::Undo { selection, rewinds_to } => rewinds_to.as_ref().or(selection.turns.first()),
            Self::Redo(operation) | Self::Finish(operation) => Some(&operation.turn),
        }
    }

    /// A line for each of its turns, or for the first and the last few.
    pub fn titles(&self) -> String {
        const MOST: usize = 6;
        let mut titles: Vec<&str> = match self {
            Self::Undo { selection, .. } => {
                selection.turns.iter().map(|it| it.title.as_str()).collect()
            }
            _ => Vec::new(),
        };
        if titles.len() > MOST {
            titles.splice(1..titles.len() + 2 - MOST, ["…"]);
        }
        titles.extend(self.turn().filter(|_| titles.is_empty()).map(|turn| turn.title.as_str()));
        titles.join("\n")
    }

    pub fn name(&self) -> String {
        let title = self.turn().map_or("", |turn| &turn.title);
        match self {
            Self::Undo { selection, .. } if selection.turns.first() == self.turn() => {
                selection.name()
            }
            Self::Undo { selection, .. } if !selection.turns.is_empty() => {
                format!("the turns from “{title}”")
            }
            Self::Redo(it) | Self::Finish(it) if it.turns.len() > 1 => {
                format!("{} turns from “{title}”", it.turns.len())
            }
            Self::Redo(it) | Self::Finish(it) if it.files && it.turns.is_empty() => {
                format!("a part of “{title}”")
            }
            _ => format!("“{title}”"),
        }
    }
}

impl History<'_> {
    fn plan(&self, request: &UndoRequest) -> Result<Restore, Problem> {
        let disk = Disk::open(self.vault, self.site)?;
        match request {
            UndoRequest::Undo { selection, rewinds_to } => {
                selection.turns.iter().chain(rewinds_to).try_for_each(|it| self.check_idle(it))?;
                restore::plan(&disk, &self.changes(selection)?)
            }
            UndoRequest::Redo(undo) => restore::plan(&disk, &self.vault.steps(undo.id)?),
            UndoRequest::Finish(operation) => {
                let mut steps = Vec::new();
                for step in self.vault.steps(operation.id)?.into_iter().filter(Change::differs) {
                    let rest = Change { before: disk.observe(&step)?, ..step };
                    steps.extend((rest.role != Role::Anchor && rest.differs()).then_some(rest));
                }
                Ok(Restore { steps, left: Vec::new() })
            }
        }
    }

    fn check_idle(&self, turn: &Turn) -> Result<(), Problem> {
        let owner = turn.owner.as_deref().filter(|owner| Some(*owner) != self.owner);
        if !owner.is_some_and(|owner| self.vault.is_alive(owner)) {
            return Ok(());
        }
        let title = &turn.title;
        Err(Problem::failed(format!(
            "“{title}” or one of its jobs is still running in another Backstay"
        ))
        .fix("use /undo there, or stop it first"))
    }

    pub fn preview(&self, request: &UndoRequest) -> Result<Preview, Problem> {
        let _using = self.vault.in_use()?;
        let restore = self.plan(request)?;
        let listing = self.listing_of(&restore.steps)?;
        let mut diffs = self.diffs(&listing)?;
        if diffs.iter().map(|diff| diff.added + diff.removed).sum::<usize>() > MAX_PREVIEWED_LINES {
            diffs.iter_mut().for_each(|diff| (diff.hunks, diff.omitted) = (Vec::new(), 0));
        }
        diffs.extend(restore.left.iter().take(MAX_SENTENCES).filter_map(|left| {
            let [kept, overruled] = <[_; 2]>::from(left.overlap.clone()?);
            let text = |bytes| String::from_utf8_lossy(bytes);
            let diff =
                FileDiff::between(self.site.show(&left.path), &text(&kept), &text(&overruled));
            Some(FileDiff { note: "an overlap, which is left as you have it".into(), ..diff })
        }));
        let sentences = restore.left.iter().take(MAX_SENTENCES);
        let mut left: Vec<String> =
            sentences.map(|left| format!("{}: {}", self.site.show(&left.path), left.why)).collect();
        let more = restore.left.len() - left.len();
        left.extend((more > 0).then(|| format!("and {more} more")));
        let is_damaged = restore.left.iter().any(|left| left.is_damaged);
        // What it saved is then not written while another instance collects.
        self.vault.commit(false, |_| Ok(Preview { listing, diffs, left, is_damaged }))
    }

    /// Plans afresh, since the files may have changed since the preview. Gives a sentence that says
    /// what was done. With `is_partial`, it goes on without what is damaged, or has failed before.
    pub fn perform(
        &self,
        request: &UndoRequest,
        asked_in: Option<&str>,
        is_partial: bool,
    ) -> Result<String, Problem> {
        let _using = self.vault.in_use()?;
        let project = &self.site.project.path;
        if let UndoRequest::Finish(operation) = request {
            return self.carry_out(operation.id, self.vault.restore_lock(project)?, is_partial);
        }
        let newest = self.vault.newest_operation(project)?;
        let restore = self.plan(request)?;
        if let Some(left) = restore.left.iter().find(|left| left.is_damaged && !is_partial) {
            let name = self.site.show(&left.path);
            let why =
                format!("nothing was changed: the saved copy of {name} is missing or damaged");
            return Err(Problem::failed(why).fix("add --partial to restore the rest"));
        }
        let amendments = match request {
            UndoRequest::Undo { selection, .. } => self.amendments(selection, &restore)?,
            _ => Vec::new(),
        };
        let lock = self.vault.restore_lock(project)?;
        if self.vault.newest_operation(project)? != newest || !self.is_current(request)? {
            let why = "another undo has changed this project's turns meanwhile; nothing was done";
            return Err(Problem::failed(why).fix("try again"));
        }
        let summary = self.describe(request, &restore);
        let stored = self.vault.commit(true, |db| {
            let id = insert(db, request, asked_in, &summary, &restore.steps)?;
            for (turn, list) in &amendments {
                db.execute("INSERT INTO amendments VALUES (?, ?, ?)", (id, turn, list.encode()))?;
            }
            Ok(id)
        });
        let unchanged =
            |it: Problem| Problem { message: format!("nothing was changed: {}", it.message), ..it };
        self.carry_out(stored.map_err(unchanged)?, lock, false)
    }

    fn is_current(&self, request: &UndoRequest) -> Result<bool, Problem> {
        let conversation = request.turn().and_then(|turn| turn.conversation.as_deref());
        match request {
            UndoRequest::Undo { selection, .. } => {
                let unfinished = self.unfinished(conversation)?;
                let is_blocked =
                    unfinished.is_some_and(|it| it.turn.conversation.as_deref() == conversation);
                let ids =
                    serde_json::json!(selection.turns.iter().map(|it| it.id).collect::<Vec<_>>());
                let undone = "undone AND id IN (SELECT value FROM json_each(?2))";
                Ok(!is_blocked && self.turns(undone, ids.to_string())?.is_empty())
            }
            UndoRequest::Redo(undo) | UndoRequest::Finish(undo) => {
                Ok(self.last_undo(conversation)?.is_some_and(|last| last.id == undo.id))
            }
        }
    }

    /// One sentence, for the user and the model alike.
    fn describe(&self, request: &UndoRequest, restore: &Restore) -> String {
        let (verb, has_files) = match request {
            UndoRequest::Undo { selection, .. } => ("undid", !selection.turns.is_empty()),
            UndoRequest::Redo(undo) | UndoRequest::Finish(undo) => ("redid", undo.files),
        };
        let sentence = format!("{verb} {}", request.name());
        let files = show::files(&restore.steps);
        let names: Vec<String> = files.iter().map(|file| self.site.show(&file.path)).collect();
        let sentence = match show::summary(&restore.steps) {
            _ if !has_files => sentence,
            Some(summary) if names.is_empty() => format!("{sentence}: restored {summary}"),
            Some(summary) => format!("{sentence}: restored {summary} ({})", show::listed(&names)),
            None => format!("{sentence}: no file needed restoring"),
        };
        let left: Vec<String> = restore.left.iter().map(|it| self.site.show(&it.path)).collect();
        if left.is_empty() { sentence } else { format!("{sentence}; left {}", show::listed(&left)) }
    }

    /// Takes an operation's steps, unless another instance has finished it. Gives its summary.
    pub(super) fn carry_out(
        &self,
        id: i64,
        mut lock: ExclusiveLock,
        leaves_failed: bool,
    ) -> Result<String, Problem> {
        loop {
            let operation = self.vault.operation(id)?;
            if operation.is_finished {
                return Ok(operation.summary);
            }
            let disk = Disk::open(self.vault, self.site)?;
            let mut steps = self.vault.steps(id)?;
            apply::clear_temporaries(&disk, &steps);
            if let Some(failures) = apply::run(&disk, &steps) {
                disk.refs.forget();
                for step in steps.iter_mut().filter(|step| step.role == Role::Anchor) {
                    step.after = Some(disk.anchor(&step.path)?);
                }
                // The steps may have filled the disk.
                self.vault.release_if_full();
                return self.conclude(&operation, &steps, failures, leaves_failed);
            }
            // The process is suspended here.
            drop(lock);
            lock = self.vault.restore_lock(&self.site.project.path)?;
        }
    }

    fn conclude(
        &self,
        operation: &Operation,
        steps: &Vec<Change>,
        failures: Failures,
        leaves_failed: bool,
    ) -> Result<String, Problem> {
        let names = |failed: bool| {
            let chosen =
                failures.iter().filter(|(_, it)| matches!(it, Failure::Failed(_)) == failed);
            show::listed(&chosen.map(|(path, _)| self.site.show(path)).collect::<Vec<_>>())
        };
        let cause = failures.values().find_map(|failure| match failure {
            Failure::Failed(cause) => Some(cause),
            Failure::Overtaken => None,
        });
        if let Some(cause) = cause.filter(|_| !leaves_failed) {
            let failure = format!("cannot restore {}: {}", names(true), cause.message);
            let note = "UPDATE operations SET steps = ?, failure = ? WHERE id = ?";
            // If even this fails, the operation counts as killed, and is still finished by the next try.
            let _ = self
                .vault
                .commit(false, |db| db.execute(note, (steps.encode(), &failure, operation.id)));
            return Err(operation.unfinished(&failure, cause.fix.as_deref()));
        }
        let mut summary = operation.summary.clone();
        if failures.values().any(|failure| matches!(failure, Failure::Overtaken)) {
            summary += &format!("; left {}, which changed meanwhile", names(false));
        }
        summary.extend(
            cause.map(|cause| format!("; could not restore {}: {}", names(true), cause.message)),
        );
        match (operation.rewinds && operation.reverses.is_none(), operation.files) {
            (true, true) => summary += "; took the conversation back to before it",
            (true, false) => {
                summary +=
                    ": took the conversation back to before it, and kept its changes to files"
            }
            (false, _) => {}
        }
        let finished = self.vault.commit(false, |db| finish(db, operation, &summary, steps));
        finished
            .map_err(|problem| operation.unfinished(&problem.message, problem.fix.as_deref()))?;
        Ok(summary)
    }
}

impl Operation {
    /// `undo` or `redo`.
    pub fn verb(&self) -> &'static str {
        if self.reverses.is_some() { "redo" } else { "undo" }
    }

    pub fn unfinished(&self, failure: &str, fix: Option<&str>) -> Problem {
        let (verb, title) = (self.verb(), &self.turn.title);
        let fix = fix.unwrap_or("mend that");
        Problem::failed(format!("the {verb} of “{title}” is not finished: {failure}"))
            .fix(format!("{fix}, and {verb} again, which finishes it"))
    }
}

fn insert(
    db: &Connection,
    request: &UndoRequest,
    asked_in: Option<&str>,
    summary: &str,
    steps: &Vec<Change>,
) -> rusqlite::Result<i64> {
    let (reverses, files, rewinds, turns) = match request {
        UndoRequest::Undo { selection, rewinds_to } => {
            let whole = selection.turns.iter().filter(|_| selection.is_whole());
            let turns = whole.map(|turn| turn.id).collect();
            (None, !selection.turns.is_empty(), rewinds_to.is_some(), turns)
        }
        UndoRequest::Redo(undo) | UndoRequest::Finish(undo) => {
            (Some(undo.id), undo.files, undo.rewinds && undo.is_finished, undo.turns.clone())
        }
    };
    // An undo that failed ends with its redo, and has then taken nothing back.
    let abandon = "UPDATE operations SET finished = 1, rewinds = 0, summary = 'began an undo, which failed' WHERE id = ? AND NOT finished";
    db.execute(abandon, [reverses])?;
    let insert = "INSERT INTO operations (turn, reverses, files, rewinds, asked_in, summary, steps, turns) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let turn = request.turn().map(|turn| turn.id);
    let turns = serde_json::json!(turns).to_string();
    db.execute(insert, (turn, reverses, files, rewinds, asked_in, summary, steps.encode(), turns))?;
    Ok(db.last_insert_rowid())
}

fn finish(
    db: &Connection,
    operation: &Operation,
    summary: &str,
    steps: &Vec<Change>,
) -> rusqlite::Result<()> {
    let Operation { id, turn, reverses, rewinds, .. } = operation;
    let finish =
        "UPDATE operations SET steps = ?, summary = ?, finished = 1, failure = NULL WHERE id = ?";
    db.execute(finish, (steps.encode(), summary, id))?;
    let mark = "UPDATE turns SET undone = ? WHERE id IN (SELECT value FROM json_each(?))";
    db.execute(mark, (reverses.is_none(), serde_json::json!(operation.turns).to_string()))?;
    db.execute("DELETE FROM amendments WHERE operation = ?", [reverses])?;
    let rewind = "UPDATE turns SET rewound_by = ?1 WHERE ?2 AND conversation = ?3 AND number >= ?4 AND rewound_by IS NULL";
    db.execute(rewind, (id, *rewinds && reverses.is_none(), &turn.conversation, turn.number))?;
    // Once the conversation has gone on, its undone part cannot come back.
    let unwind = "UPDATE turns SET rewound_by = NULL WHERE rewound_by = ?1 AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?2 AND number > ?3 AND rewound_by IS NULL)";
    db.execute(unwind, (reverses, &turn.conversation, turn.number)).map(drop)
}
