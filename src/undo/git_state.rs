//! Reads changes in a git folder by their meaning. Git rewrites its index and packs its refs all
//! the time, and neither is a change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::compare::Snapshot;
use super::entry::{Change, Class, Entry, Kind, Role, Stamp};
use super::vault::Vault;
use crate::policy::git_index;
use crate::problem::Problem;

pub const REF_MODE: u32 = libc::S_IFREG | 0o644;

/// Reads a file of a snapshot, or of the disk.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<Option<Vec<u8>>, Problem>;

/// Each ref of a `packed-refs`, with what its loose file would hold.
pub fn unpack(packed: &[u8]) -> BTreeMap<&Path, Vec<u8>> {
    let lines = packed.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let refs = lines.filter_map(|line| {
        let (commit, name) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
        Some((Path::new(OsStr::from_bytes(&name[1..])), [commit, b"\n"].concat()))
    });
    // A command can write that file, and a name must not lead out of the git folder.
    refs.filter(|(name, _)| name.starts_with("refs") && !name.iter().any(|part| part == ".."))
        .collect()
}

/// A `packed-refs` without one ref, and without the line after it that says where a tag leads.
pub fn without_ref(packed: &[u8], name: &Path) -> Vec<u8> {
    let mut dropping = false;
    let kept = packed.split_inclusive(|byte| *byte == b'\n').filter(|line| {
        dropping = (dropping && line.starts_with(b"^")) || unpack(line).contains_key(name);
        !dropping
    });
    kept.flatten().copied().collect()
}

/// What the ref at `path` holds, loose or packed.
pub fn read_ref(git_dir: &Path, path: &Path, read: Reader) -> Result<Option<Vec<u8>>, Problem> {
    if let Some(loose) = read(path)? {
        return Ok(Some(loose));
    }
    let packed = read(&git_dir.join("packed-refs"))?.unwrap_or_default();
    Ok(path.strip_prefix(git_dir).ok().and_then(|name| unpack(&packed).remove(name)))
}

pub fn common_dir(git_dir: &Path) -> &Path {
    git_dir
        .parent()
        .filter(|parent| parent.ends_with("worktrees"))
        .and_then(Path::parent)
        .unwrap_or(git_dir)
}

/// The path of the branch that `HEAD` names.
pub fn branch(git_dir: &Path, read: Reader) -> Result<Option<PathBuf>, Problem> {
    let head = read(&git_dir.join("HEAD"))?.unwrap_or_default();
    Ok(head
        .trim_ascii()
        .strip_prefix(b"ref: ")
        .map(|name| common_dir(git_dir).join(OsStr::from_bytes(name))))
}

/// An entry whose hash says where `HEAD` stands: its branch, and that branch's commit.
pub fn anchor(git_dir: &Path, read: Reader) -> Result<Entry, Problem> {
    let common = common_dir(git_dir);
    let commit =
        branch(git_dir, read)?.map(|branch| read_ref(common, &branch, read)).transpose()?.flatten();
    // Refs in a reftable are not read one by one, so any change to them counts as a move.
    let parts = [read(&git_dir.join("HEAD"))?, commit, read(&common.join("reftable/tables.list"))?];
    let hash = *blake3::hash(&parts.map(Option::unwrap_or_default).join(&0)).as_bytes();
    Ok(Entry::new(Kind::Link, Class::Git, 0, hash, Stamp::default()))
}

/// Whether two index files stage the same things.
pub fn same_index(vault: &Vault, a: Option<&Entry>, b: Option<&Entry>) -> Result<bool, Problem> {
    let read = |entry: Option<&Entry>| {
        entry
            .filter(|entry| entry.kind == Kind::File)
            .map(|entry| vault.read(entry))
            .transpose()
            .map(Option::flatten)
    };
    let Some((a, b)) = read(a)?.zip(read(b)?) else { return Ok(a.is_none() && b.is_none()) };
    Ok(a == b
        || git_index::entries(&a).is_some_and(|entries| Some(entries) == git_index::entries(&b)))
}

pub fn interpret(
    changes: Vec<Change>,
    before: Snapshot,
    after: Snapshot,
) -> Result<Vec<Change>, Problem> {
    let is_git_dir = |side: Snapshot, dir: &Path| {
        let has = |name| side.get(&dir.join(name)).map(|entry| entry.is_some());
        Ok::<_, Problem>(has("HEAD")? && (has("config")? || has("commondir")?))
    };
    let mut sides: BTreeMap<PathBuf, (bool, bool)> = BTreeMap::new();
    let mut refs: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    let mut meant = Vec::new();
    for change in changes {
        let mut found = None;
        let from = usize::from(!change.either().is_some_and(Entry::is_dir));
        for dir in change.path.ancestors().skip(from).take_while(|dir| dir.starts_with(before.root))
        {
            if !sides.contains_key(dir) {
                sides.insert(dir.to_owned(), (is_git_dir(before, dir)?, is_git_dir(after, dir)?));
            }
            if sides[dir] != (false, false) {
                found = Some((dir.to_owned(), sides[dir].1));
                break;
            }
        }
        let Some((dir, remains)) = found else {
            meant.push(change);
            continue;
        };
        let name = change.path.strip_prefix(&dir).unwrap_or(&change.path);
        let names = refs.entry(dir.clone()).or_default();
        let (is_folder, is_object) = change
            .either()
            .map_or((false, false), |entry| (entry.is_dir(), entry.class == Class::Objects));
        let role = match name.iter().next().and_then(OsStr::to_str) {
            None if change.before.is_none() || change.after.is_none() => Role::Repository,
            Some("index")
                if same_index(before.vault, change.before.as_ref(), change.after.as_ref())? =>
            {
                continue;
            }
            Some("index") => Role::Index(dir.clone()),
            _ if !remains => Role::Plain,
            // Later commits may need a new object, and an old one never changes.
            _ if is_object && change.after.is_some() => continue,
            // A lock that a killed git left is removed, but somebody's passing lock must never come back.
            _ if name.extension().is_some_and(|extension| extension == "lock")
                && change.before.is_some() =>
            {
                continue;
            }
            _ if is_object
                || is_folder
                || name.starts_with("logs")
                || name.extension().is_some_and(|extension| extension == "lock") =>
            {
                Role::Aside
            }
            Some("packed-refs") => {
                let [old, new] = [before, after]
                    .map(|side| side.read(&change.path).map(Option::unwrap_or_default));
                let (old, new) = (old?, new?);
                let (old, new) = (unpack(&old), unpack(&new));
                names.extend(
                    old.keys()
                        .chain(new.keys())
                        .filter(|name| old.get(*name) != new.get(*name))
                        .map(|name| dir.join(name)),
                );
                continue;
            }
            Some("refs") => {
                names.insert(change.path);
                continue;
            }
            Some("config" | "config.worktree" | "hooks" | "info") => Role::Plain,
            _ => Role::Control(dir.clone()),
        };
        meant.push(Change { role, ..change });
    }

    for (dir, paths) in refs {
        let packed = [
            before.read(&dir.join("packed-refs"))?.unwrap_or_default(),
            after.read(&dir.join("packed-refs"))?.unwrap_or_default(),
        ];
        let packed = packed.each_ref().map(|file| unpack(file));
        for path in paths {
            let value = |side: Snapshot, packed: &BTreeMap<&Path, Vec<u8>>| {
                let bytes = side
                    .read(&path)?
                    .or_else(|| packed.get(path.strip_prefix(&dir).ok()?).cloned());
                bytes.map(|bytes| side.vault.put_bytes(&bytes, Class::Git, REF_MODE)).transpose()
            };
            let (old, new) = (value(before, &packed[0])?, value(after, &packed[1])?);
            meant.extend((old != new).then(|| Change {
                path: path.clone(),
                before: old,
                after: new,
                role: Role::Ref(dir.clone()),
            }));
        }
        let worktrees = after.vault.tree(after.get(&dir.join("worktrees"))?.as_ref())?;
        for dir in
            worktrees.iter().map(|(name, _)| dir.join("worktrees").join(name)).chain([dir.clone()])
        {
            let [old, new] = [before, after].map(|side| anchor(&dir, &|path| side.read(path)));
            meant.push(Change {
                path: dir,
                before: Some(old?),
                after: Some(new?),
                role: Role::Anchor,
            });
        }
    }
    // A commit message or a fetch's notes are no change worth a turn.
    let matters = |change: &Change| match change.role {
        Role::Anchor => false,
        Role::Control(_) => {
            !change.path.ends_with("FETCH_HEAD")
                && !change.path.ends_with("COMMIT_EDITMSG")
                && !change.path.ends_with("ORIG_HEAD")
        }
        Role::Aside => {
            !change.either().is_some_and(Entry::is_dir)
                && (change.before.is_none()
                    || change.after.is_none()
                    || change.path.ends_with("refs/stash"))
        }
        _ => true,
    };
    Ok(if meant.iter().any(matters) { meant } else { Vec::new() })
}
