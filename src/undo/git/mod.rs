//! Reads changes in a git folder by their meaning. Git rewrites its index, packs its refs and
//! compacts its reftable all the time, and none of that is a change.
//!
//! Start at `interpret`, which gives each such change a `Role`. `refs` reads loose, packed and
//! reftable refs alike, and `index` joins a split index.
//!
//! Undo writes a reftable and joins a split index itself, since git on the host would obey a repository
//! that a command has written.

mod index;
pub mod objects;
pub mod reader;
pub mod refs;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use index::{is_shared_index, same_index, whole_index};
use refs::{REF_MODE, REFTABLE, RefStore, Refs};

use super::entry::{Change, Class, Entry, Role};
use super::snapshot::compare::Snapshot;
use crate::problem::Problem;

pub fn is_folder_of_branches(change: &Change) -> bool {
    change.role == Role::Aside && change.path.ends_with("refs/heads")
}

/// The snapshots before and after a call.
type Sides<'a> = [Snapshot<'a>; 2];

/// Where a git folder's refs may have changed.
#[derive(Default)]
struct Touched {
    loose: BTreeSet<PathBuf>,
    /// Whether the change touched its `packed-refs` or its reftable.
    has_store: bool,
}

pub fn interpret(
    changes: Vec<Change>,
    before: Snapshot,
    after: Snapshot,
) -> Result<Vec<Change>, Problem> {
    let sides = [before, after];
    let mut is_git_dir = BTreeMap::new();
    let mut touched: BTreeMap<PathBuf, Touched> = BTreeMap::new();
    let mut meant = Vec::new();
    for change in changes {
        match git_dir_of(&change, sides, &mut is_git_dir)? {
            Some((dir, remains)) => {
                let touched = touched.entry(dir.clone()).or_default();
                meant.extend(with_role(change, &dir, remains, sides, touched)?);
            }
            None => meant.push(change),
        }
    }
    let refs = [Refs::default(), Refs::default()];
    for (dir, touched) in touched {
        meant.extend(changed_refs(&dir, touched, sides, &refs)?);
        let worktrees = after.blobs.tree(after.get(&dir.join("worktrees"))?.as_ref())?;
        let worktrees = worktrees.iter().map(|(name, _)| dir.join("worktrees").join(name));
        for path in worktrees.chain([dir.clone()]) {
            let [old, new] = [0, 1].map(|at| refs[at].anchor(&path, &|file| sides[at].read(file)));
            meant.push(Change { path, before: Some(old?), after: Some(new?), role: Role::Anchor });
        }
    }
    if !meant.iter().any(matters) {
        meant.retain(|change| matches!(change.role, Role::Table(_)));
    }
    Ok(meant)
}

/// The nearest git folder at or above a change, and whether it is still one afterwards.
fn git_dir_of(
    change: &Change,
    sides: Sides,
    known: &mut BTreeMap<PathBuf, [bool; 2]>,
) -> Result<Option<(PathBuf, bool)>, Problem> {
    let is_git_dir = |side: Snapshot, dir: &Path| {
        let has = |name| side.get(&dir.join(name)).map(|entry| entry.is_some());
        Ok::<_, Problem>(has("HEAD")? && (has("config")? || has("commondir")?))
    };
    let from = usize::from(!change.either().is_some_and(Entry::is_dir));
    for dir in change.path.ancestors().skip(from).take_while(|dir| dir.starts_with(sides[0].root)) {
        if !known.contains_key(dir) {
            known.insert(dir.to_owned(), [is_git_dir(sides[0], dir)?, is_git_dir(sides[1], dir)?]);
        }
        if known[dir] != [false, false] {
            return Ok(Some((dir.to_owned(), known[dir][1])));
        }
    }
    Ok(None)
}

/// `None` if it is no change, or one that `touched` stands for.
fn with_role(
    mut change: Change,
    dir: &Path,
    remains: bool,
    sides: Sides,
    touched: &mut Touched,
) -> Result<Option<Change>, Problem> {
    let blobs = sides[0].blobs;
    let name = change.path.strip_prefix(dir).unwrap_or(&change.path);
    let is_folder = [change.before, change.after].iter().flatten().all(Entry::is_dir);
    let is_object = change.either().is_some_and(|entry| entry.class == Class::Objects);
    let is_lock = name.extension().is_some_and(|extension| extension == "lock");
    change.role = match name.iter().next().and_then(OsStr::to_str) {
        None if change.before.is_none() || change.after.is_none() => Role::Repository,
        Some("index") => {
            change.before = whole_index(blobs, dir, change.before, &|path| sides[0].read(path))?;
            change.after = whole_index(blobs, dir, change.after, &|path| sides[1].read(path))?;
            if same_index(blobs, change.before.as_ref(), change.after.as_ref())? {
                return Ok(None);
            }
            Role::Index(dir.to_owned())
        }
        _ if !remains => Role::Plain,
        _ if is_shared_index(name) => return Ok(None),
        // Later commits may need a new object, and an old one never changes.
        _ if is_object && change.after.is_some() => return Ok(None),
        // It says which of those objects lack their parents.
        Some("shallow") if change.after.is_some() => return Ok(None),
        // A lock that a killed git left is removed, but somebody's passing lock must never come back.
        _ if is_lock && change.before.is_some() => return Ok(None),
        // With a reftable it is a file, which keeps older gits away.
        _ if name == Path::new("refs/heads") => Role::Aside,
        // It comes and goes with the refs in it, and its name may be a ref's at another time.
        Some("refs") if is_folder && name.iter().count() > 2 => {
            return Ok(None);
        }
        _ if is_object || is_folder || is_lock || name.starts_with("logs") => Role::Aside,
        Some(REFTABLE) => {
            touched.has_store = true;
            Role::Table(dir.to_owned())
        }
        Some("packed-refs") => {
            touched.has_store = true;
            return Ok(None);
        }
        Some("refs") => {
            touched.loose.insert(change.path);
            return Ok(None);
        }
        Some("config" | "config.worktree" | "hooks" | "info") => Role::Plain,
        _ => Role::Control(dir.to_owned()),
    };
    Ok(Some(change))
}

fn changed_refs(
    dir: &Path,
    touched: Touched,
    sides: Sides,
    refs: &[Refs; 2],
) -> Result<Vec<Change>, Problem> {
    let mut paths = touched.loose;
    if touched.has_store {
        let [old, new] = [0, 1].map(|at| refs[at].store(dir, &|path| sides[at].read(path)));
        let stores = [old?, new?];
        // A snapshot that was taken as git compacted says nothing of the refs.
        if stores.iter().any(|store| matches!(**store, RefStore::Reftable(None))) {
            return Ok(Vec::new());
        }
        for store in &stores {
            for name in store.names() {
                let [old, new] = stores.each_ref().map(|store| store.get(name));
                let is_migrated = stores[0].is_reftable() != stores[1].is_reftable();
                paths.extend((old != new || is_migrated).then(|| store.path_of(dir, name)));
                // The stash lives in its log, and a deleted ref takes its log along.
                if store.is_reftable() && (new.is_none() || name == Path::new("refs/stash")) {
                    paths.insert(store.path_of(dir, &Path::new("logs").join(name)));
                }
            }
        }
    }
    let mut changes = Vec::new();
    for path in paths {
        let [before, after] = [0, 1].map(|at| {
            let bytes = refs[at].get(dir, &path, &|path| sides[at].read(path))?;
            bytes.map(|bytes| sides[at].blobs.put_bytes(&bytes, Class::Git, REF_MODE)).transpose()
        });
        let change =
            Change { path, before: before?, after: after?, role: Role::Ref(dir.to_owned()) };
        changes.extend(change.differs().then_some(change));
    }
    Ok(changes)
}

/// A commit message or a fetch's notes are no change worth a turn.
fn matters(change: &Change) -> bool {
    let is_note = ["FETCH_HEAD", "COMMIT_EDITMSG", "ORIG_HEAD"]
        .iter()
        .any(|name| change.path.ends_with(name));
    match change.role {
        Role::Anchor | Role::Table(_) => false,
        Role::Control(_) | Role::Ref(_) => !is_note,
        Role::Aside => {
            !change.either().is_some_and(Entry::is_dir)
                && (change.before.is_none()
                    || change.after.is_none()
                    || change.path.ends_with("refs/stash"))
        }
        _ => true,
    }
}

/// A reftable's changes are recorded twice: as refs, and as files. The files count if it came or went
/// whole, and otherwise the refs do.
pub fn choose_view_of_reftables(changes: &mut Vec<Change>) {
    let came_or_went = changes.iter().filter(|it| it.before.is_none() || it.after.is_none());
    let whole = came_or_went.filter_map(|change| refs::git_dir_of_table_list(&change.path));
    let whole: BTreeSet<PathBuf> = whole.map(Path::to_owned).collect();
    changes.retain_mut(|change| match &change.role {
        Role::Table(dir) if whole.contains(dir) => {
            change.role = Role::Control(dir.clone());
            true
        }
        Role::Table(_) => false,
        Role::Ref(dir) => {
            !whole.contains(dir) || refs::name_in_reftable(dir, &change.path).is_none()
        }
        _ => true,
    });
}
