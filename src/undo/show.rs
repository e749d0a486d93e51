//! Changes as a user reads them: by file, with renames, and summed up.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::FileDiff;
use super::compare::Gap;
use super::entry::{self, Change, Class, Entry, Kind, Role};
use super::journal::Remarks;
use super::vault::Vault;
use crate::problem::Problem;
use crate::sandbox::Site;
use crate::text::counted;

/// A larger file is named, and not compared.
const MAX_COMPARED: u64 = 8 << 20;
/// Lines are not counted for a turn that changed more files.
const MAX_COUNTED: usize = 3000;
const MAX_NAMED: usize = 6;

/// One file's change, from start to end.
pub struct FileChange {
    pub path: PathBuf,
    pub renamed_from: Option<PathBuf>,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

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

pub fn listed(names: &[String]) -> String {
    let more = names
        .len()
        .checked_sub(MAX_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {more} more"));
    format!("{}{}", names[..names.len().min(MAX_NAMED)].join(", "), more.unwrap_or_default())
}

/// `3 files (+4 −1) and git's state`; `None` if nothing changed.
fn phrase(files: usize, lines: Option<(usize, usize)>, others: &[String]) -> Option<String> {
    let lines = lines
        .filter(|lines| *lines != (0, 0))
        .map(|(added, removed)| format!(" (+{added} −{removed})"))
        .unwrap_or_default();
    let mut parts: Vec<String> = (files > 0)
        .then(|| format!("{}{lines}", counted(files, "file")))
        .into_iter()
        .chain(others.iter().cloned())
        .collect();
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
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

/// The changed files that are somebody's work: no folders, nothing ignored, nothing of git's.
pub fn files(changes: &[Change]) -> Vec<FileChange> {
    let mut by_path: BTreeMap<&Path, (Option<Entry>, Option<Entry>)> = BTreeMap::new();
    let as_file = |entry: Option<Entry>| {
        entry.filter(|entry| entry.kind != Kind::Folder && entry.kind != Kind::Special)
    };
    for change in changes.iter().filter(|change| {
        matches!(change.role, Role::Plain | Role::Arrival)
            && change.either().is_some_and(|entry| entry.class == Class::Work)
    }) {
        by_path.entry(&change.path).or_insert((as_file(change.before), None)).1 =
            as_file(change.after);
    }
    by_path.retain(|_, (before, after)| !entry::same(before.as_ref(), after.as_ref()));
    let identity = |entry: &Entry| {
        (
            entry.hash,
            if entry.is_held() { (0, entry.stamp.size, 0) } else { entry.stamp.of_content() },
        )
    };
    let mut removed: HashMap<_, Vec<&Path>> = HashMap::new();
    for (path, sides) in by_path.iter().rev() {
        if let (Some(before), None) = sides {
            removed
                .entry(identity(before))
                .or_default()
                .extend((before.stamp.size > 0).then_some(*path));
        }
    }
    let created = by_path
        .iter()
        .filter_map(|(path, sides)| Some((*path, sides.1.filter(|_| sides.0.is_none())?)));
    let renames: HashMap<&Path, &Path> = created
        .filter_map(|(path, after)| Some((path, removed.get_mut(&identity(&after))?.pop()?)))
        .collect();
    let sources: std::collections::HashSet<&Path> = renames.values().copied().collect();
    let kept = by_path.iter().filter(|(path, _)| !sources.contains(*path));
    kept.map(|(path, (before, after))| {
        let source = renames.get(path);
        FileChange {
            path: path.to_path_buf(),
            renamed_from: source.map(|source| source.to_path_buf()),
            before: source.map_or(*before, |source| by_path[source].0),
            after: *after,
        }
    })
    .collect()
}

/// What changed that `files` leaves out.
pub fn others(changes: &[Change]) -> Vec<String> {
    let count = |test: &dyn Fn(&Change, &Entry) -> bool| {
        changes
            .iter()
            .filter(|change| {
                change.role != Role::Anchor
                    && change.either().is_some_and(|entry| test(change, entry))
            })
            .count()
    };
    let ignored = count(&|_, entry| entry.class == Class::Ignored && entry.kind != Kind::Folder);
    let has_files = |folder: &Path| {
        changes.iter().any(|other| other.path != folder && other.path.starts_with(folder))
    };
    let folders = if changes.len() > MAX_COUNTED {
        0
    } else {
        count(&|change, entry| {
            entry.kind == Kind::Folder
                && entry.class != Class::Git
                && entry.class != Class::Objects
                && !has_files(&change.path)
        })
    };
    let git = count(&|_, entry| matches!(entry.class, Class::Git | Class::Objects));
    let parts = [
        (ignored, counted(ignored, "ignored file")),
        (folders, counted(folders, "folder")),
        (git, "git's state".to_owned()),
    ];
    parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
}

pub fn summary(changes: &[Change]) -> Option<String> {
    phrase(files(changes).len(), None, &others(changes))
}

pub fn diff(vault: &Vault, site: &Site, file: &FileChange) -> Result<FileDiff, Problem> {
    let mut notes: Vec<String> =
        file.renamed_from.iter().map(|from| format!("renamed from {}", site.show(from))).collect();
    match (file.before, file.after) {
        (None, _) => notes.push("new".into()),
        (_, None) => notes.push("deleted".into()),
        (Some(old), Some(new)) if old.mode != new.mode && old.kind == new.kind => {
            notes.push(format!("mode {:o} → {:o}", old.mode & 0o7777, new.mode & 0o7777))
        }
        _ => {}
    }
    let sides = [file.before, file.after];
    let has = |kind| sides.iter().flatten().any(|entry| entry.kind == kind);
    notes.extend(has(Kind::Link).then(|| "link".into()));
    let mut texts = [String::new(), String::new()];
    let size = |entry: Option<Entry>| entry.map_or(0, |entry| entry.stamp.size);
    let sizes = format!("{} → {} bytes", size(file.before), size(file.after));
    if has(Kind::Masked) {
        notes.push("masked".into());
    } else if sides
        .iter()
        .flatten()
        .any(|entry| !entry.is_held() || entry.stamp.size > MAX_COMPARED)
    {
        notes.push(sizes);
    } else if !file.before.zip(file.after).is_some_and(|(old, new)| old.same_content(&new)) {
        let read =
            |side: Option<Entry>| side.map_or(Ok(Some(Vec::new())), |entry| vault.read(&entry));
        match read(file.before)?.zip(read(file.after)?) {
            None => notes.push("its saved copy is missing or damaged".into()),
            Some((old, new)) if old.contains(&0) || new.contains(&0) => {
                notes.push(format!("binary, {sizes}"))
            }
            Some(both) => {
                texts = <[Vec<u8>; 2]>::from(both)
                    .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            }
        }
    }
    Ok(FileDiff {
        note: notes.join(", "),
        ..FileDiff::between(site.show(&file.path), &texts[0], &texts[1])
    })
}

/// The diffs of at most `limit` files. The last says how many more there are.
pub fn diffs(
    vault: &Vault,
    site: &Site,
    changes: &[Change],
    limit: usize,
) -> Result<Vec<FileDiff>, Problem> {
    let files = files(changes);
    let mut diffs = files
        .iter()
        .take(limit)
        .map(|file| diff(vault, site, file))
        .collect::<Result<Vec<_>, _>>()?;
    if files.len() > limit {
        diffs.push(FileDiff::between(
            format!("… and {}", counted(files.len() - limit, "more file")),
            "",
            "",
        ));
    }
    Ok(diffs)
}

pub fn name(site: &Site, path: &Path, entry: &Entry) -> String {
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
    let files = files(changes);
    let mut lines = (files.len() <= MAX_COUNTED).then_some((0, 0));
    for file in files.iter().filter(|_| files.len() <= MAX_COUNTED) {
        let diff = diff(vault, site, file)?;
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
