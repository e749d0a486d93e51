//! What the end of a turn says of its changes.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compare::Gap;
use super::entry::{Change, Class, Entry, Kind};
use super::journal::Remarks;
use super::show::{diff, listed, others, own_files, phrase};
use super::vault::Vault;
use crate::problem::Problem;
use crate::sandbox::Site;

/// Lines are not counted for a turn that changed more files.
const MAX_COUNTED: usize = 3000;

/// What a turn did, beyond the names of its files. It is part of a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Lines added and removed.
    pub lines: Option<(usize, usize)>,
    /// Such as `git's state` and `12 ignored files`.
    pub others: Vec<String>,
    /// What it changed that undo cannot bring back.
    pub lost: Vec<String>,
    /// What its commands could have changed unseen.
    pub uncovered: Vec<String>,
    /// Changed files that the user may later run with full rights.
    pub runs_later: Vec<String>,
    /// Folders of build output whose changes were not kept.
    pub skipped: Vec<String>,
    /// Files that changed while its commands ran, and not by them.
    pub foreign: Vec<String>,
    /// The user's folders that its contained commands could write.
    pub writable: Vec<String>,
    /// The hosts that it reached, and those that its jobs may reach.
    pub hosts: Vec<String>,
    pub ran_outside: bool,
    /// The addresses of the published ports.
    pub serving: Vec<String>,
    /// The ports on which a job listens, and that are not published.
    pub listening: Vec<u16>,
}

/// One of a tally's lists of paths.
pub struct PathList<'a> {
    pub label: &'static str,
    pub names: &'a [String],
    pub is_warning: bool,
}

impl Tally {
    pub fn phrase(&self, files: usize) -> Option<String> {
        phrase(files, self.lines, &self.others)
    }

    /// Its lists of paths that are not empty.
    pub fn lists(&self) -> impl Iterator<Item = PathList<'_>> {
        let lists = [
            ("undo cannot bring back", &self.lost, true),
            ("undo does not cover", &self.uncovered, false),
            ("build output that undo skips", &self.skipped, false),
            ("changed meanwhile, not by this turn", &self.foreign, false),
            ("runs later, outside the sandbox", &self.runs_later, false),
        ];
        let lists = lists.into_iter().filter(|(_, names, _)| !names.is_empty());
        lists.map(|(label, names, is_warning)| PathList { label, names, is_warning })
    }

    /// A line for each list, with whether it is a warning.
    pub fn remarks(&self) -> Vec<(String, bool)> {
        let line =
            |list: PathList| (format!("{}: {}", list.label, listed(list.names)), list.is_warning);
        self.lists().map(line).collect()
    }
}

fn name(site: &Site, path: &Path, entry: &Entry) -> String {
    format!("{}{}", site.show(path), if entry.is_dir() { "/" } else { "" })
}

/// The changed paths, and the rest of what ends a turn.
pub fn tally(
    vault: &Vault,
    site: &Site,
    changes: &[Change],
    gaps: &[Gap],
    remarks: &Remarks,
) -> Result<(Vec<PathBuf>, Tally), Problem> {
    let files = own_files(vault, changes)?;
    let mut lines = (files.len() <= MAX_COUNTED).then_some((0, 0));
    for file in files.iter().filter(|_| files.len() <= MAX_COUNTED) {
        let (diff, _) = diff(vault, site, file, 0)?;
        lines = lines.map(|(added, removed)| (added + diff.added, removed + diff.removed));
    }
    let moved: std::collections::HashSet<_> = changes
        .iter()
        .filter_map(|change| change.after.filter(|entry| !entry.is_held()))
        .map(|entry| entry.stamp.of_content())
        .collect();
    let is_lost = |entry: &Entry| {
        !entry.is_held()
            && entry.kind != Kind::Special
            && !moved.contains(&entry.stamp.of_content())
    };
    let lost: Vec<String> = changes
        .iter()
        .filter_map(|change| Some(name(site, &change.path, &change.before.filter(is_lost)?)))
        .take(100)
        .collect();
    // Such as a file into which the turn wrote a secret.
    let unsaved = files
        .iter()
        .filter(|file| gaps.iter().all(|gap| gap.path != file.path))
        .filter_map(|file| {
            Some(name(
                site,
                &file.path,
                &file.after.filter(|entry| entry.kind == Kind::Unreadable)?,
            ))
        });
    let uncovered = gaps
        .iter()
        .filter(|gap| gap.entry.class != Class::Objects)
        .map(|gap| name(site, &gap.path, &gap.entry))
        .chain(unsaved)
        .filter(|name| !lost.contains(name));
    let runs_later = files.iter().filter(|file| {
        file.after.is_some_and(|entry| {
            crate::policy::names::runs_later(
                &file.path,
                entry.kind == Kind::File && entry.mode & 0o100 != 0,
            )
        })
    });
    let tally = Tally {
        lines,
        others: others(changes),
        uncovered: uncovered.take(100).collect(),
        runs_later: runs_later.take(100).map(|file| site.show(&file.path)).collect(),
        skipped: remarks
            .skipped
            .iter()
            .take(100)
            .map(|path| format!("{}/", site.show(path)))
            .collect(),
        foreign: remarks.foreign.iter().take(100).map(|path| site.show(path)).collect(),
        lost,
        ..Tally::default()
    };
    let mut paths: Vec<PathBuf> = files
        .into_iter()
        .flat_map(|file| file.renamed_from.into_iter().chain([file.path]))
        .collect();
    paths.sort();
    Ok((paths, tally))
}
