//! Puts one file back as it was: its bytes, mode, attributes, other names and time.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::Run;
use super::failure::{Failure, Failures};
use super::parent::{TEMPORARY, in_parent};
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::fs::lease::has_writer;
use crate::fs::{Content, FsError, Stamp, links, replace};
use crate::problem::Problem;
use crate::undo::entry::{Change, Entry, Kind};
use crate::undo::store::damaged;

impl Run<'_> {
    /// Runs a step that takes `found` away, once the store holds that for a redo. The step gets the
    /// stamp that the file must still have.
    pub(super) fn keeping(
        &self,
        found: Option<&Handle>,
        now: Option<Entry>,
        step: impl FnOnce(Option<Stamp>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let blobs = self.disk.blobs;
        match found.zip(now) {
            Some((found, now)) if now.kind == Kind::File && !blobs.holds(&now)? => {
                let taken = self.keep(found, &now).and_then(|stamp| step(Some(stamp)));
                taken.inspect_err(|_| blobs.forget_whole_file(&now))
            }
            _ => step(found.map(|found| Stamp::of(&found.metadata))),
        }
    }

    /// Stores the files whose bytes other steps need, since they were moved with no room for a copy.
    pub(super) fn keep_moved_files(&self, steps: &[&Change], failures: &mut Failures) {
        let file = |entry: Option<Entry>| entry.filter(|entry| entry.kind == Kind::File);
        let changing =
            steps.iter().filter(|it| it.before.map(|it| it.hash) != it.after.map(|it| it.hash));
        let wanted: HashSet<_> =
            changing.clone().filter_map(|it| Some(file(it.after)?.hash)).collect();
        for step in changing {
            let Some(moved) = file(step.before).filter(|it| wanted.contains(&it.hash)) else {
                continue;
            };
            let keep = || {
                if !self.disk.blobs.holds(&moved)? {
                    let found = Handle::open(&self.disk.host, &step.path)?;
                    let is_there =
                        self.disk.observe(step)?.is_some_and(|now| now.same_content(&moved));
                    is_there.then(|| self.keep(&found, &moved)).transpose()?;
                }
                Ok(())
            };
            failures.extend(keep().err().map(|failure| (step.path.clone(), failure)));
        }
    }

    /// Gives the file's stamp afterwards.
    fn keep(&self, found: &Handle, now: &Entry) -> Result<Stamp, Failure> {
        let blobs = self.disk.blobs;
        // A link costs no room, but only a copy is safe from a write by another way.
        let file = found.reader()?;
        let stays_as_it_is = found.metadata.nlink() == 1 && !has_writer(&file);
        if !stays_as_it_is || blobs.link_in(&file, &now.hash, now.stamp.size).or_log().is_none() {
            blobs
                .put_file(&file, u64::MAX)?
                .filter(|it| it.hash == now.hash)
                .ok_or(Failure::Overtaken)?;
            blobs.commit(true, |_| Ok(()))?;
        }
        let kept = file.metadata()?;
        let is_same = Stamp::of(&kept).of_content() == Stamp::of(&found.metadata).of_content();
        is_same.then(|| Stamp::of(&kept)).ok_or(Failure::Overtaken)
    }

    /// For a file or folder whose content is right.
    pub(super) fn set_attributes(&self, path: &Path, wanted: &Entry) -> Result<(), Failure> {
        let mut handle = Handle::open(&self.disk.host, path)?.without_link()?;
        if !self.links.may_change_in_place(&handle) {
            let (folder, name) = files::make_parent(&self.disk.host, path)?;
            links::make_private(&folder, name, &handle)?;
            handle = Handle::open(&folder, name.as_ref())?.without_link()?;
        }
        self.give_attributes(&handle, wanted)
    }

    fn give_attributes(&self, handle: &Handle, wanted: &Entry) -> Result<(), Failure> {
        let set_mode = |mode| {
            fs::set_permissions(files::proc_path(handle.as_fd()), Permissions::from_mode(mode))
        };
        if let Some(attributes) = self.disk.blobs.attributes(wanted)? {
            // Only who may write a file may set its attributes.
            set_mode(handle.metadata.mode() | 0o200)?;
            attributes.restore(handle.as_fd())?;
        }
        Ok(set_mode(wanted.mode)?)
    }

    pub(super) fn write(
        &self,
        step: &Change,
        wanted: &Entry,
        seen: Option<Stamp>,
    ) -> Result<(), Failure> {
        let blobs = self.disk.blobs;
        if wanted.kind == Kind::Link {
            let target = blobs.read(wanted)?.ok_or_else(damaged)?;
            return self.put(step, seen, &|| Content::link_to(OsStr::from_bytes(&target).as_ref()));
        }
        let time = self.times.of(step, wanted);
        // A changed file needs a new time, which a name outside the project must not get.
        let is_changed = step.before.is_some();
        let remaining = || {
            let file = self.links.remaining(wanted)?;
            if is_changed {
                file.reader()
                    .ok()
                    .filter(|_| file.metadata.nlink() == 1)?
                    .set_modified(time)
                    .or_log()?;
            }
            Some(file)
        };
        // Where it cannot be linked, as on another disk, it is a file of its own.
        if let Some(file) = self.links.restored(wanted).or_else(remaining) {
            match self.put(step, seen, &|| Content::name_of(&file)) {
                Err(Failure::Failed(_)) => {}
                linked => return linked,
            }
        }
        let is_last_use = |_: &Handle| !(self.is_wanted_later)(&wanted.hash);
        if let Some(file) = blobs.file_to_move_out(wanted).filter(is_last_use) {
            file.reader()?.set_modified(time)?;
            self.give_attributes(&file, wanted)?;
            match self.put(step, seen, &|| Content::name_of(&file)) {
                Err(Failure::Failed(_)) => {}
                moved => return moved,
            }
        }
        let fill = |file: &mut File| {
            let mut unwritten = None;
            let whole = blobs.stream(wanted, |chunk| {
                file.write_all(chunk)
                    .map_err(|error| Problem::failed(unwritten.insert(error).to_string()))
            });
            let whole = whole.and_then(|whole| whole.then_some(()).ok_or_else(damaged));
            whole.map_err(|problem| unwritten.unwrap_or(io::Error::other(problem.message)))
        };
        let attributes = blobs.attributes(wanted)?;
        self.put(step, seen, &|| {
            Content::filled_by(&fill)
                .mode(wanted.mode)
                .attributes(attributes.as_ref())
                .modified(time)
        })
    }

    fn put<'c>(
        &self,
        step: &Change,
        seen: Option<Stamp>,
        content: &dyn Fn() -> Content<'c>,
    ) -> Result<(), Failure> {
        let is_overtaken = Cell::new(false);
        in_parent(self.disk, &step.path, |folder, name| {
            let new = if seen.is_none() { content().only_if_absent() } else { content() };
            match replace(folder, name.as_os_str(), new.by_way_of(TEMPORARY), seen) {
                Err(FsError::Changed) => is_overtaken.set(true),
                written => written?,
            }
            Ok(())
        })?;
        if is_overtaken.get() { Err(Failure::Overtaken) } else { Ok(()) }
    }
}
