//! A project's past turns: their diffs, and taking them back.

use std::fs::File;

use tokio_util::sync::CancellationToken;

use super::disk::Disk;
use super::entry::{Change, Role, Stored};
use super::recorder::Recorder;
use super::records::{Operation, Turn};
use super::restore::{self, Restore};
use super::vault::Vault;
use super::{FileDiff, LazyPlan, apply, patch, show};
use crate::fs::files;
use crate::policy::names::Names;
use crate::problem::Problem;
use crate::sandbox::Site;
use crate::store::bytes;

const MAX_DIFFS: usize = 200;
const HAS_CHANGES: &str = "NOT undone AND id IN (SELECT turn FROM changes)";

pub struct History<'a> {
    vault: &'a Vault,
    site: &'a Site,
    owner: Option<&'a str>,
    /// What had to be finished first.
    pub(super) notices: Vec<String>,
    /// One instance at a time restores, and none collects meanwhile.
    _locks: [File; 2],
}

#[derive(Debug, Clone)]
pub enum Wish {
    Undo { turn: Turn, files: bool, conversation: bool },
    Redo(Operation),
}

pub struct Preview {
    /// Such as `2 files and git's state`; `None` if no file would change.
    pub summary: Option<String>,
    pub diffs: Vec<FileDiff>,
    /// A sentence for each change that stays.
    pub left: Vec<String>,
    /// For each overlap, the part of the restore that is left out.
    pub overlaps: Vec<FileDiff>,
    pub is_damaged: bool,
}

impl Wish {
    pub fn turn(&self) -> &Turn {
        match self {
            Self::Undo { turn, .. } | Self::Redo(Operation { turn, .. }) => turn,
        }
    }

    /// Whether it touches files, and whether the conversation.
    pub fn scope(&self) -> (bool, bool) {
        match self {
            Self::Undo { files, conversation, .. } => (*files, *conversation),
            Self::Redo(undo) => (undo.files, undo.rewinds),
        }
    }
}

impl<'a> History<'a> {
    pub(super) fn open(
        recorder: &'a mut Recorder,
        site: &'a Site,
        plan: LazyPlan,
        stop: &CancellationToken,
    ) -> Result<Self, Problem> {
        let locks = [recorder.vault.in_use()?, recorder.vault.lock_file("restore.lock")?];
        locks[1].lock().map_err(|error| Problem::caused("cannot lock the undo store", &error))?;
        let (project, mut notices) = (bytes(&site.project.path), Vec::new());
        for turn in recorder.vault.turns("owner NOT NULL", -1, [project])? {
            if !turn.owner.as_ref().is_some_and(|owner| recorder.vault.is_alive(owner))
                && recorder.adopt(&turn, plan, stop)?
            {
                notices.push(format!("Backstay was stopped during a call of “{}”; all that has changed since counts as that turn's, so read its diff before you undo it", turn.title));
            }
        }
        let mut history =
            Self { vault: &recorder.vault, site, owner: recorder.owner(), notices, _locks: locks };
        for operation in history.vault.operations("project = ? AND NOT finished", [project])? {
            let steps = history.vault.steps(operation.id)?;
            let failures = history.with_disk(|disk| {
                apply::clear_temporaries(disk, &steps);
                history.carry_out(disk, operation.id, steps.clone())
            })?;
            history
                .notices
                .push(format!("finished what a stopped Backstay had begun: {}", operation.summary));
            history.notices.extend(failures);
        }
        Ok(history)
    }

    fn with_disk<T>(&self, work: impl FnOnce(&Disk) -> Result<T, Problem>) -> Result<T, Problem> {
        let names = Names::new(&self.site.settings.sandbox, &self.site.dirs)
            .map_err(|error| Problem::caused("cannot read the masks", &error))?;
        let host = files::open_root().map_err(|error| Problem::caused("cannot open /", &error))?;
        work(&Disk { vault: self.vault, host, names: &names })
    }

    /// The newest turn whose changes still stand.
    pub fn last_changed(&self) -> Result<Option<Turn>, Problem> {
        let mut before = i64::MAX;
        while let Some(turn) = self
            .vault
            .turns(
                &format!("{HAS_CHANGES} AND id < ?2"),
                1,
                (bytes(&self.site.project.path), before),
            )?
            .pop()
        {
            // Its calls may have cancelled each other out.
            if self.vault.changes(turn.id)?.iter().any(|change| change.role != Role::Anchor) {
                return Ok(Some(turn));
            }
            before = turn.id;
        }
        Ok(None)
    }

    /// The newest turn that is still part of this conversation, or else of any.
    pub fn last_spoken(&self, conversation: Option<&str>) -> Result<Option<Turn>, Problem> {
        let condition = "rewound_by IS NULL AND conversation = coalesce(?2, conversation)";
        Ok(self.vault.turns(condition, 1, (bytes(&self.site.project.path), conversation))?.pop())
    }

    /// The newest undo that has not been redone.
    pub fn last_undo(&self) -> Result<Option<Operation>, Problem> {
        let condition = "project = ? AND reverses IS NULL AND o.id NOT IN (SELECT reverses FROM operations WHERE reverses NOT NULL)";
        Ok(self.vault.operations(condition, [bytes(&self.site.project.path)])?.pop())
    }

    /// A turn's summary and its diffs.
    pub fn diffs(&self, turn: &Turn) -> Result<(String, Vec<FileDiff>), Problem> {
        let changes = self.vault.changes(turn.id)?;
        Ok((
            show::summary(&changes).unwrap_or_default(),
            show::diffs(self.vault, self.site, &changes, MAX_DIFFS)?,
        ))
    }

    /// Hands over a turn's patch file by file, and returns the files that a patch cannot hold.
    pub fn patch(&self, turn: &Turn, mut sink: impl FnMut(&[u8])) -> Result<Vec<String>, Problem> {
        let mut left_out = Vec::new();
        for file in show::files(&self.vault.changes(turn.id)?) {
            match patch::of(self.vault, &self.site.project.path, &file)? {
                Some(part) => sink(&part),
                None => left_out.push(self.site.show(&file.path)),
            }
        }
        Ok(left_out)
    }

    fn plan(&self, disk: &Disk, wish: &Wish) -> Result<Restore, Problem> {
        if wish
            .turn()
            .owner
            .as_deref()
            .is_some_and(|owner| Some(owner) != self.owner && self.vault.is_alive(owner))
        {
            return Err(Problem::failed(format!(
                "“{}” or one of its jobs is still running in another Backstay",
                wish.turn().title
            ))
            .fix("use /undo there, or stop it first"));
        }
        match wish {
            _ if !wish.scope().0 => Ok(Restore::default()),
            Wish::Undo { turn, .. } => restore::plan(disk, &self.vault.changes(turn.id)?),
            Wish::Redo(undo) => restore::plan(disk, &self.vault.steps(undo.id)?),
        }
    }

    pub fn preview(&self, wish: &Wish) -> Result<Preview, Problem> {
        let restore = self.with_disk(|disk| self.plan(disk, wish))?;
        let overlaps = restore.left.iter().filter_map(|left| {
            let (kept, overruled) = left.overlap.as_ref()?;
            let diff = FileDiff::between(
                self.site.show(&left.path),
                &String::from_utf8_lossy(kept),
                &String::from_utf8_lossy(overruled),
            );
            Some(FileDiff { note: "an overlap, which is left as you have it".into(), ..diff })
        });
        let preview = Preview {
            summary: show::summary(&restore.steps),
            diffs: show::diffs(self.vault, self.site, &restore.steps, MAX_DIFFS)?,
            left: self.sentences(&restore),
            overlaps: overlaps.collect(),
            is_damaged: restore.left.iter().any(|left| left.is_damaged),
        };
        // What it saved is then not written while another instance collects.
        self.vault.commit(false, |_| Ok(preview))
    }

    fn sentences(&self, restore: &Restore) -> Vec<String> {
        const MAX: usize = 30;
        let mut sentences: Vec<String> = restore
            .left
            .iter()
            .take(MAX)
            .map(|left| format!("{}: {}", self.site.show(&left.path), left.why))
            .collect();
        sentences.extend(
            restore
                .left
                .len()
                .checked_sub(MAX)
                .filter(|more| *more > 0)
                .map(|more| format!("and {more} more")),
        );
        sentences
    }

    /// Plans afresh, since the files may have changed since the preview. Returns what was done, and what failed.
    pub fn perform(
        &self,
        wish: &Wish,
        asked_in: Option<&str>,
        despite_damage: bool,
    ) -> Result<(String, Vec<String>), Problem> {
        let (turn, (files, rewinds)) = (wish.turn(), wish.scope());
        let is_current = match wish {
            Wish::Undo { .. } => {
                !files || self.last_changed()?.is_some_and(|last| last.id == turn.id)
            }
            Wish::Redo(undo) => self.last_undo()?.is_some_and(|last| last.id == undo.id),
        };
        if !is_current {
            return Err(Problem::failed(
                "another Backstay has changed this project's turns meanwhile; nothing was done",
            )
            .fix("try again"));
        }
        self.with_disk(|disk| {
            let restore = self.plan(disk, wish)?;
            if let Some(left) = restore.left.iter().find(|left| left.is_damaged && !despite_damage) {
                return Err(Problem::failed(format!("nothing was changed: the saved copy of {} is missing or damaged", self.site.show(&left.path))).fix("add --partial to restore the rest"));
            }
            let reverses = if let Wish::Redo(undo) = wish { Some(undo.id) } else { None };
            let summary = self.describe(wish, &restore);
            let id = self.vault.commit(true, |db| {
                let insert = "INSERT INTO operations (turn, reverses, files, rewinds, asked_in, summary, steps) VALUES (?, ?, ?, ?, ?, ?, ?)";
                db.execute(insert, (turn.id, reverses, files, rewinds, asked_in, &summary, restore.steps.encode()))?;
                let id = db.last_insert_rowid();
                db.execute("UPDATE turns SET undone = ? WHERE id = ? AND ?", (reverses.is_none(), turn.id, files))?;
                let rewind = "UPDATE turns SET rewound_by = ?1 WHERE ?2 AND conversation = ?3 AND id >= ?4 AND rewound_by IS NULL";
                db.execute(rewind, (id, rewinds && reverses.is_none(), &turn.conversation, turn.id))?;
                // Once the conversation has gone on, its undone part cannot come back.
                let unwind = "UPDATE turns SET rewound_by = NULL WHERE rewound_by = ?1 AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?2 AND id > ?3 AND rewound_by IS NULL)";
                db.execute(unwind, (reverses, &turn.conversation, turn.id))?;
                Ok(id)
            })?;
            Ok((summary, self.carry_out(disk, id, restore.steps)?))
        })
    }

    /// One sentence, for the user and the model alike.
    fn describe(&self, wish: &Wish, restore: &Restore) -> String {
        let (files, rewinds) = wish.scope();
        let names: Vec<String> =
            show::files(&restore.steps).iter().map(|file| self.site.show(&file.path)).collect();
        let mut parts = Vec::new();
        parts.extend(files.then(|| match show::summary(&restore.steps) {
            Some(summary) if names.is_empty() => format!("restored {summary}"),
            Some(summary) => format!("restored {summary} ({})", show::listed(&names)),
            None => "no file needed restoring".to_owned(),
        }));
        let left: Vec<String> =
            restore.left.iter().map(|left| self.site.show(&left.path)).collect();
        parts.extend((!left.is_empty()).then(|| format!("left {}", show::listed(&left))));
        let is_undo = matches!(wish, Wish::Undo { .. });
        parts.extend((rewinds && is_undo).then(|| {
            format!(
                "took the conversation back to before it{}",
                if files { "" } else { ", and kept its changes to files" }
            )
        }));
        format!(
            "{} “{}”{}{}",
            if is_undo { "undid" } else { "redid" },
            wish.turn().title,
            if parts.is_empty() { "" } else { ": " },
            parts.join("; ")
        )
    }

    fn carry_out(
        &self,
        disk: &Disk,
        operation: i64,
        mut steps: Vec<Change>,
    ) -> Result<Vec<String>, Problem> {
        let failures = apply::run(disk, &steps);
        for step in steps.iter_mut().filter(|step| step.role == Role::Anchor) {
            step.after = Some(disk.anchor(&step.path)?);
        }
        self.vault.commit(false, |db| {
            db.execute(
                "UPDATE operations SET steps = ?, finished = 1 WHERE id = ?",
                (steps.encode(), operation),
            )
        })?;
        Ok(failures
            .into_iter()
            .map(|(path, cause)| format!("{} was not restored: {cause}", self.site.show(&path)))
            .collect())
    }
}
