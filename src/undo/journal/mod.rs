//! The journal: what commands touched since a root was last scanned, heard before it happened.
//! It keeps what the snapshot left out, and tells the turn's changes from the user's.
//!
//! Each event, or *touch*, comes to `RootJournal::see`, so start there. `preimages` keeps the bytes
//! that it would destroy, and `marks` notes the path. After the call, `RootJournal::changes` sets
//! both against the two snapshots.

mod allowance;
mod marks;
mod merge_preimages;
mod preimages;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use allowance::Allowance;
use marks::Marks;
use preimages::PreImages;

use super::entry::{Change, Class, Kind};
use super::snapshot::compare::{self, Snapshot};
use super::snapshot::roles;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::ctime::coarse_now;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::observer::{FsObserver, Loss, LossCause};
use crate::fs::{files, links};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sync::lock;

/// A user makes few files while a command runs.
const MAX_USERS_FILES: usize = 1000;

#[derive(Default)]
pub struct Journal {
    state: Mutex<JournalState>,
    /// Takes the snapshot that was put off until a command's first change.
    put_off: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

/// While it is locked, no command begins a change.
#[derive(Default)]
pub struct JournalState {
    /// One for each root that a command can write now.
    pub roots: BTreeMap<PathBuf, RootJournal>,
    /// The roots that a command can write, and that have no journal since their snapshot failed.
    pub unsaved_roots: Vec<PathBuf>,
    /// Whether the running call may change what undo has no snapshot of, or no room for.
    pub may_go_unsaved: bool,
    pub allowance: Allowance,
    /// Whether a command without a journal may still be running.
    pub is_blind: bool,
    /// When the running call began, if that was before its snapshot.
    pub began_early: Option<i64>,
    pub remarks: Remarks,
    /// The files that the user made while an earlier journal was open, as they left them.
    pub users_files: HashMap<PathBuf, Stamp>,
}

/// What a turn's end says of its journal.
#[derive(Default)]
pub struct Remarks {
    pub was_blind: bool,
    /// Build output whose changes were not kept.
    pub skipped: BTreeSet<PathBuf>,
    /// Files that changed while a command ran, and not by it.
    pub foreign: BTreeSet<PathBuf>,
}

/// One root, from one scan to the next.
pub struct RootJournal {
    preimages: PreImages,
    marks: Marks,
    is_blind: bool,
    /// Whether a file was changed that has other names, in whose folders inotify sees nothing.
    has_linked_writes: bool,
    unfinished: Vec<FsEvent>,
}

impl Journal {
    pub fn state(&self) -> MutexGuard<'_, JournalState> {
        lock(&self.state)
    }

    /// Has `take` called before anything is changed, unless `drop_put_off_snapshot` comes first.
    pub fn put_off_snapshot(&self, take: impl FnOnce() + Send + 'static) {
        self.state().began_early = Some(coarse_now());
        *lock(&self.put_off) = Some(Box::new(take));
    }

    pub fn drop_put_off_snapshot(&self) {
        lock(&self.put_off).take();
    }

    fn take_put_off_snapshot(&self) {
        // The lock is held meanwhile, so that no other change goes ahead.
        let mut put_off = lock(&self.put_off);
        put_off.take().into_iter().for_each(|take| take());
    }

    /// For a write that Backstay makes itself, to this name or below it.
    pub fn announce(&self, path: &Path) -> Result<(), Loss> {
        let act = if path.symlink_metadata().is_ok() { FsAction::Write } else { FsAction::Create };
        if let Some(root_journal) = journal_of(&mut self.state().roots, path) {
            root_journal.marks.claim(path);
        }
        self.see(&FsEvent::held(files::first_missing(path).to_owned(), act))
    }

    /// Whether this file or folder was made while commands ran, and by none of them.
    pub fn is_users(&self, path: &Path) -> bool {
        let journal_state = &mut *self.state();
        let earlier = journal_state.users_files.get(path);
        let began = journal_state.began_early;
        let has_changed_nothing = journal_state.roots.is_empty()
            && journal_state.unsaved_roots.is_empty()
            && !journal_state.is_blind;
        match journal_of(&mut journal_state.roots, path) {
            Some(root_journal) => {
                root_journal.users_stamp(path, began).is_some()
                    || path.symlink_metadata().is_ok_and(|now| Some(&Stamp::of(&now)) == earlier)
            }
            None => has_changed_nothing && began.is_some_and(|it| born_since(path, it).is_some()),
        }
    }
}

/// The stamp of what lies at this path, if it has no other name and was made since then.
fn born_since(path: &Path, then: i64) -> Option<Stamp> {
    let found = path.symlink_metadata().ok().filter(|found| !links::has_other_names(found))?;
    (files::identity_of(&found).born.cast_signed() >= then).then(|| Stamp::of(&found))
}

/// Of two roots within each other, the outer one's scan sees all.
fn journal_of<'a>(
    roots: &'a mut BTreeMap<PathBuf, RootJournal>,
    path: &Path,
) -> Option<&'a mut RootJournal> {
    roots.iter_mut().find(|(root, _)| path.starts_with(root)).map(|(_, root_journal)| root_journal)
}

impl FsObserver for Journal {
    fn see(&self, touch: &FsEvent) -> Result<(), Loss> {
        self.take_put_off_snapshot();
        let journal_state = &mut *self.state();
        let unsaved = journal_state.unsaved_roots.iter().find(|root| touch.path.starts_with(root));
        let seen = match (journal_of(&mut journal_state.roots, &touch.path), unsaved) {
            (Some(root_journal), _) => root_journal.see(touch, &mut journal_state.allowance),
            (None, Some(root)) => Err(Loss { path: root.clone(), why: LossCause::NoSnapshot }),
            (None, None) => Ok(()),
        };
        match seen {
            Err(Loss { why: LossCause::NoSnapshot | LossCause::DiskFull, .. })
                if journal_state.may_go_unsaved =>
            {
                Ok(())
            }
            seen => seen,
        }
    }

    fn saved_since(&self, folder: &Path) -> Option<i64> {
        let mut journal_state = self.state();
        let root_journal = journal_of(&mut journal_state.roots, folder)?;
        root_journal.preimages.lacks_nothing_in(folder).then_some(root_journal.marks.taken_at)
    }

    fn rest(&self) {
        self.state()
            .roots
            .values_mut()
            .for_each(|root_journal| root_journal.marks.settle(&root_journal.preimages));
    }

    fn lose_sight(&self) {
        self.take_put_off_snapshot();
        let mut journal_state = self.state();
        (journal_state.is_blind, journal_state.remarks.was_blind) = (true, true);
        journal_state.roots.values_mut().for_each(|root_journal| root_journal.is_blind = true);
    }
}

impl RootJournal {
    /// `folder` is where it keeps files. Whatever changed after `taken_at` may be newer than the snapshot.
    pub fn open(
        snapshot: Snapshot,
        plan: Arc<Plan>,
        folder: PathBuf,
        taken_at: i64,
        is_blind: bool,
    ) -> Result<Self, Problem> {
        let preimages = PreImages::new(snapshot, plan, folder)?;
        let marks = Marks::new(taken_at);
        Ok(Self { preimages, marks, is_blind, has_linked_writes: false, unfinished: Vec::new() })
    }

    /// What a killed process had kept. Who changed what is not known.
    pub fn recover(snapshot: Snapshot, plan: Arc<Plan>, folder: PathBuf) -> Result<Self, Problem> {
        let mut root_journal = Self::open(snapshot, plan, folder, 0, true)?;
        root_journal.preimages.reload();
        Ok(root_journal)
    }

    fn see(&mut self, touch: &FsEvent, allowance: &mut Allowance) -> Result<(), Loss> {
        self.marks.settle_early(&self.preimages);
        let found = touch.is_held.then(|| self.preimages.before(touch, allowance)).transpose();
        touch.note_in(&mut self.preimages.links);
        let file = found.as_ref().ok().and_then(|found| found.as_ref()?.as_ref());
        self.has_linked_writes |= matches!(touch.act, FsAction::Write | FsAction::Mode)
            && file.is_some_and(|file| links::has_other_names(&file.metadata));
        self.marks.note(touch, file, &mut self.preimages, allowance);
        found.map(drop)
    }

    /// The stamp of what lies at this path, if the user has made it since the call `began` or else the
    /// journal was opened.
    fn users_stamp(&self, path: &Path, began: Option<i64>) -> Option<Stamp> {
        born_since(path, began.unwrap_or(self.marks.taken_at))
            .filter(|_| !self.is_blind && self.marks.is_untouched(path))
    }

    /// Adds those of these files that the user has made.
    pub fn note_users_files(&self, remarks: &Remarks, known: &mut HashMap<PathBuf, Stamp>) {
        if known.len() > MAX_USERS_FILES {
            known.clear();
        }
        let inside = remarks.foreign.iter().filter(|path| path.starts_with(&self.preimages.root));
        let made = inside
            .take(MAX_USERS_FILES)
            .filter_map(|it| Some((it.clone(), self.users_stamp(it, None)?)));
        known.extend(made);
    }

    /// The folders that a scan must read to find the commands' changes; `None` if that is not known.
    pub fn folders(&self) -> Option<BTreeSet<PathBuf>> {
        (!self.is_blind).then(|| self.marks.folders())
    }

    /// Whether a file may have changed with no event in its folder: by another name, which may lie in a gap.
    pub fn may_have_silent_changes(&self) -> bool {
        self.has_linked_writes || (self.is_blind && self.preimages.has_gaps())
    }

    /// The changes that are the turn's, those in what the snapshots left out among them.
    pub fn changes(
        &mut self,
        before: Snapshot,
        after: Snapshot,
        since: i64,
        allowance: &mut Allowance,
        remarks: &mut Remarks,
    ) -> Result<Vec<Change>, Problem> {
        let mut changes = compare::paths(before, after)?;
        let mut before = before;
        let mut after = after;
        let is_left_out =
            |change: &Change| change.after.is_some_and(|entry| entry.kind == Kind::TooLarge);
        if !self.preimages.is_empty() || changes.iter().any(is_left_out) {
            let merged = merge_preimages::both(before, after, &mut self.preimages, allowance)?;
            (before.entry, after.entry) = (merged.before, merged.after);
            changes = compare::paths(before, after)?;
            changes.retain(|change| {
                let is_held =
                    [change.before, change.after].iter().flatten().all(|entry| entry.is_held());
                is_held || !merged.skipped.iter().any(|top| change.path.starts_with(top))
            });
            remarks.skipped.extend(merged.skipped);
        }
        if !self.is_blind {
            let foreign;
            (changes, foreign) = self.marks.attribute(changes, before, after, &self.preimages)?;
            let files = foreign.into_iter().filter(|change| {
                change.either().is_some_and(|entry| entry.class == Class::Work && !entry.is_dir())
            });
            remarks.foreign.extend(files.map(|change| change.path));
        }
        roles::assign(changes, before, after, since)
    }

    pub fn has_kept(&self) -> bool {
        !self.preimages.kept.is_empty()
    }

    pub fn close(&self, allowance: &mut Allowance) {
        self.preimages.discard(allowance);
    }

    /// A job goes on writing through what it has open, and a call that was let through may not have
    /// been made yet. This must come before the scan: what ends during one may be missing from it.
    /// It gives the folders that the scan must read, since their events may be still to come.
    pub fn note_unfinished(&mut self) -> BTreeSet<PathBuf> {
        self.unfinished = self.marks.unfinished(&self.preimages);
        self.marks.latest_folders()
    }

    /// The next journal starts as if it had heard of what was unfinished.
    pub fn hand_on(&mut self, next: &mut Self, allowance: &mut Allowance) {
        next.marks.inherit(&mut self.marks);
        next.preimages.is_taking_over = true;
        for touch in self.unfinished.drain(..) {
            next.marks.expect(&touch);
            // It is too late to hold the call. The turn's end names what was lost.
            next.see(&touch, allowance).or_warn();
        }
        next.preimages.is_taking_over = false;
    }
}
