//! The bytes that one turn has kept, against `undo.journal_mb`.

use std::collections::{HashMap, HashSet};

use crate::config::UndoSettings;
use crate::undo::entry::Change;
use crate::undo::scan::megabytes;

#[derive(Default)]
pub struct Allowance {
    /// By inode, so that a file counts once however many calls change it.
    spent: HashMap<u64, u64>,
    total: u64,
    /// Large files that the turn made itself. To lose one is to lose nothing of the user's.
    made: HashSet<u64>,
}

impl Allowance {
    pub fn spend(&mut self, inode: u64, size: u64, settings: &UndoSettings) -> bool {
        let total = (self.total - self.spent.get(&inode).unwrap_or(&0)).saturating_add(size);
        let fits = total <= megabytes(settings.journal_mb);
        if fits {
            self.total = total;
            self.spent.insert(inode, size);
        }
        fits
    }

    pub fn refund(&mut self, inode: u64) {
        self.total -= self.spent.remove(&inode).unwrap_or(0);
    }

    pub fn has_made(&self, inode: u64) -> bool {
        self.made.contains(&inode)
    }

    pub fn note_made(&mut self, changes: &[Change]) {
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
