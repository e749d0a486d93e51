//! Tells the changes that need not wait for Backstay, since undo has all that they could destroy.
//! Backstay still hears of them, in batches.

use std::ffi::OsString;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use crate::fs::event::{Answer, FsAction, FsEvent};

const MAX_REMEMBERED: usize = 200_000;
/// After such a pause, the user may have saved over a file that the command was at.
const PAUSE_NS: i64 = 30_000_000;
const MAX_RETURNS_HELD: usize = 256;
const MAX_REWRITTEN: usize = 16;

#[derive(Default)]
pub struct Unheld {
    /// What this command made, with the time of the last touch.
    made: HashMap<OsString, i64>,
    returns_held: usize,
    /// The folders in which Backstay has heard of a new name.
    announced: HashSet<OsString>,
    /// The older files that were last opened for writing, by inode.
    rewritten: HashMap<u64, Rewritten>,
    saved_folder: Option<SavedFolder>,
}

struct Rewritten {
    path: OsString,
    held_at: i64,
    touched_at: i64,
    /// Whether the last write that waited came soon after another, as in a loop.
    is_repeating: bool,
}

/// A folder whose files undo holds, if they have not changed `since`.
struct SavedFolder {
    path: OsString,
    since: i64,
    told_at: i64,
}

impl Unheld {
    /// Takes note of the touch too.
    pub fn includes(&mut self, touch: &FsEvent) -> bool {
        if self.made.len() + self.announced.len() > MAX_REMEMBERED {
            self.forget_all();
        }
        let FsEvent { path, act, at, .. } = touch;
        if let (FsAction::Create, Some(folder)) = (act, path.parent().map(Path::as_os_str)) {
            self.made.insert(path.into(), *at);
            return self.made.contains_key(folder)
                || self.announced.contains(folder)
                || !self.announced.insert(folder.into());
        }
        let Some(touched) = self.made.get_mut(path.as_os_str()) else {
            return match act {
                FsAction::Write => self.is_repeated(touch),
                FsAction::Remove => self.is_saved(touch),
                _ => false,
            };
        };
        let is_return = at - std::mem::replace(touched, *at) > PAUSE_NS
            && matches!(act, FsAction::Write | FsAction::Remove)
            && self.returns_held < MAX_RETURNS_HELD;
        self.returns_held += usize::from(is_return);
        !is_return
    }

    /// Undo has kept the file for the first write. One in each pause still waits, so that none of them
    /// relies on an old answer.
    fn is_repeated(&mut self, FsEvent { path, at, found, .. }: &FsEvent) -> bool {
        let Some(file) = found else { return false };
        if let Some(last) = self.rewritten.get_mut(&file.inode).filter(|it| it.path == *path) {
            let is_soon = at - std::mem::replace(&mut last.touched_at, *at) <= PAUSE_NS;
            if last.is_repeating && at - last.held_at <= PAUSE_NS {
                return true;
            }
            (last.held_at, last.is_repeating) = (*at, is_soon);
            return false;
        }
        if self.rewritten.len() >= MAX_REWRITTEN {
            self.rewritten.clear();
        }
        let first =
            Rewritten { path: path.into(), held_at: *at, touched_at: *at, is_repeating: false };
        self.rewritten.insert(file.inode, first);
        false
    }

    fn is_saved(&self, touch: &FsEvent) -> bool {
        self.saved_folder.as_ref().zip(touch.found).is_some_and(|(folder, file)| {
            touch.path.parent().is_some_and(|it| it.as_os_str() == folder.path)
                && touch.at - folder.told_at <= PAUSE_NS
                // A file system that keeps whole seconds cannot tell what came first.
                && file.changed % 1_000_000_000 != 0
                && file.changed < folder.since
        })
    }

    /// Gives the answer as the system call needs it.
    pub fn hear(&mut self, touch: &FsEvent, answer: Answer) -> Answer {
        match (answer, touch.path.parent()) {
            (Answer::GoOn, _) => {}
            (Answer::FolderIsSaved(since), Some(folder)) => {
                let path = folder.into();
                self.saved_folder = Some(SavedFolder { path, since, told_at: touch.at });
            }
            // The next try must wait too.
            _ => {
                self.forget_all();
                return answer;
            }
        }
        Answer::GoOn
    }

    pub fn has_made(&self, path: &Path) -> bool {
        self.made.contains_key(path.as_os_str())
    }

    /// For a path at which an older file arrives.
    pub fn forget(&mut self, path: &Path) {
        self.made.remove(path.as_os_str());
        self.saved_folder = None;
    }

    pub fn forget_all(&mut self) {
        *self = Self { returns_held: self.returns_held, ..Self::default() };
    }
}
