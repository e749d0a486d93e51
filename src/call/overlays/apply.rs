//! Makes the changes of overlays in the real files, through no link, and never over a newer change.
//!
//! A path that has changed meanwhile is left alone. The guard runs afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::changes::Change;
use crate::fs::files::{self, Handle};
use crate::fs::{Content, FsError, Stamp, replace};
use crate::planner::{Scope, View};
use crate::policy::credential_file::{self, Scrutiny};
use crate::problem::Problem;
use crate::tools::Toolbox;

/// Why a path is left as it is.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("it changed meanwhile")]
    ChangedMeanwhile,
    #[error("it goes with the task's state of git")]
    GoesWithGit,
    #[error("it is read-only now")]
    ReadOnly,
    #[error("{}", .0.message)]
    NoWayBack(Problem),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<nix::Error> for Obstacle {
    fn from(error: nix::Error) -> Self {
        Self::Io(error.into())
    }
}

/// The git folder whose state this path is a part of.
pub fn git_folder<'a>(view: &View, path: &'a Path) -> Option<&'a Path> {
    let is_linked = |folder: &Path| view.workspace.project.git_dirs.iter().any(|dir| dir == folder);
    path.ancestors().filter(|folder| folder.ends_with(".git") || is_linked(folder)).last()
}

/// Gives what was left as it is, and why.
pub fn apply(
    tools: &Toolbox,
    view: &View,
    scope: &Scope,
    changes: &[Change],
) -> Result<BTreeMap<PathBuf, Obstacle>, Problem> {
    let _writing = tools.sandbox.write_as_command(scope.clone())?;
    // Half of a commit would be worse than none.
    let moved_on: BTreeSet<&Path> = (changes.iter())
        .filter(|change| change.is_outdated && !change.is_folder())
        .filter_map(|change| git_folder(view, &change.path))
        .collect();
    let mut left: BTreeMap<_, _> =
        moved_on.iter().map(|git| (git.to_path_buf(), Obstacle::ChangedMeanwhile)).collect();
    let mut wanted = Vec::new();
    for change in changes {
        let obstacle = match () {
            () if moved_on.iter().any(|git| change.path.starts_with(git)) => continue,
            () if change.is_outdated => Obstacle::ChangedMeanwhile,
            () if !view.plan.enforced_at(&change.path).1.writes_through() => Obstacle::ReadOnly,
            () => {
                wanted.push(change);
                continue;
            }
        };
        left.insert(change.path.clone(), obstacle);
    }
    let is_dir = |side: &Option<Metadata>| side.as_ref().map(Metadata::is_dir);
    let goes = |change: &&&Change| {
        change.before.is_some() && is_dir(&change.before) != is_dir(&change.after)
    };
    let mut run = |change: &Change, step: &dyn Fn(&Change) -> Result<(), Obstacle>| {
        if left.contains_key(&change.path) {
            return;
        }
        let announced = tools.undo.announce(&change.path, &view.workspace);
        let done = announced.map_err(Obstacle::NoWayBack).and_then(|()| step(change));
        left.extend(done.err().map(|why| (change.path.clone(), why)));
    };
    wanted.iter().rev().filter(goes).for_each(|change| run(change, &remove));
    let make_plain =
        |change: &Change| make(change).map(|()| note_origin(tools, view, &change.path));
    wanted
        .iter()
        .filter(|change| change.after.is_some())
        .for_each(|change| run(change, &make_plain));
    // Last, since a folder's new mode may close it.
    let folders = wanted.iter().rev().filter(|change| is_dir(&change.after) == Some(true));
    folders.for_each(|change| run(change, &|change| Ok(set_mode(change)?)));
    Ok(left)
}

/// No mask is ever open on overlays, so what was written there is no secret, whatever its name.
fn note_origin(tools: &Toolbox, view: &View, path: &Path) {
    let names = &view.plan.names;
    let is_searched = !path.iter().any(|part| part == ".git" || names.is_vendored(part.as_ref()));
    if is_searched
        && (names.has_credential_name(path)
            || credential_file::is_candidate(path, Scrutiny::Project))
    {
        tools.sandbox.note_written(path);
    }
}

fn parent_of(path: &Path) -> io::Result<(files::Handle, &std::ffi::OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    Ok((Handle::at(parent)?.without_link()?, name))
}

/// Fails unless the path is as it was, and gives its stamp for the writer's look at the last moment.
/// The time of change is not compared: removing one name of a file changes it.
fn expect(path: &Path, then: Option<&Metadata>) -> Result<Option<Stamp>, Obstacle> {
    let mark = |found: &Metadata| (files::identity_of(found), found.len(), found.modified().ok());
    let now = Handle::at(path).ok().map(|held| held.metadata);
    if now.as_ref().map(mark) != then.map(mark) {
        return Err(Obstacle::ChangedMeanwhile);
    }
    Ok(now.as_ref().map(Stamp::of))
}

fn remove(change: &Change) -> Result<(), Obstacle> {
    let (folder, name) = parent_of(&change.path)?;
    if change.before.as_ref().is_some_and(Metadata::is_dir) {
        return Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?);
    }
    expect(&change.path, change.before.as_ref())?;
    Ok(unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)?)
}

fn make(change: &Change) -> Result<(), Obstacle> {
    let (folder, name) = parent_of(&change.path)?;
    let new = Handle::at(&change.source)?;
    if new.metadata.is_dir() {
        let is_there = change.before.as_ref().is_some_and(Metadata::is_dir);
        return Ok(if is_there { Ok(()) } else { mkdirat(folder, name, Mode::S_IRWXU) }?);
    }
    let target = new.link_target()?;
    let mode = change.after.as_ref().map(Metadata::mode);
    let content = match &target {
        Some(target) => Content::link_to(target),
        None if new.metadata.file_type().is_fifo() => Content::fifo(),
        None => change
            .merged
            .as_deref()
            .map_or_else(|| Content::copy_of(&new), Content::bytes)
            .mode(mode)
            .modified(change.modified),
    };
    let seen = expect(&change.path, change.before.as_ref().filter(|old| !old.is_dir()))?;
    let content = if seen.is_none() { content.only_if_absent() } else { content };
    match replace(&folder, name, content, seen) {
        Err(FsError::Changed) => Err(Obstacle::ChangedMeanwhile),
        written => Ok(written.map_err(io::Error::from)?),
    }
}

fn set_mode(change: &Change) -> io::Result<()> {
    let folder = Handle::at(&change.path)?.without_link()?;
    let mode = change.after.as_ref().ok_or(io::ErrorKind::NotFound)?.permissions();
    fs::set_permissions(files::proc_path(folder.as_fd()), mode)
}
