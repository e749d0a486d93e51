//! Which changes a diff or an undo is about, and what remains of the turns if only a part is undone.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::History;
use crate::fs::files;
use crate::problem::Problem;
use crate::protocol::Extent;
use crate::text;
use crate::undo::entry::{Change, Entry, Role};
use crate::undo::restore::Restore;
use crate::undo::restore::merge::{self, MAX_MERGED, distance};
use crate::undo::store::records::Turn;
use crate::undo::{renames, show};

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// All of one conversation, oldest first.
    pub turns: Vec<Turn>,
    pub(super) part: Part,
}

#[derive(Debug, Clone, Default)]
pub(super) enum Part {
    #[default]
    Whole,
    /// What lies at and below these.
    Paths(Vec<PathBuf>),
    /// From a file without one hunk to that file with it. `original` is the file before the turns.
    Hunk { change: Box<Change>, original: Box<Entry> },
}

impl Part {
    fn paths(&self) -> HashSet<&Path> {
        let Self::Paths(paths) = self else { return HashSet::new() };
        paths.iter().map(PathBuf::as_path).collect()
    }
}

impl Selection {
    pub fn whole(turns: Vec<Turn>) -> Self {
        Self { turns, part: Part::Whole }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.part, Part::Whole)
    }

    /// Says that its turns changed none of the extent's paths.
    pub fn lacks(&self, extent: &Extent) -> String {
        let paths: Vec<String> = extent.paths.iter().map(|it| it.display().to_string()).collect();
        let name = Self::whole(self.turns.clone()).name();
        match (paths.is_empty(), extent.turns) {
            (true, _) => format!("{name} left no change in the end"),
            (false, None) => format!("{name} left no change in {}", text::listed(&paths)),
            (false, Some(_)) => format!(
                "{name} left no change in {}; --all and --turns N reach further back",
                text::listed(&paths)
            ),
        }
    }

    /// Such as `“fix it”`, or `a part of 3 turns from “fix it”`.
    pub fn name(&self) -> String {
        let part = if self.is_whole() { "" } else { "a part of " };
        match &self.turns[..] {
            [] => "no turn".to_owned(),
            [only] => format!("{part}“{}”", only.title),
            [first, ..] => format!("{part}{} turns from “{}”", self.turns.len(), first.title),
        }
    }
}

impl History<'_> {
    /// The last turns of this conversation, or else of that of the project's newest turn.
    pub fn select(
        &self,
        conversation: Option<&str>,
        extent: &Extent,
    ) -> Result<Selection, Problem> {
        let turns = self.last_changed(conversation, extent.turns.unwrap_or(usize::MAX))?;
        let paths: Vec<PathBuf> = extent.paths.iter().map(|path| self.resolve(path)).collect();
        if paths.is_empty() { Ok(Selection::whole(turns)) } else { self.narrow(turns, paths) }
    }

    /// A link at its end is the file that is meant.
    fn resolve(&self, typed: &Path) -> PathBuf {
        let path = self.workspace.folder.join(self.workspace.dirs.expand(typed));
        let real = match path.parent().zip(path.file_name()) {
            Some((folder, name)) => files::locate(folder).map(|(folder, _)| folder.join(name)),
            None => files::locate(&path).map(|(real, _)| real),
        };
        real.unwrap_or(path)
    }

    /// A rename is taken with both its names, and git's state only whole.
    pub(super) fn narrow(
        &self,
        turns: Vec<Turn>,
        paths: Vec<PathBuf>,
    ) -> Result<Selection, Problem> {
        let changes = self.blobs.changes(&turns)?;
        let git_dirs =
            changes.iter().filter(|it| matches!(it.role, Role::Anchor | Role::Repository));
        let git_dirs = git_dirs.filter(|it| paths.iter().any(|named| named.starts_with(&it.path)));
        let git_dirs: Vec<PathBuf> = git_dirs.map(|change| change.path.clone()).collect();
        let mut paths: HashSet<PathBuf> = paths.into_iter().chain(git_dirs).collect();
        let mut renames = renames::by_stamp(&changes);
        let shown = show::own_files(self.blobs, &changes)?.into_iter();
        renames.extend(shown.filter_map(|it| Some([it.renamed_from?, it.path])));
        // One file may have taken the name of another, which had taken a third's.
        loop {
            let is_named = |path: &PathBuf| path.ancestors().any(|it| paths.contains(it));
            let more: Vec<_> = renames.extract_if(.., |names| names.iter().any(is_named)).collect();
            if more.is_empty() {
                return Ok(Selection { turns, part: Part::Paths(paths.into_iter().collect()) });
            }
            paths.extend(more.into_iter().flatten());
        }
    }

    pub(super) fn changes(&self, selection: &Selection) -> Result<Vec<Change>, Problem> {
        let paths = match &selection.part {
            Part::Whole => return self.blobs.changes(&selection.turns),
            Part::Hunk { change, .. } => return Ok(vec![Change::clone(change)]),
            Part::Paths(_) => selection.part.paths(),
        };
        let changes = self.blobs.changes(&selection.turns)?;
        let is_named = |change: &Change| change.path.ancestors().any(|it| paths.contains(it));
        let named = changes.iter().filter(|change| is_named(change));
        let above: HashSet<&Path> = named.flat_map(|it| it.path.ancestors().skip(1)).collect();
        // The folders on the way come back or go with their files.
        let comes_or_goes = |change: &Change| {
            let is_folder = |side: Option<Entry>| side.is_some_and(|entry| entry.is_dir());
            above.contains(change.path.as_path())
                && is_folder(change.before) != is_folder(change.after)
        };
        Ok(changes.iter().filter(|it| is_named(it) || comes_or_goes(it)).cloned().collect())
    }

    /// Whether it has any change at all.
    pub fn has_changes(&self, selection: &Selection) -> Result<bool, Problem> {
        Ok(self.changes(selection)?.iter().any(|change| change.role != Role::Anchor))
    }

    /// For each turn, the changes that take the place of its own once this restore is done.
    pub(super) fn amendments(
        &self,
        selection: &Selection,
        restore: &Restore,
    ) -> Result<Vec<(i64, Vec<Change>)>, Problem> {
        let stepped: HashSet<&Path> =
            restore.steps.iter().map(|step| step.path.as_path()).collect();
        let named = selection.part.paths();
        let mut amendments = Vec::new();
        for turn in selection.turns.iter().filter(|_| !selection.is_whole()) {
            let mut changes = self.blobs.recorded_changes(turn.id)?;
            match &selection.part {
                Part::Hunk { change: hunk, original } => {
                    changes.retain(|change| change.path == hunk.path);
                    for change in &mut changes {
                        change.before = self.without_hunk(change.before, hunk, original)?;
                        change.after = self.without_hunk(change.after, hunk, original)?;
                    }
                }
                Part::Paths(_) => changes.retain_mut(|change| {
                    (change.before, change.after) = (None, None);
                    stepped.contains(change.path.as_path())
                        || change.path.ancestors().any(|it| named.contains(it))
                }),
                Part::Whole => {}
            }
            amendments.extend((!changes.is_empty()).then_some((turn.id, changes)));
        }
        Ok(amendments)
    }

    /// A version of the hunk's file as it would be had no turn made that hunk.
    fn without_hunk(
        &self,
        version: Option<Entry>,
        hunk: &Change,
        original: &Entry,
    ) -> Result<Option<Entry>, Problem> {
        let read = |entry| self.blobs.read_file(entry, MAX_MERGED);
        let texts = [version, hunk.after, hunk.before, Some(*original)].map(read);
        let [Ok(Some(text)), Ok(Some(with)), Ok(Some(without)), Ok(Some(original))] = texts else {
            return Ok(version);
        };
        let merged = merge::three_way(&with, &without, &text);
        // Where a later turn has rewritten the hunk's lines, those go too.
        let merged = merged.overruled.unwrap_or(merged.bytes);
        // A version from before the hunk lacks it already, and could only get its old lines twice.
        if text != with && distance(&merged, &original) >= distance(&text, &original) {
            return Ok(version);
        }
        let stored = self.blobs.put_file(&merged[..], u64::MAX)?;
        Ok(version.map(|version| stored.map_or(version, |content| version.holding(content))))
    }
}
