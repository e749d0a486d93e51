//! Shares out the room on the store's disk.
//!
//! Copies of files stop at `undo.min_free_mb`. Undo's own records are small, and may go below that.
//! A command can still fill the disk, so before each call a file of blanks reserves the room that
//! recording it will take.

use std::fs::{self, File};
use std::path::Path;

use super::BlobStore;
use super::layout::RESERVE;
use crate::diagnostics::OrLog;
use crate::fs::files::free_space;
use crate::problem::Problem;

/// Enough to record a call that changes some 20,000 files.
const MAX_RESERVED: u64 = 16 << 20;

/// A limit of the settings, in bytes.
pub fn megabytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}

/// Gives the reserve back to a disk that has filled, and says whether it did. `data` is the data folder.
pub fn release_if_full(data: &Path) -> bool {
    let reserve = super::layout::folder(data).join(RESERVE);
    let is_needed = |size| free_space(&reserve).is_some_and(|free| free < size);
    reserve.metadata().is_ok_and(|found| is_needed(found.len())) && fs::remove_file(reserve).is_ok()
}

impl BlobStore {
    /// The bytes of files that may still be added. The log holds each a second time for a while.
    pub fn room(&self) -> u64 {
        let free = free_space(&self.folder).unwrap_or(u64::MAX);
        let spoken_for = megabytes(self.settings.min_free_mb);
        (free.saturating_sub(spoken_for) / 2).saturating_sub(self.waiting_bytes.get() as u64)
    }

    /// Like `room`, for what an undo replaces. It may go below the floor, but must leave room for
    /// the restore.
    pub fn room_for_undo(&self) -> u64 {
        let free = free_space(&self.folder).unwrap_or(u64::MAX);
        (free / 8).saturating_sub(self.waiting_bytes.get() as u64)
    }

    pub fn reserve(&self) -> Result<(), Problem> {
        let size = MAX_RESERVED.min(megabytes(self.settings.min_free_mb) / 4);
        let path = self.folder.join(RESERVE);
        if path.metadata().map_or(0, |found| found.len()) >= size {
            return Ok(());
        }
        let made = File::create(&path)
            .and_then(|file| Ok(nix::fcntl::posix_fallocate(&file, 0, size.cast_signed())?));
        made.map_err(|error| {
            fs::remove_file(&path).or_log();
            let what = format!("cannot reserve room in {}", self.folder.display());
            Problem::unwritable(what, &error, "check that you can write that folder")
        })
    }

    /// Why files are being left out.
    pub fn shortage(&self) -> Problem {
        let free = free_space(&self.folder).unwrap_or_default() >> 20;
        let floor = self.settings.min_free_mb;
        Problem::failed(format!("the disk of {} has only {free} MB free", self.folder.display()))
            .fix(format!("free some space, or lower undo.min_free_mb from {floor}"))
    }
}
