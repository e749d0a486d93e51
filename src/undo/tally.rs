//! What the end of a turn says of its changes.

use std::path::{Path, PathBuf};

use super::entry::{Change, Class, Entry, Kind};
use super::journal::Remarks;
use super::show::{diff, others, own_files};
use super::snapshot::compare::Gap;
use super::store::BlobStore;
use crate::problem::Problem;
use crate::protocol::Tally;
use crate::workspace::Workspace;

/// Lines are not counted for a turn that changed more files.
const MAX_COUNTED: usize = 3000;

fn name(workspace: &Workspace, path: &Path, entry: &Entry) -> String {
    format!("{}{}", workspace.show(path), if entry.is_dir() { "/" } else { "" })
}

/// The changed paths, and the rest of what ends a turn.
pub fn of_turn(
    blobs: &BlobStore,
    workspace: &Workspace,
    changes: &[Change],
    gaps: &[Gap],
    remarks: &Remarks,
) -> Result<(Vec<PathBuf>, Tally), Problem> {
    let files = own_files(blobs, changes)?;
    let mut lines = (files.len() <= MAX_COUNTED).then_some((0, 0));
    for file in files.iter().filter(|_| files.len() <= MAX_COUNTED) {
        let (diff, _) = diff(blobs, workspace, file, 0)?;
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
        .filter_map(|change| Some(name(workspace, &change.path, &change.before.filter(is_lost)?)))
        .take(100)
        .collect();
    // Such as a file into which the turn wrote a secret.
    let unsaved = files
        .iter()
        .filter(|file| gaps.iter().all(|gap| gap.path != file.path))
        .filter_map(|file| {
            Some(name(
                workspace,
                &file.path,
                &file.after.filter(|entry| entry.kind == Kind::Unreadable)?,
            ))
        });
    let uncovered = gaps
        .iter()
        .filter(|gap| gap.entry.class != Class::Objects)
        .map(|gap| name(workspace, &gap.path, &gap.entry))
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
        runs_later: runs_later.take(100).map(|file| workspace.show(&file.path)).collect(),
        skipped: remarks
            .skipped
            .iter()
            .take(100)
            .map(|path| format!("{}/", workspace.show(path)))
            .collect(),
        foreign: remarks.foreign.iter().take(100).map(|path| workspace.show(path)).collect(),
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
