//! Keeps a file's bytes in the journal's folder: by a hard link before a removal, and otherwise by a copy.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;

use super::{Kept, PreImages, holds_secret};
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::fs::lease::has_writer;
use crate::fs::observer::LossCause;
use crate::problem::is_out_of_room;
use crate::undo::entry::Entry;
use crate::undo::journal::allowance::Allowance;
use crate::undo::restore::merge::MAX_MERGED;
use crate::undo::store::megabytes;

impl PreImages {
    pub(super) fn keep_bytes(
        &mut self,
        touch: &FsEvent,
        target: &Handle,
        is_output: bool,
        allowance: &mut Allowance,
    ) -> Result<(), LossCause> {
        let metadata = &target.metadata;
        let inode = metadata.ino();
        if self.follow(touch, target, allowance) {
            return Ok(());
        }
        let now = Stamp::of(metadata);
        let place = self.place("file", inode);
        // A writer that has gone on may have written since the journal before last looked.
        if let Some(then) = allowance.spares.remove(&inode)
            && (then == now || self.is_taking_over)
            && self.make_folder().and_then(|()| fs::rename(self.spare(inode), &place)).is_ok()
        {
            self.kept.insert(inode, Kept { linked: None, stamp: Some(then) });
            return Ok(());
        }
        if holds_secret(target) {
            return Err(LossCause::HoldsSecret);
        }
        let file = target.reader().map_err(|_| LossCause::Unreadable)?;
        if !allowance.spend(inode, metadata.len(), &self.settings) {
            return Err(LossCause::OverBudget);
        }
        // Build output is linked all over, and whatever would write another name of it is heard too.
        let is_link = touch.act == FsAction::Remove
            && (metadata.nlink() == 1 || is_output)
            && !has_writer(&file)
            && self.link(&file, allowance, &place);
        if !is_link {
            let copied = self.copy(&file, metadata.len(), allowance, &place);
            copied.inspect_err(|_| allowance.refund(inode))?;
        }
        let stamp = Some(now).filter(|stamp| stamp.changed < touch.at);
        self.kept.insert(inode, Kept { linked: is_link.then_some(now), stamp });
        Ok(())
    }

    /// Says whether the turn's earlier changes lead up to this file, so that undo needs no more of it.
    fn follow(&mut self, touch: &FsEvent, file: &Handle, allowance: &mut Allowance) -> bool {
        let inode = file.metadata.ino();
        let now = Stamp::of(&file.metadata);
        match allowance.last_left.get(&inode) {
            // Somebody else has changed it since.
            Some((_, left)) if !self.is_taking_over && left.stamp != now => {
                allowance.last_left.remove(&inode);
            }
            Some((path, left))
                if *path == touch.path
                    && touch.act == FsAction::Write
                    && (self.is_taking_over || now.size > MAX_MERGED) =>
            {
                self.followed.entry(inode).or_insert(*left);
            }
            _ => {}
        }
        self.followed.contains_key(&inode)
    }

    /// A link takes no room, but the undo that brings the turn's files back may.
    fn link(&self, file: &File, allowance: &Allowance, place: &Path) -> bool {
        self.free_space() >= allowance.total().max(megabytes(self.settings.min_free_mb))
            && self
                .make_folder()
                .and_then(|()| files::link(file.as_fd(), AT_FDCWD, place))
                .or_log()
                .is_some()
    }

    /// The kernel clones the file where the file system can.
    pub fn copy(
        &self,
        from: impl Read,
        size: u64,
        allowance: &Allowance,
        place: &Path,
    ) -> Result<(), LossCause> {
        let for_undo =
            allowance.total().max(size.saturating_add(megabytes(self.settings.min_free_mb)));
        let fits = self.free_space() >= size.saturating_add(for_undo);
        if fits { self.write(from, place) } else { Err(LossCause::DiskFull) }
    }

    pub(super) fn write(&self, mut from: impl Read, place: &Path) -> Result<(), LossCause> {
        let partial = self.folder.join("partial");
        let written = self.make_folder().and_then(|()| {
            io::copy(&mut from, &mut File::create(&partial)?)?;
            fs::rename(&partial, place)
        });
        written.map_err(|error| {
            tracing::warn!("cannot keep a copy in {}: {error}", self.folder.display());
            fs::remove_file(&partial).or_log();
            if is_out_of_room(&error) { LossCause::DiskFull } else { LossCause::Unreadable }
        })
    }

    fn free_space(&self) -> u64 {
        files::free_space(&self.folder).unwrap_or(0)
    }

    pub(super) fn make_folder(&self) -> io::Result<()> {
        if self.folder.is_dir() {
            return Ok(());
        }
        files::create_private_folder(&self.folder)
    }

    /// A spare copy lies beside the journals' folders, since it outlasts them.
    fn spare(&self, inode: u64) -> PathBuf {
        self.folder.with_file_name(format!("spare-{inode}"))
    }

    /// A file that only a link holds can still be written, through a descriptor that was open for reading.
    pub fn open_kept(&self, entry: &Entry) -> Option<File> {
        let inode = entry.stamp.inode;
        let kept = self.kept.get(&inode)?;
        let file = File::open(self.place("file", inode)).or_warn()?;
        let now = Stamp::of(&file.metadata().ok()?);
        kept.linked.is_none_or(|then| then.of_content() == now.of_content()).then_some(file)
    }

    /// Removes the journal's folder, which is safe only once all that it kept is in the store, or
    /// not needed. The copies of files that were opened and not written serve the next call that
    /// opens them.
    pub fn discard(&self, allowance: &mut Allowance) {
        for inode in &self.unused {
            if let Some(Kept { linked: None, stamp: Some(stamp) }) = self.kept.get(inode)
                && fs::rename(self.place("file", *inode), self.spare(*inode)).is_ok()
            {
                allowance.spares.insert(*inode, *stamp);
            }
        }
        folders::remove_tree(&self.folder);
    }
}
