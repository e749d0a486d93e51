//! Lists, walks, unlocks and removes whole folders.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::files::{Handle, is_ours, proc_path};
use crate::diagnostics::OrLog;

/// Removes a tree of ours in which nothing runs any more, read-only folders included.
pub fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).is_ok() {
        return;
    }
    unlock_tree(path);
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        removed => {
            removed.or_warn();
        }
    }
}

/// Lets its owner list and change a folder, and holds it.
pub fn unlock(folder: &Path) -> Option<Handle> {
    let held = Handle::at(folder).ok().filter(|held| held.metadata.is_dir())?;
    let mode = held.metadata.mode();
    if mode & 0o700 != 0o700 {
        fs::set_permissions(proc_path(held.as_fd()), fs::Permissions::from_mode(mode | 0o700))
            .or_log()?;
    }
    Some(held)
}

/// Unlocks each folder at and below `path`.
pub fn unlock_tree(path: &Path) {
    let mut pending = vec![path.to_owned()];
    while let Some(folder) = pending.pop() {
        let entries = unlock(&folder).and_then(|held| held.entries().or_log()).unwrap_or_default();
        pending.extend(
            entries
                .into_iter()
                .filter(|(_, kind)| kind.is_dir())
                .map(|(name, _)| folder.join(name)),
        );
    }
}

/// Lists a folder. It also fails for one that can be listed but not entered.
pub fn list(folder: &Path) -> io::Result<fs::ReadDir> {
    folder.join(".").symlink_metadata().and_then(|_| fs::read_dir(folder))
}

/// Every entry below `root`, through no link. `Err` names a folder that cannot be read.
pub fn walk(root: &Path) -> impl Iterator<Item = Result<fs::DirEntry, PathBuf>> {
    let mut pending = vec![root.to_owned()];
    let mut current: Option<fs::ReadDir> = None;
    std::iter::from_fn(move || {
        loop {
            if let Some(Ok(entry)) = current.as_mut().and_then(Iterator::next) {
                pending.extend(
                    entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()),
                );
                return Some(Ok(entry));
            }
            let folder = pending.pop()?;
            match list(&folder) {
                Ok(entries) => current = Some(entries),
                Err(_) => return Some(Err(folder)),
            }
        }
    })
}

/// If we are root, gives a tree to another user, to whom root's own files would be closed.
pub fn hand_over(top: &Path, user: u32, group: u32) {
    if nix::unistd::geteuid().is_root() {
        for path in
            [top.to_owned()].into_iter().chain(walk(top).flatten().map(|entry| entry.path()))
        {
            std::os::unix::fs::lchown(path, Some(user), Some(group)).or_warn();
        }
    }
}

/// Whether the folder is closed to us, yet ours, so that `chmod` would open it.
pub fn is_locked(folder: &Path) -> bool {
    list(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        && folder.symlink_metadata().is_ok_and(|metadata| is_ours(&metadata))
}
