//! Changes to files, as the review screen lists them and as a call's result holds them.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A list of changed files. Requests name a file by its place in it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Review {
    pub id: u64,
    pub title: String,
    /// Such as `.git: main, the index`.
    pub repositories: Vec<String>,
    pub files: Vec<String>,
    /// The notes and counts of the first files, with no hunks.
    pub counted: Vec<FileDiff>,
    pub can_take_back: bool,
    pub can_redo: bool,
    /// Set if this list renews the last one: what has been done to that.
    pub follows: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ReviewRequest {
    Count(Range<usize>),
    Open(usize),
    /// `TakeBack` and `Redo` ask no question, and are answered by a new list or an error.
    TakeBack {
        file: usize,
        hunk: Option<Span>,
    },
    Redo,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    pub path: String,
    pub added: usize,
    pub removed: usize,
    pub hunks: Vec<Hunk>,
    /// Lines of the diff that `hunks` leaves out to stay bounded.
    pub omitted: usize,
    /// Such as `new`, `renamed from a.rs` or `binary`. May be empty.
    #[serde(default)]
    pub note: String,
}

/// A changed stretch with its context, before and after. Lines count from 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    pub old_start: usize,
    pub new_start: usize,
    pub old: String,
    pub new: String,
}

/// All the lines that a hunk stands for, before and after. They count from 0.
#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Which changes a diff or an undo is about. Only turns whose changes still stand count.
#[derive(Debug, Clone, PartialEq)]
pub struct Extent {
    /// How many of the last turns; `None` for all.
    pub turns: Option<usize>,
    /// Files and folders, as they were typed. With none, everything.
    pub paths: Vec<PathBuf>,
}

impl Default for Extent {
    fn default() -> Self {
        Self { turns: Some(1), paths: Vec::new() }
    }
}
