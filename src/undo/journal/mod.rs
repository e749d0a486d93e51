//! The journal: what commands touched since a root was last scanned, heard before it happened.
//! It keeps what the snapshot left out, and tells the turn's changes from the user's.

mod allowance;
mod graft;
mod keep;
mod marks;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use allowance::Allowance;
use keep::Keep;
use marks::Marks;

use super::compare::{self, Snapshot};
use super::entry::{Change, Class, Kind};
use crate::fs::files;
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::sandbox::journal::{Act, Loss, Touch, Witness};
use crate::sync::lock;

#[derive(Default)]
pub struct Journal(Mutex<Book>);

/// While it is locked, no command begins a change.
#[derive(Default)]
pub struct Book {
    /// One for each root that a command can write now.
    pub pages: BTreeMap<PathBuf, Page>,
    pub allowance: Allowance,
    /// Whether a command without a journal may still be running.
    pub is_blind: bool,
    pub remarks: Remarks,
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
pub struct Page {
    keep: Keep,
    marks: Marks,
    is_blind: bool,
    unfinished: Vec<Touch>,
}

impl Journal {
    pub fn book(&self) -> MutexGuard<'_, Book> {
        lock(&self.0)
    }

    /// For a write that Backstay makes itself, to this name or below it.
    pub fn announce(&self, path: &Path) -> Result<(), Loss> {
        let act = if path.symlink_metadata().is_ok() { Act::Write } else { Act::Create };
        if let Some(page) = page_of(&mut self.book().pages, path) {
            page.marks.claim(path);
        }
        self.see(&Touch::held(files::first_missing(path).to_owned(), act))
    }
}

/// Of two roots within each other, the outer one's scan sees all.
fn page_of<'a>(pages: &'a mut BTreeMap<PathBuf, Page>, path: &Path) -> Option<&'a mut Page> {
    pages.iter_mut().find(|(root, _)| path.starts_with(root)).map(|(_, page)| page)
}

impl Witness for Journal {
    fn see(&self, touch: &Touch) -> Result<(), Loss> {
        let Book { pages, allowance, .. } = &mut *self.book();
        page_of(pages, &touch.path).map_or(Ok(()), |page| page.see(touch, allowance))
    }

    fn rest(&self) {
        self.book().pages.values_mut().for_each(|page| page.marks.settle(&page.keep));
    }

    fn lose_sight(&self) {
        let mut book = self.book();
        (book.is_blind, book.remarks.was_blind) = (true, true);
        book.pages.values_mut().for_each(|page| page.is_blind = true);
    }
}

impl Page {
    /// `folder` is where it keeps files. Whatever changed after `taken_at` may be newer than the snapshot.
    pub fn open(
        snapshot: Snapshot,
        plan: Arc<Plan>,
        folder: PathBuf,
        taken_at: i64,
        is_blind: bool,
    ) -> Result<Self, Problem> {
        let (keep, marks) = (Keep::new(snapshot, plan, folder)?, Marks::new(taken_at));
        Ok(Self { keep, marks, is_blind, unfinished: Vec::new() })
    }

    /// What a killed process had kept. Who changed what is not known.
    pub fn recover(snapshot: Snapshot, plan: Arc<Plan>, folder: PathBuf) -> Result<Self, Problem> {
        let mut page = Self::open(snapshot, plan, folder, 0, true)?;
        page.keep.reload();
        Ok(page)
    }

    fn see(&mut self, touch: &Touch, allowance: &mut Allowance) -> Result<(), Loss> {
        let found = touch.is_held.then(|| self.keep.before(touch, allowance)).transpose();
        touch.note_in(&mut self.keep.links);
        let file = found.as_ref().ok().and_then(|found| found.as_ref()?.as_ref());
        self.marks.note(touch, file, &mut self.keep, allowance);
        found.map(drop)
    }

    /// The folders that a scan must read to find the commands' changes; `None` if that is not known.
    pub fn folders(&self) -> Option<BTreeSet<PathBuf>> {
        (!self.is_blind).then(|| self.marks.folders())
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
        let (mut before, mut after) = (before, after);
        let is_unheld =
            |change: &Change| change.after.is_some_and(|entry| entry.kind == Kind::TooLarge);
        if !self.keep.is_empty() || changes.iter().any(is_unheld) {
            let grafted = graft::both(before, after, &changes, &mut self.keep, allowance)?;
            (before.entry, after.entry) = (grafted.before, grafted.after);
            changes = compare::paths(before, after)?;
            changes.retain(|change| {
                let is_held =
                    [change.before, change.after].iter().flatten().all(|entry| entry.is_held());
                is_held || !grafted.skipped.iter().any(|top| change.path.starts_with(top))
            });
            remarks.skipped.extend(grafted.skipped);
        }
        if !self.is_blind {
            let foreign;
            (changes, foreign) = self.marks.attribute(changes, before, after, &self.keep)?;
            let files = foreign.into_iter().filter(|change| {
                change.either().is_some_and(|entry| entry.class == Class::Work && !entry.is_dir())
            });
            remarks.foreign.extend(files.map(|change| change.path));
        }
        allowance.note_made(&changes);
        compare::interpret(changes, before, after, since)
    }

    pub fn has_kept(&self) -> bool {
        !self.keep.kept.is_empty()
    }

    pub fn close(self) {
        self.keep.discard();
    }

    /// A job goes on writing through what it has open, and a call that was let through may not have
    /// been made yet. This must come before the scan: what ends during one may be missing from it.
    /// It gives the folders that the scan must read, since their events may be still to come.
    pub fn note_unfinished(&mut self) -> BTreeSet<PathBuf> {
        self.unfinished = self.marks.unfinished(&self.keep);
        self.marks.latest_folders()
    }

    /// The next page starts as if it had heard of what was unfinished.
    pub fn hand_on(&mut self, next: &mut Self, allowance: &mut Allowance) {
        next.keep.inherit(&mut self.keep);
        for touch in self.unfinished.drain(..) {
            next.marks.expect(&touch.path);
            // It is too late to hold the call. The turn's end names what was lost.
            let _ = next.see(&touch, allowance);
        }
    }
}
