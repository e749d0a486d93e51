//! Finds the other names of a file with hard links, and gives one name a file of its own.
//!
//! The kernel tells how many names a file has, but not where they are. So the folders are walked
//! once, at the first question, and the result serves every later one.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, FileTimes, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::content::Content;
use super::files::{self, Handle};
use super::writer::replace;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::folders;

/// Past this many names to look into, a new walk costs no more.
const MAX_NOTED: usize = 50_000;

/// The names that files have below some folders. It can miss a name, and never gives a wrong one.
pub struct LinkIndex {
    roots: Vec<PathBuf>,
    walk: Option<Walk>,
}

struct Walk {
    /// When the walk began, as `ctime::coarse_now` counts.
    began_at: i64,
    /// Each file's names, by its inode. A file of which the walk met only one name is left out.
    names: HashMap<u64, HashSet<PathBuf>>,
    /// Where a name may have appeared since.
    noted: Vec<Noted>,
    /// The files whose change of names the notes account for, or that a walk has failed to account for.
    explained: HashSet<u64>,
}

enum Noted {
    Name(PathBuf),
    Tree(PathBuf),
}

impl LinkIndex {
    pub fn new<'a>(roots: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut roots: Vec<PathBuf> = roots.into_iter().map(Path::to_owned).collect();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));
        Self { roots, walk: None }
    }

    /// For a name that is about to be made or linked to. Notes only save walks.
    pub fn note_name(&mut self, path: &Path) {
        self.note(|| Noted::Name(path.to_owned()));
    }

    /// For the place to which a file or folder is about to move.
    pub fn note_arrival(&mut self, path: &Path) {
        self.note(|| Noted::Tree(path.to_owned()));
    }

    fn note(&mut self, noted: impl FnOnce() -> Noted) {
        self.walk.take_if(|walk| walk.noted.len() >= MAX_NOTED);
        if let Some(walk) = &mut self.walk {
            walk.noted.push(noted());
        }
    }

    /// The names of `file`, which lies at `path`, with that one among them.
    pub fn names_of(&mut self, path: &Path, file: &Metadata) -> Vec<PathBuf> {
        if file.nlink() <= 1 {
            return vec![path.to_owned()];
        }
        if let Some(walk) = &mut self.walk {
            walk.read_notes();
            let names = walk.names_of(path, file);
            // A link, a rename and a removal each move the file's ctime. A folder's rename does not.
            let listed = walk.names.get(&file.ino()).map_or(0, HashSet::len);
            let is_stale = files::changed_at(file) >= walk.began_at || names.len() < listed;
            let is_complete = names.len() as u64 >= file.nlink();
            if is_complete || !is_stale || walk.explained.contains(&file.ino()) {
                return names;
            }
        }
        let walk = self.walk.insert(Walk::of(&self.roots));
        let names = walk.names_of(path, file);
        if (names.len() as u64) < file.nlink() {
            walk.explained.insert(file.ino());
        }
        names
    }
}

impl Walk {
    /// Walks the roots. It needs no `stat`, since a folder's entries hold the inode numbers.
    fn of(roots: &[PathBuf]) -> Self {
        let began_at = super::ctime::coarse_now();
        let mut first_names: HashMap<u64, PathBuf> = HashMap::new();
        let mut names: HashMap<u64, HashSet<PathBuf>> = HashMap::new();
        for entry in roots.iter().flat_map(|root| folders::walk(root).flatten()) {
            if let Some(earlier) = first_names.insert(entry.ino(), entry.path()) {
                names.entry(entry.ino()).or_default().extend([earlier, entry.path()]);
            }
        }
        Self { began_at, names, noted: Vec::new(), explained: HashSet::new() }
    }

    fn read_notes(&mut self) {
        for noted in std::mem::take(&mut self.noted) {
            match noted {
                Noted::Tree(top) if top.symlink_metadata().is_ok_and(|found| found.is_dir()) => {
                    folders::walk(&top).flatten().for_each(|entry| self.add(entry.path()));
                }
                Noted::Tree(path) | Noted::Name(path) => self.add(path),
            }
        }
    }

    fn add(&mut self, path: PathBuf) {
        if let Some(file) = path.symlink_metadata().ok().filter(has_other_names) {
            self.explained.insert(file.ino());
            self.names.entry(file.ino()).or_default().insert(path);
        }
    }

    /// Looks at each name again. A folder that a mount shows twice counts once.
    fn names_of(&self, path: &Path, file: &Metadata) -> Vec<PathBuf> {
        let Some(root) = files::open_root().or_warn() else { return Vec::new() };
        let listed = self.names.get(&file.ino()).into_iter().flatten().map(PathBuf::as_path);
        let mut seen = HashSet::new();
        let mut is_another_name = |name: &Path| {
            let folder = Handle::open(&root, name.parent()?).ok()?;
            let last = name.file_name()?;
            let found = Handle::open(&folder, last.as_ref()).ok()?.metadata;
            let is_same = (found.dev(), found.ino()) == (file.dev(), file.ino());
            Some(is_same && seen.insert((folder.metadata.ino(), last.to_owned())))
        };
        let names = [path].into_iter().chain(listed);
        names.filter(|name| is_another_name(name) == Some(true)).map(Path::to_owned).collect()
    }
}

pub fn has_other_names(found: &Metadata) -> bool {
    found.is_file() && found.nlink() > 1
}

/// Puts a copy of `file` at its name in `folder`, with its mode, times, owner and attributes. Its
/// other names keep the original.
pub fn make_private(folder: &Handle, name: &OsStr, file: &Handle) -> io::Result<()> {
    let times = FileTimes::new()
        .set_accessed(file.metadata.accessed()?)
        .set_modified(file.metadata.modified()?);
    let fill = |copy: &mut File| {
        io::copy(&mut file.reader()?, copy)?;
        copy.set_times(times)
    };
    in_unlocked(folder, || {
        let stamp = Stamp::of(&file.metadata);
        Ok(replace(folder, name, Content::filled_by(&fill), Some(stamp))?)
    })
}

/// Runs `work`, and again with the folder opened for the moment if that is ours and read-only.
pub fn in_unlocked(folder: &Handle, work: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match work() {
        Err(error)
            if error.kind() == io::ErrorKind::PermissionDenied
                && files::is_ours(&folder.metadata) =>
        {
            let set = |mode| {
                fs::set_permissions(files::proc_path(folder.as_fd()), Permissions::from_mode(mode))
            };
            set(folder.metadata.mode() | 0o700)?;
            work().and(set(folder.metadata.mode()))
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of walks is what makes the cost linear, and `began_at` shows each new one.
    #[test]
    fn one_walk_serves_shared_files_and_noted_links() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let root = top.join("root");
        fs::create_dir_all(root.join("old")).unwrap();
        for name in ["first", "shared", "own"] {
            fs::write(root.join(name), name).unwrap();
        }
        fs::hard_link(root.join("first"), root.join("second")).unwrap();
        fs::hard_link(root.join("shared"), top.join("outside")).unwrap();
        let mut index = LinkIndex::new([root.as_path()]);
        let count = |index: &mut LinkIndex, name: &str| {
            index.names_of(&root.join(name), &root.join(name).metadata().unwrap()).len()
        };
        assert_eq!(count(&mut index, "shared"), 1);
        // As if every file had changed since.
        index.walk.as_mut().unwrap().began_at = 0;

        index.note_name(&root.join("own"));
        index.note_name(&root.join("old/twin"));
        fs::hard_link(root.join("own"), root.join("old/twin")).unwrap();
        index.note_arrival(&root.join("new"));
        fs::rename(root.join("old"), root.join("new")).unwrap();
        assert_eq!(["shared", "first", "own"].map(|name| count(&mut index, name)), [1, 2, 2]);
        assert_eq!(index.walk.as_ref().unwrap().began_at, 0);

        fs::hard_link(root.join("first"), root.join("unnoted")).unwrap();
        assert_eq!(count(&mut index, "first"), 3);
    }
}
