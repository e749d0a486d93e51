//! Takes a restore's steps. Each is atomic and checks what it replaces, so after a kill or a failure
//! the same steps can simply be taken again.
//!
//! Start at `run`. `Phase` gives the order, and `Run::take` is one step.

pub mod failure;
mod file;
mod links;
mod parent;
mod refs;
mod times;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use nix::fcntl::{RenameFlags, renameat2};
use nix::unistd::{UnlinkatFlags, unlinkat};

use failure::{Failure, Failures};
use links::Links;
use parent::{TEMPORARY, in_parent};
use times::Times;

use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::suspend;
use crate::undo::disk::Disk;
use crate::undo::entry::{self, Change, Class, Entry, Hash, Kind, Role};
use crate::undo::git::is_folder_of_branches;
use crate::undo::git::refs::name_in_reftable;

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

struct Run<'a> {
    disk: &'a Disk<'a>,
    links: Links<'a>,
    times: Times<'a>,
    /// What is too large to save and has to be renamed, by its stamp.
    moving: HashMap<(u64, u64, i64), &'a Change>,
    is_wanted_later: &'a dyn Fn(&Hash) -> bool,
}

/// `None` if it stopped half way, so that the process can be suspended. `is_wanted_later` says
/// whether the store must go on holding a content.
pub fn run(
    disk: &Disk,
    steps: &[Change],
    is_wanted_later: &dyn Fn(&Hash) -> bool,
) -> Option<Failures> {
    let going = steps.iter().filter(|step| step.after.is_none());
    let moving = going.filter_map(|step| Some((step.before?.stamp.of_content(), step))).collect();
    let links = Links::new(disk, steps);
    let times = Times::new(disk, steps);
    let mut run = Run { disk, links, times, moving, is_wanted_later };
    let mut failures = Failures::new();
    // Objects come first. Where one fails, nothing is restored that could name it.
    let is_object = |step: &&Change| {
        step.role == Role::Aside && step.either().is_some_and(|it| it.class == Class::Objects)
    };
    let (objects, mut rest): (Vec<&Change>, Vec<&Change>) = steps.iter().partition(is_object);
    run.take_all(objects, &mut failures)?;
    let stores =
        failures.keys().filter_map(|path| path.ancestors().find(|it| it.ends_with("objects")));
    let lacking: HashSet<&Path> = stores.filter_map(Path::parent).collect();
    rest.retain(|step| !step.path.ancestors().any(|it| lacking.contains(it)));
    let mut by_files: Vec<&Change> = Vec::new();
    let mut in_reftables = Vec::new();
    for (git_dir, steps) in by_store(rest) {
        match git_dir {
            Some((dir, true)) => in_reftables.push((dir, steps)),
            Some((dir, false)) => match refs::unpack(disk, dir, &steps) {
                Ok(()) => by_files.extend(steps),
                Err(failure) => drop(failures.insert(dir.join("packed-refs"), failure)),
            },
            None => by_files.extend(steps),
        }
    }
    run.take_all(by_files, &mut failures)?;
    for (git_dir, steps) in in_reftables {
        match refs::add_table(disk, git_dir, &steps) {
            Ok(moved) => {
                failures.extend(moved.iter().map(|it| (it.path.clone(), Failure::Overtaken)))
            }
            Err(failure) => drop(failures.insert(git_dir.join("reftable"), failure)),
        }
    }
    if failures.values().all(|failure| matches!(failure, Failure::Overtaken)) {
        let written = steps.iter().filter_map(|step| Some((&step.path, step.after?)));
        written.for_each(|(path, entry)| disk.blobs.let_go_if_moved_to(path, &entry));
    }
    Some(failures)
}

/// Groups the steps of refs by their git folder and by whether they lie in a reftable. All others go under `None`.
fn by_store(steps: Vec<&Change>) -> BTreeMap<Option<(&Path, bool)>, Vec<&Change>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for step in steps {
        let store = match &step.role {
            Role::Anchor => continue,
            Role::Ref(dir) => Some((dir.as_path(), name_in_reftable(dir, &step.path).is_some())),
            _ => None,
        };
        groups.entry(store).or_default().push(step);
    }
    groups
}

fn belongs(step: &Change, phase: Phase) -> bool {
    let from = step.before.map(|entry| entry.kind);
    let to = step.after.map(|entry| entry.kind);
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

impl<'a> Run<'a> {
    /// `None` if the process is to be suspended.
    fn take_all(&mut self, mut steps: Vec<&'a Change>, failures: &mut Failures) -> Option<()> {
        use Phase::*;
        steps.sort_by_key(|step| &step.path);
        self.keep_moved_files(&steps, failures);
        // An earlier try may have restored one name of a file, and failed at another.
        for step in &steps {
            if let Some(wanted) = step.after.filter(|it| self.links.had_other_names(it))
                && self.disk.observe(step).is_ok_and(|now| entry::same(now.as_ref(), Some(&wanted)))
            {
                self.links.note_restored(&step.path, &wanted);
            }
        }
        for phase in [RemoveFiles, MakeFolders, Move, RemoveFolders, WriteFiles, SetModes] {
            let mut chosen: Vec<&Change> =
                steps.iter().copied().filter(|it| belongs(it, phase)).collect();
            if matches!(phase, RemoveFolders | SetModes) {
                chosen.reverse();
            } else if phase == WriteFiles {
                // A file's mode can change in place once the names that leave it are gone.
                chosen.sort_by_key(|step| links::stays_linked(step));
            }
            for step in chosen {
                let taken = self.take(step, phase);
                if suspend::is_wanted() {
                    return None;
                }
                if let Err(failure) = taken {
                    failures.entry(step.path.clone()).or_insert(failure);
                }
            }
        }
        Some(())
    }

    fn take(&mut self, step: &'a Change, phase: Phase) -> Result<(), Failure> {
        let disk = self.disk;
        let path = step.path.as_path();
        if matches!((&step.role, phase), (Role::Ref(_), Phase::WriteFiles))
            || (phase == Phase::RemoveFolders && is_folder_of_branches(step))
        {
            refs::remove_empty_folders(disk, path);
        }
        // Held before the look at its content, so that the writer notices any save from here on.
        let found = Handle::open(&disk.host, path).ok();
        let now = disk.observe(step)?;
        let is_done = entry::same(now.as_ref(), step.after.as_ref());
        let is_expected = entry::same(now.as_ref(), step.before.as_ref());
        let is_folder = now.is_some_and(|now| now.kind == Kind::Folder);
        let remove = |flag| in_parent(disk, path, |folder, name| Ok(unlinkat(folder, name, flag)?));
        match (phase, step.after) {
            _ if is_done => {}
            (Phase::RemoveFiles, _) if now.is_none() || is_folder => {}
            (Phase::RemoveFiles, _) if is_expected => {
                self.keeping(found.as_ref(), now, |_| Ok(remove(UnlinkatFlags::NoRemoveDir)?))?
            }
            (Phase::MakeFolders, _) => {
                in_parent(disk, path, |folder, name| files::make_folders(folder, name).map(drop))?
            }
            (Phase::Move, Some(wanted)) => self.move_back(path, &wanted)?,
            (Phase::RemoveFolders, _) if !is_folder => {}
            (Phase::RemoveFolders, _) => remove(UnlinkatFlags::RemoveDir)?,
            (Phase::WriteFiles | Phase::SetModes, Some(wanted))
                if now.is_some_and(|now| now.same_content(&wanted))
                    && !matches!(step.role, Role::Ref(_)) =>
            {
                self.set_attributes(path, &wanted)?
            }
            (Phase::WriteFiles, Some(wanted)) if is_expected || now.is_none() => {
                self.keeping(found.as_ref(), now, |seen| self.write(step, &wanted, seen))?
            }
            _ => return Err(Failure::Overtaken),
        }
        if let (Phase::WriteFiles, Some(wanted)) = (phase, &step.after) {
            self.links.note_restored(path, wanted);
        }
        Ok(())
    }

    fn move_back(&self, path: &Path, wanted: &Entry) -> Result<(), Failure> {
        let disk = self.disk;
        let source = self.moving.get(&wanted.stamp.of_content()).ok_or(Failure::Overtaken)?;
        if !entry::same(disk.observe(source)?.as_ref(), Some(wanted)) {
            return Err(Failure::Overtaken);
        }
        let (from, old) = files::make_parent(&disk.host, &source.path)?;
        Ok(in_parent(disk, path, |folder, name| {
            Ok(renameat2(&from, old, folder, name, RenameFlags::RENAME_NOREPLACE)?)
        })?)
    }
}

/// Removes what a kill left of a step, in case that step is not taken again.
pub fn clear_temporaries(disk: &Disk, steps: &[Change]) {
    for folder in steps.iter().filter_map(|step| Handle::open(&disk.host, step.path.parent()?).ok())
    {
        unlinkat(folder, TEMPORARY, UnlinkatFlags::NoRemoveDir).or_log();
    }
}
