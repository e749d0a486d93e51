//! Takes a restore's steps. Each is atomic and checks what it replaces, so after a kill the same
//! steps can simply be taken again.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::fcntl::{RenameFlags, renameat2};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::disk::Disk;
use super::entry::{self, Change, Class, Entry, Kind, Role};
use super::git_state;
use super::vault::damaged;
use crate::fs::files::{self, Handle, Identity, Stamp};
use crate::fs::{Content, FsError, links, replace};
use crate::problem::Problem;

/// The name is fixed, so that a second try finds what a kill left.
const TEMPORARY: &str = ".backstay-undo";

/// The order in which steps are taken, so that each finds its place free and its folder there.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    RemoveFiles,
    MakeFolders,
    Move,
    RemoveFolders,
    WriteFiles,
    SetModes,
}

/// Returns the paths that could not be restored, each with the cause.
pub fn run(disk: &Disk, steps: &[Change]) -> Vec<(std::path::PathBuf, String)> {
    use Phase::*;
    let mut failures = Vec::new();
    let own_files = wholly_named(steps);
    for phase in [RemoveFiles, MakeFolders, Move, RemoveFolders, WriteFiles, SetModes] {
        let mut chosen: Vec<&Change> =
            steps.iter().filter(|step| step.role != Role::Anchor && belongs(step, phase)).collect();
        chosen.sort_by_key(|step| &step.path);
        if matches!(phase, RemoveFolders | SetModes) {
            chosen.reverse();
        }
        for step in chosen {
            if let Err(error) = take(disk, step, phase, steps, &own_files) {
                failures.push((step.path.clone(), error.to_string()));
            }
        }
    }
    failures
}

/// The files with hard links whose every name has a step. Only their mode may be set in place, since
/// another name may lie outside the write roots.
fn wholly_named(steps: &[Change]) -> HashSet<Identity> {
    let mut unnamed = HashMap::new();
    let found = steps.iter().filter_map(|step| step.path.symlink_metadata().ok());
    for file in found.filter(links::has_other_names) {
        let names = unnamed.entry(files::identity_of(&file)).or_insert(file.nlink());
        *names = names.saturating_sub(1);
    }
    unnamed.into_iter().filter(|(_, names)| *names == 0).map(|(file, _)| file).collect()
}

fn belongs(step: &Change, phase: Phase) -> bool {
    let (from, to) = (step.before.map(|entry| entry.kind), step.after.map(|entry| entry.kind));
    let is_leaf = |kind| matches!(kind, Some(Kind::File | Kind::Link));
    match phase {
        Phase::RemoveFiles => is_leaf(from) && !is_leaf(to),
        Phase::MakeFolders => to == Some(Kind::Folder) && from != to,
        Phase::Move => step.after.is_some_and(|entry| !entry.is_held()),
        Phase::RemoveFolders => from == Some(Kind::Folder) && from != to,
        Phase::WriteFiles => is_leaf(to),
        Phase::SetModes => to == Some(Kind::Folder),
    }
}

fn io_error(problem: Problem) -> io::Error {
    io::Error::other(problem.message)
}

fn changed_meanwhile() -> io::Result<()> {
    Err(io::Error::other("it changed while undo was at work"))
}

fn take(
    disk: &Disk,
    step: &Change,
    phase: Phase,
    steps: &[Change],
    own_files: &HashSet<Identity>,
) -> io::Result<()> {
    // Taken before the look at its content, so that the writer notices any save from here on.
    let seen = Handle::open(&disk.host, &step.path).ok().map(|it| files::stamp(&it.metadata));
    let now = disk.observe(step).map_err(io_error)?;
    let path = step.path.as_path();
    let is_done = entry::same(now.as_ref(), step.after.as_ref());
    let is_expected = entry::same(now.as_ref(), step.before.as_ref());
    let is_folder = now.is_some_and(|now| now.kind == Kind::Folder);
    match (phase, step.after) {
        _ if is_done => Ok(()),
        (Phase::RemoveFiles, _) if now.is_none() || is_folder => Ok(()),
        (Phase::RemoveFiles, _) if is_expected => {
            if let Role::Ref(git_dir) = &step.role {
                unpack_ref(disk, git_dir, path)?;
            }
            match in_parent(disk, path, |folder, name| {
                Ok(unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)?)
            }) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                other => other,
            }
        }
        (Phase::MakeFolders, _) => {
            in_parent(disk, path, |folder, name| files::make_folders(folder, name).map(drop))
        }
        (Phase::Move, Some(wanted)) => {
            let source = steps.iter().find(|other| {
                other.after.is_none()
                    && other.before.is_some_and(|entry| entry.same_content(&wanted))
            });
            let Some(source) = source.filter(|source| {
                disk.observe(source).is_ok_and(|found| entry::same(found.as_ref(), Some(&wanted)))
            }) else {
                return changed_meanwhile();
            };
            let (from, old) = files::make_parent(&disk.host, &source.path)?;
            in_parent(disk, path, |folder, name| {
                Ok(renameat2(&from, old, folder, name, RenameFlags::RENAME_NOREPLACE)?)
            })
        }
        (Phase::RemoveFolders, _) if !is_folder => Ok(()),
        (Phase::RemoveFolders, _) => in_parent(disk, path, |folder, name| {
            Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?)
        }),
        (Phase::WriteFiles | Phase::SetModes, Some(wanted))
            if now.is_some_and(|now| now.same_content(&wanted))
                && !matches!(step.role, Role::Ref(_)) =>
        {
            let mut handle = Handle::open(&disk.host, path)?.without_link()?;
            if links::has_other_names(&handle.metadata) && !own_files.contains(&handle.identity()) {
                let (folder, name) = files::make_parent(&disk.host, path)?;
                links::make_private(&folder, name, &handle)?;
                handle = Handle::open(&folder, name.as_ref())?.without_link()?;
            }
            fs::set_permissions(
                files::proc_path(handle.as_fd()),
                Permissions::from_mode(wanted.mode),
            )
        }
        (Phase::WriteFiles, Some(wanted)) if is_expected || now.is_none() => {
            in_parent(disk, path, |folder, name| write(disk, folder, name, &wanted, seen))
        }
        _ => changed_meanwhile(),
    }
}

/// Runs `work` in a path's folder, which is made if missing, and opened for the moment if it is read-only.
fn in_parent(
    disk: &Disk,
    path: &Path,
    work: impl Fn(&Handle, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let (folder, name) = files::make_parent(&disk.host, path)?;
    links::in_unlocked(&folder, || work(&folder, name.as_ref()))
}

fn write(
    disk: &Disk,
    folder: &Handle,
    name: &Path,
    wanted: &Entry,
    seen: Option<Stamp>,
) -> io::Result<()> {
    let put = |new: Content| {
        let new = if seen.is_none() { new.only_if_absent() } else { new };
        match replace(folder, name.as_os_str(), new.by_way_of(TEMPORARY), seen) {
            Err(FsError::Changed) => changed_meanwhile(),
            written => Ok(written?),
        }
    };
    if wanted.kind == Kind::Link {
        let target = disk.vault.read(wanted).and_then(|target| target.ok_or_else(damaged));
        return put(Content::link_to(OsStr::from_bytes(&target.map_err(io_error)?).as_ref()));
    }
    let fill = |file: &mut File| {
        let whole = disk.vault.stream(wanted, |chunk| {
            file.write_all(chunk).map_err(|error| Problem::failed(error.to_string()))
        });
        whole.and_then(|whole| whole.then_some(()).ok_or_else(damaged)).map_err(io_error)
    };
    // A source must look new to a build, and old build output must look old.
    let modified = (wanted.class == Class::Ignored && wanted.stamp.modified > 0).then(|| {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(wanted.stamp.modified.cast_unsigned())
    });
    put(Content::filled_by(&fill).mode(wanted.mode).modified(modified))
}

fn unpack_ref(disk: &Disk, git_dir: &Path, path: &Path) -> io::Result<()> {
    let file = git_dir.join("packed-refs");
    let packed = disk.read(&file).map_err(io_error)?.unwrap_or_default();
    let rest = git_state::without_ref(&packed, path.strip_prefix(git_dir).unwrap_or(path));
    if rest == packed {
        return Ok(());
    }
    in_parent(disk, &file, |folder, name| {
        // The store has no copy of this file to fall back on.
        let new = Content::bytes(&rest).mode(git_state::REF_MODE).durable();
        Ok(replace(folder, name.as_os_str(), new.by_way_of(TEMPORARY), None)?)
    })
}

/// Removes what a kill left of a step, in case that step is not taken again.
pub fn clear_temporaries(disk: &Disk, steps: &[Change]) {
    for folder in steps.iter().filter_map(|step| Handle::open(&disk.host, step.path.parent()?).ok())
    {
        let _ = unlinkat(folder, TEMPORARY, UnlinkatFlags::NoRemoveDir);
    }
}
