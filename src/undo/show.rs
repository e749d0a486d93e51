//! Changes as a user reads them: by file, with renames, and summed up.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::diff::MAX_LINES;
use super::entry::{self, Change, Class, Entry, FileChange, Kind, Role};
use super::git::refs::name_at;
use super::renames;
use super::restore::merge;
use super::store::BlobStore;
use crate::problem::Problem;
use crate::protocol::{FileDiff, Span};
use crate::text::{counted, listed};
use crate::workspace::Workspace;

/// A larger file is named, and not compared.
const MAX_COMPARED: u64 = 8 << 20;

/// The changed files that are somebody's work: no folders, nothing ignored, nothing of git's.
fn files(changes: &[Change]) -> Vec<FileChange> {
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
    let sources: HashSet<&Path> = renames.values().copied().collect();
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

/// As `files`, but a diff leaves out what somebody else changed between two of these changes. Each
/// file's `before` is then its last version with these changes taken back.
pub fn own_files(blobs: &BlobStore, changes: &[Change]) -> Result<Vec<FileChange>, Problem> {
    let mut by_path: HashMap<&Path, Vec<&Change>> = HashMap::new();
    for change in changes.iter().filter(|change| change.role == Role::Plain) {
        by_path.entry(&change.path).or_default().push(change);
    }
    let text = |entry: Option<Entry>| {
        let bytes = blobs.read_file(entry, MAX_COMPARED)?;
        Ok::<_, Problem>(bytes.filter(|bytes| !bytes.contains(&0)))
    };
    let mut files = files(changes);
    for file in &mut files {
        let Some(parts) = by_path.get(file.path.as_path()).filter(|it| it.len() > 1) else {
            continue;
        };
        let mut before = text(file.after)?;
        for part in parts.iter().rev() {
            let versions = before.zip(text(part.after)?.zip(text(part.before)?));
            let merged =
                versions.map(|(now, (made, wanted))| merge::three_way(&made, &wanted, &now));
            before = merged.filter(|merged| merged.overruled.is_none()).map(|merged| merged.bytes);
        }
        let stored =
            before.map(|bytes| blobs.put_file(&bytes[..], u64::MAX)).transpose()?.flatten();
        if let (Some(first), Some(content)) = (file.before, stored) {
            file.before = Some(first.holding(content));
        }
    }
    renames::pair_edited(blobs, &mut files)?;
    Ok(files)
}

/// For each repository with changed refs or a changed index: which, such as `.git: main, the index`.
pub fn repositories(workspace: &Workspace, changes: &[Change]) -> Vec<String> {
    let mut by_repository: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
    for change in changes {
        let (git_dir, part) = match &change.role {
            Role::Index(dir) => (dir, Path::new("the index")),
            Role::Ref(dir) | Role::Control(dir) => {
                let name = name_at(dir, &change.path);
                let is_named =
                    |name: &&Path| name.starts_with("refs") || *name == Path::new("HEAD");
                let Some(name) = name.filter(is_named) else { continue };
                let kinds = ["refs/heads", "refs/remotes", "refs"];
                (dir, kinds.iter().find_map(|kind| name.strip_prefix(kind).ok()).unwrap_or(name))
            }
            _ => continue,
        };
        by_repository.entry(git_dir).or_default().push(part.display().to_string());
    }
    let phrase = |(dir, mut parts): (&Path, Vec<String>)| {
        parts.sort();
        parts.dedup();
        format!("{}: {}", workspace.show(dir), listed(&parts))
    };
    by_repository.into_iter().map(phrase).collect()
}

/// Each ignored file by its name, or by that of the outermost ignored folder that changed with it.
pub fn ignored(workspace: &Workspace, changes: &[Change]) -> Option<String> {
    let is_ignored = |it: &&Change| it.either().is_some_and(|it| it.class == Class::Ignored);
    let paths: BTreeSet<&Path> = changes.iter().filter(is_ignored).map(|it| &*it.path).collect();
    let tops = paths.iter().filter(|path| !path.parent().is_some_and(|it| paths.contains(it)));
    let names: Vec<String> = tops.map(|path| workspace.show(path)).collect();
    (!names.is_empty()).then(|| listed(&names))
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
    let parents: HashSet<&Path> =
        changes.iter().filter_map(|change| change.path.parent()).collect();
    let folders = count(&|change, entry| {
        entry.kind == Kind::Folder
            && !entry.belongs_to_git()
            && !parents.contains(change.path.as_path())
    });
    let git = count(&|_, entry| entry.belongs_to_git());
    let parts = [
        (ignored, counted(ignored, "ignored file")),
        (folders, counted(folders, "folder")),
        (git, "git's state".to_owned()),
    ];
    parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
}

pub fn diff(
    blobs: &BlobStore,
    workspace: &Workspace,
    file: &FileChange,
    most_lines: usize,
) -> Result<(FileDiff, Vec<Span>), Problem> {
    let mut notes: Vec<String> = file
        .renamed_from
        .iter()
        .map(|from| format!("renamed from {}", workspace.show(from)))
        .collect();
    match (file.before, file.after) {
        (None, _) => notes.push("new".into()),
        (_, None) => notes.push("deleted".into()),
        (Some(old), Some(new)) if old.mode != new.mode && old.kind == new.kind => {
            notes.push(format!("mode {:o} → {:o}", old.mode & 0o7777, new.mode & 0o7777))
        }
        (Some(old), Some(new)) if !old.same_attributes(&new) => notes.push("attributes".into()),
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
    } else if sides.iter().flatten().any(Entry::is_dir) {
        notes.push("a folder that undo does not hold".into());
    } else if sides
        .iter()
        .flatten()
        .any(|entry| !entry.is_held() || entry.stamp.size > MAX_COMPARED)
    {
        notes.push(sizes);
    } else if !file.before.zip(file.after).is_some_and(|(old, new)| old.same_content(&new)) {
        let read = |side: Option<Entry>| {
            side.map_or(Ok(Some(Vec::new())), |entry| blobs.read_if_held(&entry))
        };
        match read(file.before)?.zip(read(file.after)?) {
            None => notes.push(format!("{sizes}, with no copy to compare")),
            Some((old, new)) if old.contains(&0) || new.contains(&0) => {
                notes.push(format!("binary, {sizes}"))
            }
            Some(both) => {
                texts = <[Vec<u8>; 2]>::from(both)
                    .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            }
        }
    }
    let (diff, spans) =
        FileDiff::with_spans(workspace.show(&file.path), &texts[0], &texts[1], most_lines);
    Ok((FileDiff { note: notes.join(", "), ..diff }, spans))
}

/// The diffs of at most `limit` files. The last says how many more there are.
pub fn diffs(
    blobs: &BlobStore,
    workspace: &Workspace,
    files: &[FileChange],
    limit: usize,
) -> Result<Vec<FileDiff>, Problem> {
    let mut diffs = files
        .iter()
        .take(limit)
        .map(|file| diff(blobs, workspace, file, MAX_LINES).map(|(diff, _)| diff))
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
