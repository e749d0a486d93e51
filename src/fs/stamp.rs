//! What tells whether a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

/// What `stat` says of a file. While it stays the same, the file is not read again. A command can set
/// a file's mtime, but not its ctime.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn of_stat(stat: &libc::stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified: nanoseconds(stat.st_mtime, stat.st_mtime_nsec),
            changed: nanoseconds(stat.st_ctime, stat.st_ctime_nsec),
        }
    }

    /// What the guard compares and stores.
    pub fn without_mtime(self) -> Self {
        Self { modified: 0, ..self }
    }

    /// What a rename or a `chmod` leaves alone.
    pub fn of_content(self) -> (u64, u64, i64) {
        (self.inode, self.size, self.modified)
    }
}

fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(rest)
}
