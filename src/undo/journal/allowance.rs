//! What one turn has kept so far: the bytes, against `undo.journal_mb`, and what need not be kept again.
//!
//! Past the allowance, or without room both to keep a file and to bring back all that the turn has
//! kept, a change is an exit. That is asked once for each folder or file that the snapshot left
//! out.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::config::UndoSettings;
use crate::fs::Stamp;
use crate::undo::entry::{Change, Entry, Kind};
use crate::undo::store::megabytes;

#[derive(Default)]
pub struct Allowance {
    /// The bytes kept of each file, by inode, so that a file counts once however many calls change
    /// it.
    spent: HashMap<u64, u64>,
    total: u64,
    /// Large files that the turn made itself. To lose one is to lose nothing of the user's.
    made: HashSet<u64>,
    /// The files that the turn has changed, as it last left them. Of one that is too large to merge, or
    /// that a job holds open, only the state before the turn is kept. So a database costs one copy
    /// however many calls write it.
    pub last_left: HashMap<u64, (PathBuf, Entry)>,
    /// The copies that no call needed, each good for as long as its file has this stamp.
    pub spares: HashMap<u64, Stamp>,
}

impl Allowance {
    /// The spares stay, since a job may still have their files open.
    pub fn for_next_turn(&mut self) -> Self {
        Self { spares: std::mem::take(&mut self.spares), ..Self::default() }
    }

    pub fn spend(&mut self, inode: u64, size: u64, settings: &UndoSettings) -> bool {
        let total = (self.total - self.spent.get(&inode).unwrap_or(&0)).saturating_add(size);
        let fits = total <= megabytes(settings.journal_mb);
        if fits {
            self.total = total;
            self.spent.insert(inode, size);
        }
        fits
    }

    /// The bytes that an undo of the turn would write from what was kept.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn refund(&mut self, inode: u64) {
        self.total -= self.spent.remove(&inode).unwrap_or(0);
    }

    pub fn has_made(&self, inode: u64) -> bool {
        self.made.contains(&inode)
    }

    pub fn note_changes(&mut self, changes: &[Change]) {
        for change in changes {
            change.before.and_then(|old| self.last_left.remove(&old.stamp.inode));
        }
        let is_file = |new: &Entry| {
            matches!(new.kind, Kind::File | Kind::TooLarge) && !new.is_dir() && !new.has_links
        };
        self.last_left.extend(changes.iter().filter_map(|change| {
            let new = change.after.filter(is_file)?;
            Some((new.stamp.inode, (change.path.clone(), new)))
        }));
        let new = changes
            .iter()
            .filter(|change| change.before.is_none())
            .filter_map(|change| change.after);
        let old: HashSet<u64> =
            changes.iter().filter_map(|change| Some(change.before?.stamp.inode)).collect();
        self.made.extend(
            new.map(|entry| entry.stamp.inode)
                .filter(|inode| !old.contains(inode) || self.spent.contains_key(inode)),
        );
    }
}
