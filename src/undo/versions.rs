//! The project's files at one moment, and what has changed between two. Receipts, loops and language
//! servers follow a turn by these. Only somebody's work counts: nothing ignored, and nothing of git's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::entry::{self, Class, Entry, FileChange, Kind};
use super::store::BlobStore;
use crate::problem::Problem;

/// The project as a snapshot saw it.
#[derive(Debug, Clone, Copy)]
pub struct Moment(pub(super) Entry);

/// One file as a snapshot saw it. Two are equal if their contents are.
#[derive(Debug, Clone, Copy)]
pub struct Version(pub(super) Entry);

/// One file's change. `None` stands for no file.
#[derive(Debug, Clone)]
pub struct Rewrite {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// What lies between a call's start and its end.
#[derive(Debug, Clone)]
pub struct Passage {
    pub before: Moment,
    pub after: Moment,
    /// The call's own changes. The user may have made others meanwhile.
    pub own: Vec<Rewrite>,
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.0.kind == other.0.kind && self.0.same_content(&other.0)
    }
}

impl Version {
    pub fn hash(&self) -> entry::Hash {
        self.0.hash
    }

    /// Its ctime, in nanoseconds.
    pub fn changed_at(&self) -> i64 {
        self.0.stamp.changed
    }

    pub fn mode(&self) -> u32 {
        self.0.mode & 0o7777
    }
}

impl Rewrite {
    /// A rename is a removal and a new file.
    pub(super) fn all_of(files: &[FileChange]) -> Vec<Self> {
        let mut all = Vec::new();
        for FileChange { path, renamed_from, before, after } in files {
            let mut before = before.map(Version);
            all.extend(renamed_from.clone().map(|path| Self {
                path,
                before: before.take(),
                after: None,
            }));
            all.push(Self { path: path.clone(), before, after: after.map(Version) });
        }
        all.retain(|it| it.before != it.after);
        all
    }
}

/// It opens only the folders that differ.
pub(super) fn between(
    blobs: &BlobStore,
    root: &Path,
    from: Moment,
    to: Moment,
) -> Result<Vec<Rewrite>, Problem> {
    let mut rewrites = Vec::new();
    let mut pending = vec![(root.to_owned(), Some(from.0), Some(to.0))];
    while let Some((path, old, new)) = pending.pop() {
        let of_kind = |entry: Option<Entry>, is_wanted: fn(Kind) -> bool| {
            entry.filter(|it| it.class == Class::Work && is_wanted(it.kind))
        };
        let folders = [old, new].map(|it| of_kind(it, |kind| kind == Kind::Folder));
        if folders[0].map(|it| it.hash) != folders[1].map(|it| it.hash) {
            let olds = blobs.tree(folders[0].as_ref())?;
            let news = blobs.tree(folders[1].as_ref())?;
            for name in olds.iter().chain(&news).map(|(name, _)| name).collect::<BTreeSet<_>>() {
                let [old, new] = [&olds, &news].map(|tree| entry::find(tree, name).copied());
                pending.extend((old != new).then(|| (path.join(name), old, new)));
            }
        }
        let is_file = |kind| !matches!(kind, Kind::Folder | Kind::Special);
        let [before, after] =
            [old, new].map(|it| of_kind(it, is_file).filter(|it| !it.is_dir()).map(Version));
        // A file that has only become ignored, or ceased to be, is the same file.
        let is_same = old.zip(new).is_some_and(|(old, new)| Version(old) == Version(new));
        rewrites.extend((before != after && !is_same).then_some(Rewrite { path, before, after }));
    }
    rewrites.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(rewrites)
}
