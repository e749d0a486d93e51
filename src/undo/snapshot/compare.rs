//! What changed between two snapshots of a root.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::problem::Problem;
use crate::undo::entry::{self, Change, Entry, Kind, Role};
use crate::undo::store::BlobStore;

/// By inode: an entry of the earlier snapshot, and its path there.
pub type Displaced = HashMap<u64, (Entry, PathBuf)>;

/// A root at one moment. Its `entry` is `None` if the root did not exist.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub blobs: &'a BlobStore,
    pub root: &'a Path,
    pub entry: Option<Entry>,
}

/// Something that a snapshot does not hold.
#[derive(Debug, Clone, PartialEq)]
pub struct Gap {
    pub path: PathBuf,
    pub entry: Entry,
}

impl Snapshot<'_> {
    pub fn get(&self, path: &Path) -> Result<Option<Entry>, Problem> {
        let Ok(inside) = path.strip_prefix(self.root) else { return Ok(None) };
        inside.iter().try_fold(self.entry, |folder, name| self.blobs.child(folder.as_ref(), name))
    }

    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Problem> {
        let file = self.get(path)?.filter(|entry| entry.kind == Kind::File);
        Ok(file.map(|file| self.blobs.read(&file)).transpose()?.flatten())
    }

    pub fn gaps(&self) -> Result<Vec<Gap>, Problem> {
        let mut pending: Vec<Gap> =
            self.entry.map(|entry| Gap { path: self.root.to_owned(), entry }).into_iter().collect();
        let mut gaps = Vec::new();
        while let Some(next) = pending.pop() {
            if next.entry.totals.gaps > 0 {
                let children = self.blobs.tree(Some(&next.entry))?.into_iter().rev();
                pending.extend(
                    children.map(|(name, entry)| Gap { path: next.path.join(name), entry }),
                );
                gaps.extend(
                    (next.entry.kind != Kind::Folder || next.entry.is_closed()).then_some(next),
                );
            }
        }
        Ok(gaps)
    }
}

/// Each path that differs, folders before what is in them.
pub fn paths(before: Snapshot, after: Snapshot) -> Result<Vec<Change>, Problem> {
    let is_passing = |change: &Change| {
        [change.before, change.after].iter().flatten().all(|entry| entry.kind == Kind::Special)
    };
    let mut changes = unequal(before, after)?;
    changes.retain(|change| change.differs() && !is_passing(change));
    Ok(changes)
}

/// The earlier snapshot's entries that may have moved, by inode. A file may have, although one just
/// like it is now in its place.
pub fn displaced(before: Snapshot, after: Snapshot) -> Result<Displaced, Problem> {
    let olds = unequal(before, after)?.into_iter().filter_map(|it| Some((it.before?, it.path)));
    Ok(olds.map(|(entry, path)| (entry.stamp.inode, (entry, path))).collect())
}

/// The later snapshot's entries that may have moved, although one just like each may have been there before.
pub fn placed(before: Snapshot, after: Snapshot) -> Result<Vec<Entry>, Problem> {
    Ok(unequal(before, after)?.into_iter().filter_map(|change| change.after).collect())
}

/// Each path whose entry is not the very same, if only by its stamp.
fn unequal(before: Snapshot, after: Snapshot) -> Result<Vec<Change>, Problem> {
    let blobs = before.blobs;
    let mut changes = Vec::new();
    let mut pending = vec![(before.root.to_owned(), before.entry, after.entry)];
    while let Some((path, old, new)) = pending.pop() {
        let tree_of = |entry: Option<Entry>| {
            entry.filter(|entry| entry.kind == Kind::Folder).map(|entry| entry.hash)
        };
        // What lay in a folder that was left out is unknown, so nothing now in it counts as new.
        let was_unknown = old.is_some_and(|old| old.is_dir() && !old.is_held());
        if tree_of(old) != tree_of(new) && !was_unknown {
            let olds = blobs.tree(old.as_ref())?;
            let news = blobs.tree(new.as_ref())?;
            for name in olds
                .iter()
                .chain(&news)
                .map(|(name, _)| name)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .rev()
            {
                let old = entry::find(&olds, name).copied();
                let new = entry::find(&news, name).copied();
                pending.extend((old != new).then(|| (path.join(name), old, new)));
            }
        }
        changes.push(Change { path, before: old, after: new, role: Role::Plain });
    }
    Ok(changes)
}
