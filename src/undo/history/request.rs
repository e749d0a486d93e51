//! What the user can ask of undo, the plan for it, and how that is put into words.

use std::collections::HashSet;
use std::path::Path;

use super::History;
use super::listing::Listing;
use super::selection::Selection;
use crate::problem::Problem;
use crate::protocol::FileDiff;
use crate::undo::disk::Disk;
use crate::undo::entry::{self, Change, Role};
use crate::undo::restore::{self, Restore};
use crate::undo::store::records::{Operation, Turn};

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
    /// Finishes an operation that failed, or was killed.
    Finish(Operation),
}

/// What a request would do, for the user to confirm.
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
    pub(super) fn plan(&self, request: &UndoRequest) -> Result<Restore, Problem> {
        let disk = Disk::open(self.blobs, self.workspace)?;
        match request {
            UndoRequest::Undo { selection, rewinds_to } => {
                selection.turns.iter().chain(rewinds_to).try_for_each(|it| self.check_idle(it))?;
                restore::plan(&disk, &self.changes(selection)?)
            }
            UndoRequest::Redo(undo) => restore::plan(&disk, &self.blobs.steps(undo.id)?),
            UndoRequest::Finish(operation) => {
                restore::plan(&disk, &self.remaining(&disk, operation)?)
            }
        }
    }

    /// The steps that an operation has not taken, as changes to take back. They are planned anew,
    /// since the user may have edited a file or moved a branch before trying again.
    fn remaining(&self, disk: &Disk, operation: &Operation) -> Result<Vec<Change>, Problem> {
        let mut remaining = Vec::new();
        for step in self.blobs.steps(operation.id)? {
            if step.role == Role::Anchor {
                // After a kill, it does not say where the steps have left `HEAD`.
                remaining.extend(operation.failure.is_some().then_some(step));
                continue;
            }
            let now = disk.observe(&step)?;
            let kind = |entry: Option<entry::Entry>| entry.map(|entry| entry.kind);
            // To put a folder in a file's place, or the reverse, takes more than one move.
            let is_half_way = kind(step.before) != kind(step.after)
                && (now.is_none()
                    || (kind(now) == kind(step.after) && now.is_some_and(|it| it.is_dir())));
            if !entry::same(now.as_ref(), step.after.as_ref()) {
                let after = if is_half_way { now } else { step.before };
                remaining.push(Change { before: step.after, after, ..step });
            }
        }
        Ok(remaining)
    }

    /// An operation's steps, with those of a new plan in the place of the ones that it has not taken.
    pub(super) fn renewed_steps(&self, id: i64, restore: &Restore) -> Result<Vec<Change>, Problem> {
        let disk = Disk::open(self.blobs, self.workspace)?;
        let renewed: HashSet<(&Path, bool)> =
            restore.steps.iter().map(|it| (it.path.as_path(), it.role == Role::Anchor)).collect();
        let mut steps = restore.steps.clone();
        for step in self.blobs.steps(id)? {
            let is_anchor = step.role == Role::Anchor;
            if !renewed.contains(&(step.path.as_path(), is_anchor))
                && (is_anchor || entry::same(disk.observe(&step)?.as_ref(), step.after.as_ref()))
            {
                steps.push(step);
            }
        }
        Ok(steps)
    }

    fn check_idle(&self, turn: &Turn) -> Result<(), Problem> {
        let owner = turn.owner.as_deref().filter(|owner| Some(*owner) != self.owner);
        if !owner.is_some_and(|owner| self.blobs.is_alive(owner)) {
            return Ok(());
        }
        let title = &turn.title;
        Err(Problem::failed(format!(
            "“{title}” or one of its jobs is still running in another Backstay"
        ))
        .fix("use /undo there, or stop it first"))
    }

    pub fn preview(&self, request: &UndoRequest) -> Result<Preview, Problem> {
        let _using = self.blobs.in_use()?;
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
                FileDiff::between(self.workspace.show(&left.path), &text(&kept), &text(&overruled));
            Some(FileDiff { note: "an overlap, which is left as you have it".into(), ..diff })
        }));
        let sentences = restore.left.iter().take(MAX_SENTENCES);
        let mut left: Vec<String> = sentences
            .map(|left| format!("{}: {}", self.workspace.show(&left.path), left.why))
            .collect();
        let more = restore.left.len() - left.len();
        left.extend((more > 0).then(|| format!("and {more} more")));
        let is_damaged = restore.left.iter().any(|left| left.is_damaged);
        // What it saved is then not written while another instance collects.
        self.blobs.commit(false, |_| Ok(Preview { listing, diffs, left, is_damaged }))
    }
}
