//! Writes the refs that have no file of their own, all of one repository at once.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::fcntl::renameat;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::failure::Failure;
use super::parent::{TEMPORARY, in_parent};
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files::Handle;
use crate::fs::{Content, FsError, replace};
use crate::git::reftable;
use crate::undo::disk::Disk;
use crate::undo::entry::{self, Change};
use crate::undo::git::refs::{self, REF_MODE, REFTABLE, RefStore, TABLE_LIST};
use crate::undo::store::damaged;

const LIST: &str = "tables.list";
const LOCK: &str = "tables.list.lock";

/// Takes the refs that go out of `packed-refs`. Their loose files can then be removed like any other.
pub fn unpack(disk: &Disk, git_dir: &Path, steps: &[&Change]) -> Result<(), Failure> {
    let mut going = HashSet::new();
    for step in steps.iter().filter(|step| step.after.is_none()) {
        if entry::same(disk.observe(step)?.as_ref(), step.before.as_ref()) {
            going.extend(step.path.strip_prefix(git_dir));
        }
    }
    let file = git_dir.join("packed-refs");
    let seen = Handle::open(&disk.host, &file).ok().map(|it| Stamp::of(&it.metadata));
    let packed = disk.read(&file)?.unwrap_or_default();
    let rest = refs::without_refs(&packed, |name| going.contains(name));
    if rest == packed {
        return Ok(());
    }
    disk.refs.forget();
    Ok(in_parent(disk, &file, |folder, name| {
        // The store has no copy of this file to fall back on.
        let new = Content::bytes(&rest).durable().by_way_of(TEMPORARY);
        Ok(replace(folder, name.as_os_str(), new, seen)?)
    })?)
}

/// As git does before it writes a ref: `a/b` leaves a folder behind that is in the way of `a`.
pub fn remove_empty_folders(disk: &Disk, path: &Path) {
    let folder = Handle::open(&disk.host, path).ok().filter(|it| it.metadata.is_dir());
    let Some(entries) = folder.and_then(|folder| folder.entries().ok()) else { return };
    entries.iter().for_each(|(name, _)| remove_empty_folders(disk, &path.join(name)));
    in_parent(disk, path, |folder, name| Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?))
        .or_log();
}

/// Adds one table with all the steps' refs. Gives the steps whose refs the user has moved meanwhile.
pub fn add_table<'a>(
    disk: &Disk,
    git_dir: &Path,
    steps: &[&'a Change],
) -> Result<Vec<&'a Change>, Failure> {
    disk.refs.forget();
    let list = disk.read(&git_dir.join(TABLE_LIST))?.unwrap_or_default();
    let store = disk.ref_store(git_dir)?;
    let RefStore::Reftable(Some(stack)) = &*store else {
        return Err(io::Error::other("its reftable cannot be read").into());
    };
    let mut overtaken = Vec::new();
    let mut refs = BTreeMap::new();
    let mut logs = BTreeMap::new();
    for step in steps {
        let now = disk.observe(step)?;
        if entry::same(now.as_ref(), step.before.as_ref()) {
            let value =
                step.after.map(|it| disk.blobs.read(&it)?.ok_or_else(damaged)).transpose()?;
            let name = refs::name_in_reftable(git_dir, &step.path).unwrap_or(&step.path);
            match name.strip_prefix("logs") {
                Ok(name) => logs.insert(name.as_os_str().as_bytes().to_vec(), value),
                Err(_) => refs.insert(name.as_os_str().as_bytes().to_vec(), value),
            };
        } else if !entry::same(now.as_ref(), step.after.as_ref()) {
            overtaken.push(*step);
        }
    }
    if !refs.is_empty() || !logs.is_empty() {
        let table = stack.table_with(&refs, &logs);
        let table = table.ok_or_else(|| io::Error::other("a saved ref is malformed"))?;
        disk.refs.forget();
        push(disk, git_dir, &list, &table.name, &table.bytes)?;
    }
    Ok(overtaken)
}

/// As git does it: the new list is written as the lock, and then renamed. The lock is whole from its
/// first moment, so one that a kill has left can be told by its last line.
fn push(disk: &Disk, git_dir: &Path, list: &[u8], name: &str, table: &[u8]) -> Result<(), Failure> {
    let path = git_dir.join(REFTABLE);
    let folder = Handle::open(&disk.host, &path)?;
    let mode = Handle::open(&folder, LIST.as_ref()).map_or(REF_MODE, |list| list.metadata.mode());
    let remove = |name| unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir).or_warn();
    let left = disk.read(&path.join(LOCK))?.unwrap_or_default();
    if reftable::table_names(&left)
        .and_then(|mut names| names.pop())
        .is_some_and(reftable::is_own_table)
    {
        remove(LOCK);
    }
    let put = |name: &str, new: Content| {
        replace(&folder, name.as_ref(), new.mode(mode).durable().by_way_of(TEMPORARY), None)
    };
    let git_is_at_work = || io::Error::other("git is at work in this repository");
    let new_list = [list, name.as_bytes(), b"\n"].concat();
    match put(LOCK, Content::bytes(&new_list).only_if_absent()) {
        Err(FsError::Changed) => return Err(git_is_at_work().into()),
        locked => locked.map_err(io::Error::from)?,
    }
    let pushed = (|| {
        if disk.read(&path.join(LIST))?.as_deref() != Some(list) {
            return Err(git_is_at_work().into());
        }
        put(name, Content::bytes(table)).map_err(io::Error::from)?;
        Ok(renameat(&folder, LOCK, &folder, LIST).map_err(io::Error::from)?)
    })();
    if pushed.is_err() {
        remove(LOCK);
    }
    pushed
}
