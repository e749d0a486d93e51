//! A repository's refs, whichever way git stores them.
//!
//! Undo gives each ref a path, and as its content what a loose file would hold. A loose or packed
//! ref has the path of its loose file. One in a reftable has a made-up path in the reftable's
//! folder, such as `.git/reftable/refs/heads/main`, and its reflog one below `reftable/logs`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::reader::{Reader, common_dir};
use crate::fs::Stamp;
use crate::git::reftable::{self, Stack};
use crate::problem::Problem;
use crate::undo::entry::{Class, Entry, Kind};

pub const REF_MODE: u32 = libc::S_IFREG | 0o644;
pub const REFTABLE: &str = "reftable";
pub const TABLE_LIST: &str = "reftable/tables.list";
pub const STASH_LOG: &str = "logs/refs/stash";

/// Where a git folder keeps the refs that have no file of their own.
pub enum RefStore {
    Packed(BTreeMap<PathBuf, Vec<u8>>),
    /// `None` if a table is missing or damaged.
    Reftable(Option<Stack>),
}

/// Reads each git folder's store once, since a turn can change thousands of its refs.
#[derive(Default)]
pub struct Refs(RefCell<HashMap<PathBuf, Rc<RefStore>>>);

/// Each ref of a `packed-refs`, with what its loose file would hold.
pub fn unpack(packed: &[u8]) -> BTreeMap<PathBuf, Vec<u8>> {
    packed.split(|byte| *byte == b'\n').filter_map(packed_ref).collect()
}

fn packed_ref(line: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
    let (commit, name) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let name = Path::new(OsStr::from_bytes(name.trim_ascii()));
    // A command can write that file, and a name must not lead out of the git folder.
    let is_ref = name.starts_with("refs") && !name.iter().any(|part| part == "..");
    (is_ref && commit != b"#").then(|| (name.to_owned(), [commit, b"\n"].concat()))
}

/// A `packed-refs` without some refs, and without the line after each that says where a tag leads.
pub fn without_refs(packed: &[u8], goes: impl Fn(&Path) -> bool) -> Vec<u8> {
    let mut dropping = false;
    let kept = packed.split_inclusive(|byte| *byte == b'\n').filter(|line| {
        dropping = (dropping && line.starts_with(b"^"))
            || packed_ref(line).is_some_and(|(name, _)| goes(&name));
        !dropping
    });
    kept.flatten().copied().collect()
}

/// The name of the ref or the reflog at a made-up path.
pub fn name_in_reftable<'a>(git_dir: &Path, path: &'a Path) -> Option<&'a Path> {
    path.strip_prefix(git_dir.join(REFTABLE)).ok()
}

/// The name of the ref or the reflog at a path, made up or real.
pub fn name_at<'a>(git_dir: &Path, path: &'a Path) -> Option<&'a Path> {
    name_in_reftable(git_dir, path).or(path.strip_prefix(git_dir).ok())
}

/// The git folder, if `path` is the list of its reftable.
pub fn git_dir_of_table_list(path: &Path) -> Option<&Path> {
    path.ancestors().nth(2).filter(|_| path.ends_with(TABLE_LIST))
}

/// Whether it is `HEAD`, or one of its kind such as `CHERRY_PICK_HEAD`.
pub fn is_root_ref(name: &Path) -> bool {
    name.as_os_str().as_bytes().iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
}

impl RefStore {
    pub fn read(git_dir: &Path, read: Reader) -> Result<Self, Problem> {
        let Some(list) = read(&git_dir.join(TABLE_LIST))? else {
            return Ok(Self::Packed(unpack(
                &read(&git_dir.join("packed-refs"))?.unwrap_or_default(),
            )));
        };
        let Some(names) = reftable::table_names(&list) else { return Ok(Self::Reftable(None)) };
        let tables = names.iter().map(|name| read(&git_dir.join(REFTABLE).join(name)));
        let tables: Option<Vec<Vec<u8>>> = tables.collect::<Result<_, _>>()?;
        Ok(Self::Reftable(tables.and_then(Stack::parse)))
    }

    pub fn is_reftable(&self) -> bool {
        matches!(self, Self::Reftable(_))
    }

    /// Whether both are reftables that can be read, with the same refs.
    pub fn has_same_tabled_refs(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Reftable(Some(a)), Self::Reftable(Some(b))) if a.refs() == b.refs())
    }

    pub fn names(&self) -> Vec<&Path> {
        match self {
            Self::Packed(refs) => refs.keys().map(PathBuf::as_path).collect(),
            Self::Reftable(stack) => {
                let names = stack.iter().flat_map(|stack| stack.refs().keys());
                let names = names.map(|name| Path::new(OsStr::from_bytes(name)));
                names.filter(|name| name.starts_with("refs") || is_root_ref(name)).collect()
            }
        }
    }

    pub fn get(&self, name: &Path) -> Option<Vec<u8>> {
        match (self, name.strip_prefix("logs")) {
            (Self::Packed(refs), _) => refs.get(name).cloned(),
            (Self::Reftable(stack), Ok(name)) => stack.as_ref()?.log(name.as_os_str().as_bytes()),
            (Self::Reftable(stack), _) => {
                stack.as_ref()?.refs().get(name.as_os_str().as_bytes()).cloned()
            }
        }
    }

    pub fn path_of(&self, git_dir: &Path, name: &Path) -> PathBuf {
        if self.is_reftable() { git_dir.join(REFTABLE).join(name) } else { git_dir.join(name) }
    }
}

impl Refs {
    pub fn store(&self, git_dir: &Path, read: Reader) -> Result<Rc<RefStore>, Problem> {
        if let Some(known) = self.0.borrow().get(git_dir) {
            return Ok(known.clone());
        }
        let store = Rc::new(RefStore::read(git_dir, read)?);
        self.0.borrow_mut().insert(git_dir.to_owned(), store.clone());
        Ok(store)
    }

    pub fn forget(&self) {
        self.0.take();
    }

    /// What the ref at `path` holds.
    pub fn get(
        &self,
        git_dir: &Path,
        path: &Path,
        read: Reader,
    ) -> Result<Option<Vec<u8>>, Problem> {
        let in_reftable = name_in_reftable(git_dir, path);
        if let (None, Some(loose)) = (in_reftable, read(path)?) {
            return Ok(Some(loose));
        }
        let store = self.store(git_dir, read)?;
        let name = if store.is_reftable() { in_reftable } else { path.strip_prefix(git_dir).ok() };
        Ok(name.and_then(|name| store.get(name)))
    }

    fn head(&self, git_dir: &Path, read: Reader) -> Result<Option<Vec<u8>>, Problem> {
        self.get(git_dir, &self.store(git_dir, read)?.path_of(git_dir, "HEAD".as_ref()), read)
    }

    /// The path of the branch that `HEAD` names.
    pub fn branch(&self, git_dir: &Path, read: Reader) -> Result<Option<PathBuf>, Problem> {
        let common = common_dir(git_dir);
        let store = self.store(common, read)?;
        let head = self.head(git_dir, read)?.unwrap_or_default();
        let name = head.trim_ascii().strip_prefix(b"ref: ").map(OsStr::from_bytes);
        Ok(name.map(|name| store.path_of(common, name.as_ref())))
    }

    /// An entry whose hash says where `HEAD` stands: its branch, and that branch's commit.
    pub fn anchor(&self, git_dir: &Path, read: Reader) -> Result<Entry, Problem> {
        let branch = self.branch(git_dir, read)?;
        let commit =
            branch.map(|branch| self.get(common_dir(git_dir), &branch, read)).transpose()?;
        Ok(anchor_of([self.head(git_dir, read)?, commit.flatten(), None]))
    }
}

/// The anchor that format 1 of the store has for a reftable, whose refs it did not read.
pub fn anchor_by_tables(git_dir: &Path, read: Reader) -> Result<Entry, Problem> {
    let list = read(&common_dir(git_dir).join(TABLE_LIST))?;
    Ok(anchor_of([read(&git_dir.join("HEAD"))?, None, list]))
}

fn anchor_of(parts: [Option<Vec<u8>>; 3]) -> Entry {
    let hash = *blake3::hash(&parts.map(Option::unwrap_or_default).join(&0)).as_bytes();
    Entry::new(Kind::Link, Class::Git, 0, hash, Stamp::default())
}
