//! Copies the files that commands have finished with. What differs from such a copy later, with no
//! touch in between, is the user's save.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{IN_FLIGHT_NS, MAX_IN_FLIGHT, Marks, SETTLES_AFTER_NS, Save, Version};
use crate::fs::Stamp;
use crate::fs::ctime::coarse_now;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::lease::has_writer;
use crate::undo::journal::preimages::PreImages;

const MAX_FILE: u64 = 1 << 20;
const MAX_BYTES: u64 = 16 << 20;
/// A command that touches more files than this is no editor of a few.
const MAX_EARLY_LOOKS: usize = 512;

impl Marks {
    /// For the files that commands have left alone for a while.
    pub fn settle(&mut self, preimages: &PreImages) {
        self.settle_early(preimages);
        let now = coarse_now();
        for _ in 0..(self.unsettled.len() + self.idle.len()).min(64) {
            let next = self.idle.pop_front_if(|(_, at)| now - *at >= IN_FLIGHT_NS);
            let Some((path, at)) = next
                .or_else(|| self.unsettled.pop_front_if(|(_, at)| now - *at > SETTLES_AFTER_NS))
            else {
                return;
            };
            let mark = self.paths.get_mut(&path);
            let Some(mark) = mark.filter(|mark| mark.at == at && mark.left.is_none()) else {
                continue;
            };
            let may_be_in_flight = !mark.was_seen_open && now - at < IN_FLIGHT_NS;
            match Handle::open(&preimages.host, &path) {
                Err(error) => {
                    mark.left = (files::is_unreachable(&error) && !mark.is_new).then_some(None)
                }
                // An older ctime means that the call changed nothing, or has yet to be made.
                Ok(file) if may_be_in_flight && Stamp::of(&file.metadata).changed < at => {
                    self.idle.push_back((path, at))
                }
                Ok(file) if file.reader().is_ok_and(|file| has_writer(&file)) => {
                    (mark.at, mark.was_seen_open) = (now, true);
                    self.unsettled.push_back((path, now));
                }
                Ok(file) => self.note_left(&path, &file, preimages),
            }
        }
    }

    /// A file needs no such wait if it has changed since its one recent touch, and is closed again.
    pub fn settle_early(&mut self, preimages: &PreImages) {
        for (path, then) in std::mem::take(&mut self.fresh) {
            self.early_looks += 1;
            let is_finished = |file: &Handle| {
                let now = Stamp::of(&file.metadata);
                // A new file has its name a moment before it counts as open.
                then.map_or(now.size > 0, |then| then.of_content() != now.of_content())
                    && file.reader().is_ok_and(|file| !has_writer(&file))
            };
            let Some(mark) = self.paths.get(&path).filter(|mark| mark.left.is_none()) else {
                continue;
            };
            let is_recent = coarse_now() - mark.at <= SETTLES_AFTER_NS;
            match Handle::open(&preimages.host, &path).ok().filter(is_finished) {
                Some(file) => self.note_left(&path, &file, preimages),
                None if is_recent && self.early_looks < MAX_EARLY_LOOKS => {
                    self.fresh.push_back((path, then))
                }
                None => {}
            }
        }
    }

    /// Comes before the touch is noted in its mark.
    pub(super) fn note_fresh(&mut self, touch: &FsEvent, target: Option<&Handle>) {
        if self.early_looks >= MAX_EARLY_LOOKS {
            return;
        }
        self.fresh.retain(|(path, _)| *path != touch.path);
        // With two calls under way, a change need not be the last one's.
        let mark = self.paths.get(&touch.path);
        let is_alone = mark.is_none_or(|mark| touch.at - mark.at > SETTLES_AFTER_NS);
        let can_write = matches!(touch.act, FsAction::Create | FsAction::Write | FsAction::Remove);
        if touch.is_held && is_alone && can_write {
            self.fresh.truncate(MAX_IN_FLIGHT - 1);
            self.fresh.push_front((touch.path.clone(), target.map(|it| Stamp::of(&it.metadata))));
        }
    }

    fn note_left(&mut self, path: &Path, file: &Handle, preimages: &PreImages) {
        let version = (!preimages.is_masked(path, file)).then(|| self.read(file)).flatten();
        if let (Some(version), Some(mark)) = (version, self.paths.get_mut(path)) {
            mark.left = Some(Some(version));
        }
    }

    /// `target` is what a held touch finds at a path that a command may have touched before.
    pub(super) fn look_for_save(&mut self, touch: &FsEvent, target: Option<&Handle>) {
        let is_settled = || self.paths.get(&touch.path).is_some_and(|mark| mark.left.is_some());
        let target = target.filter(|_| is_settled() && !self.is_below_move(&touch.path));
        let Some(saved) = target.and_then(|file| self.read(file)) else { return };
        let Some(mark) = self.paths.get_mut(&touch.path) else { return };
        match mark.left.take().flatten() {
            Some(left) if left.bytes == saved.bytes => {
                self.settled_bytes -= 2 * saved.bytes.len() as u64
            }
            over => mark.saves.push(Save { over, saved }),
        }
    }

    /// `None` if it is too large, could change by another name, or changed as it was read.
    fn read(&mut self, file: &Handle) -> Option<Version> {
        let found = &file.metadata;
        let fits =
            found.nlink() == 1 && found.len() <= MAX_FILE.min(MAX_BYTES - self.settled_bytes);
        let reader: File = file.reader().ok().filter(|_| fits)?;
        let mut bytes = Vec::new();
        (&reader).take(found.len()).read_to_end(&mut bytes).ok()?;
        reader.metadata().ok().filter(|after| Stamp::of(after) == Stamp::of(found))?;
        self.settled_bytes += bytes.len() as u64;
        Some(Version { bytes, mode: found.mode() })
    }
}
