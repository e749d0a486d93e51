//! What a walk found in each folder, kept so that the next walk need only check the folder's stamp.
//!
//! A listing leaves out the files that mean nothing to the index, which are almost all. It holds no
//! verdict on a mask or a floor: the walk examines those entries again. A large root's listing is kept on
//! disk between runs. That is a cache, which any other build, set of globs or damage makes void.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files;
use crate::planner::settled::Settled;

/// A smaller root is walked as quickly as its listing is read.
const MIN_ENTRIES: usize = 500;
/// Reading and writing a listing takes stack for each level.
const MAX_DEPTH: usize = 64;
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

/// One folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    /// Taken before the folder was read. With none, it is read again.
    pub stamp: Option<Settled>,
    /// How many entries were examined.
    pub count: usize,
    pub entries: Vec<Entry>,
}

/// An entry that a later walk cannot pass over.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: OsString,
    /// Whether the index notes something of it, or might with other files around it.
    pub is_notable: bool,
    pub content: Content,
    /// Set for a folder that is entered.
    pub inside: Option<Listing>,
}

/// Why a file's content does not make it a mask.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// Its name or its place rule that out.
    Irrelevant,
    /// Holds for as long as git's index is the same.
    Tracked,
    /// It was read, as it was then.
    Clean(Settled),
    /// It does, or that has to be found out again.
    Unsettled,
}

/// The listings at and below one folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Listings {
    /// Stands for all else that they follow from.
    pub context: [u8; 32],
    /// The git indexes on which `Content::Tracked` rests.
    pub git_indexes: Vec<(PathBuf, Stamp)>,
    pub top: Listing,
}

impl Listings {
    pub fn load(file: &Path) -> Option<Self> {
        let bytes = files::read_up_to(file, 1 << 30)?;
        let (sum, body) = bytes.split_first_chunk::<32>()?;
        (blake3::hash(body) == *sum).then(|| postcard::from_bytes(body).or_log()).flatten()
    }

    /// Says whether a git index has changed, so that its files have to be asked about again.
    pub fn doubt_tracked_if_stale(&mut self) -> bool {
        let is_current = |(index, stamp): &(PathBuf, Stamp)| {
            index.metadata().is_ok_and(|found| Stamp::of(&found) == *stamp)
        };
        if self.git_indexes.iter().all(is_current) {
            return false;
        }
        self.git_indexes.clear();
        let mut pending = vec![&mut self.top];
        while let Some(listing) = pending.pop() {
            for entry in &mut listing.entries {
                if entry.content == Content::Tracked {
                    entry.content = Content::Unsettled;
                }
                pending.extend(&mut entry.inside);
            }
        }
        true
    }

    /// `entries` counts all that they stand for. It also removes the files that have long gone unchanged.
    pub fn save(&self, file: &Path, entries: usize) -> io::Result<()> {
        let Some(folder) = file.parent().filter(|_| entries >= MIN_ENTRIES) else { return Ok(()) };
        if self.top.is_deeper_than(MAX_DEPTH) {
            return Ok(());
        }
        files::create_private_folder(folder)?;
        for other in fs::read_dir(folder)?.flatten() {
            let age = other.metadata()?.modified()?.elapsed();
            if age.is_ok_and(|age| age > KEPT_FOR) {
                fs::remove_file(other.path()).or_log();
            }
        }
        let body = postcard::to_stdvec(self).map_err(io::Error::other)?;
        // A reader that meets half of it finds the sum wrong.
        let mut written =
            fs::File::options().write(true).create(true).truncate(false).open(file)?;
        written.write_all(&[blake3::hash(&body).as_bytes(), body.as_slice()].concat())?;
        written.set_len((blake3::OUT_LEN + body.len()) as u64)
    }
}

impl Listing {
    fn is_deeper_than(&self, depth: usize) -> bool {
        let mut below = self.entries.iter().filter_map(|entry| entry.inside.as_ref());
        below.any(|inside| depth == 0 || inside.is_deeper_than(depth - 1))
    }
}
