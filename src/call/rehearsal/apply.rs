//! Makes a rehearsal's changes in the real files, through no link, and never over a newer change.
//!
//! Nothing is merged: a path that the user has changed meanwhile is left alone. The guard runs
//! afterwards.

use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::changes::{Change, hold};
use crate::fs::files::{self, Stamp};
use crate::fs::{Content, FsError, replace};
use crate::planner::View;
use crate::undo::Undo;

const MEANWHILE: &str = "it changed during the rehearsal";

/// The git folder whose state this path is a part of.
pub fn git_folder<'a>(view: &View, path: &'a Path) -> Option<&'a Path> {
    let is_linked = |folder: &Path| view.workspace.project.git_dirs.iter().any(|dir| dir == folder);
    path.ancestors().filter(|folder| folder.ends_with(".git") || is_linked(folder)).last()
}

/// Gives what was left as it is, and why.
pub fn apply(undo: &Undo, view: &View, changes: &[Change]) -> Vec<(PathBuf, String)> {
    let mut left = Vec::new();
    // Half of a commit would be worse than none.
    let mut moved_on: Vec<&Path> = (changes.iter())
        .filter(|change| change.is_outdated && !change.is_folder())
        .filter_map(|change| git_folder(view, &change.path))
        .collect();
    moved_on.dedup();
    left.extend(moved_on.iter().map(|git| (git.to_path_buf(), MEANWHILE.to_owned())));
    let mut wanted = Vec::new();
    for change in changes {
        let fault = match () {
            () if moved_on.iter().any(|git| change.path.starts_with(git)) => continue,
            () if change.is_outdated => MEANWHILE,
            () if !view.plan.enforced_at(&change.path).1.writes_through() => "it is read-only now",
            () => {
                wanted.push(change);
                continue;
            }
        };
        left.push((change.path.clone(), fault.to_owned()));
    }
    let is_dir = |side: &Option<Metadata>| side.as_ref().map(Metadata::is_dir);
    let goes = |change: &&&Change| {
        change.before.is_some() && is_dir(&change.before) != is_dir(&change.after)
    };
    let mut run = |change: &Change, step: fn(&Change) -> io::Result<()>| {
        if left.iter().any(|(path, _)| *path == change.path) {
            return;
        }
        let announced =
            undo.announce(&change.path, &view.workspace).map_err(|problem| problem.message);
        let done = announced.and_then(|()| step(change).map_err(|error| error.to_string()));
        left.extend(done.err().map(|why| (change.path.clone(), why)));
    };
    wanted.iter().rev().filter(goes).for_each(|change| run(change, remove));
    wanted.iter().filter(|change| change.after.is_some()).for_each(|change| run(change, make));
    // Last, since a folder's new mode may close it.
    let folders = wanted.iter().rev().filter(|change| is_dir(&change.after) == Some(true));
    folders.for_each(|change| run(change, set_mode));
    left
}

fn parent_of(path: &Path) -> io::Result<(files::Handle, &std::ffi::OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    Ok((hold(parent)?.without_link()?, name))
}

/// Fails unless the path is as it was, and gives its stamp for the writer's look at the last moment.
/// The time of change is not compared: removing one name of a file changes it.
fn expect(path: &Path, then: Option<&Metadata>) -> io::Result<Option<Stamp>> {
    let mark = |found: &Metadata| (files::identity_of(found), found.len(), found.modified().ok());
    let now = hold(path).ok().map(|held| held.metadata);
    if now.as_ref().map(mark) != then.map(mark) {
        return Err(io::Error::other(MEANWHILE));
    }
    Ok(now.as_ref().map(files::stamp))
}

fn remove(change: &Change) -> io::Result<()> {
    let (folder, name) = parent_of(&change.path)?;
    if change.before.as_ref().is_some_and(Metadata::is_dir) {
        return Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?);
    }
    expect(&change.path, change.before.as_ref())?;
    Ok(unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)?)
}

fn make(change: &Change) -> io::Result<()> {
    let (folder, name) = parent_of(&change.path)?;
    let new = hold(&change.source)?;
    if new.metadata.is_dir() {
        let is_there = change.before.as_ref().is_some_and(Metadata::is_dir);
        return Ok(if is_there { Ok(()) } else { mkdirat(folder, name, Mode::S_IRWXU) }?);
    }
    let target = new.link_target()?;
    let content = match &target {
        Some(target) => Content::link_to(target),
        None if new.metadata.file_type().is_fifo() => Content::fifo(),
        // Build tools compare these times.
        None => Content::copy_of(&new).mode(new.metadata.mode()).modified(new.metadata.modified()?),
    };
    let seen = expect(&change.path, change.before.as_ref().filter(|old| !old.is_dir()))?;
    let content = if seen.is_none() { content.only_if_absent() } else { content };
    match replace(&folder, name, content, seen) {
        Err(FsError::Changed) => Err(io::Error::other(MEANWHILE)),
        written => Ok(written?),
    }
}

fn set_mode(change: &Change) -> io::Result<()> {
    let folder = hold(&change.path)?.without_link()?;
    let mode = change.after.as_ref().ok_or(io::ErrorKind::NotFound)?.permissions();
    fs::set_permissions(files::proc_path(folder.as_fd()), mode)
}
