//! Whoever wants to hear of each change to a file before it happens. The sandbox calls it and undo implements it,
//! so that neither imports the other.

use std::path::{Path, PathBuf};

use super::event::FsEvent;

/// Whoever keeps the journal.
pub trait FsObserver: Send + Sync {
    /// Returns once all that a held call can destroy is kept.
    fn see(&self, event: &FsEvent) -> Result<(), Loss>;
    /// A time such that each file of this folder that has not changed since can be removed unheld.
    fn saved_since(&self, _folder: &Path) -> Option<i64> {
        None
    }
    /// Called while the command changes nothing.
    fn rest(&self);
    /// A command runs that has no journal.
    fn lose_sight(&self);
}

/// A change whose old content undo cannot keep.
#[derive(Debug)]
pub struct Loss {
    /// A file, or the folder that the snapshot left out.
    pub path: PathBuf,
    pub why: LossCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LossCause {
    NoSnapshot,
    DiskFull,
    OverBudget,
    Unreadable,
    HoldsSecret,
}

impl LossCause {
    /// Whether undo lacks the means for all of a call, and not only for one file.
    pub fn is_general(self) -> bool {
        matches!(self, Self::NoSnapshot | Self::DiskFull)
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::NoSnapshot => "this turn has no snapshot",
            Self::DiskFull => "to keep it would leave the disk with less than undo.min_free_mb",
            Self::OverBudget => "to keep it would pass undo.journal_mb",
            Self::Unreadable => "it cannot be read or copied",
            Self::HoldsSecret => "it holds a stored secret, and undo keeps none",
        }
    }
}
