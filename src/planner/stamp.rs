//! Tells by one `stat` that a folder has the entries that it had, or a file the content.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statfs::{self, FsType, statfs};
use serde::{Deserialize, Serialize};

use crate::fs::ctime::coarse_now;
use crate::fs::files;

const ZFS: FsType = FsType(0x2fc1_2fc1);
/// On these, each change of a folder's entries changes its ctime at once. Network and FUSE mounts make no such promise.
const TRUSTED: [FsType; 7] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::XFS_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::F2FS_SUPER_MAGIC,
    statfs::TMPFS_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
    ZFS,
];

/// Differs after any change. A command can set a file's mtime, but not its ctime.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub device: u64,
    inode: u64,
    changed: i64,
}

impl Stamp {
    /// `None` for a file so new that another change could leave its ctime the same.
    pub fn at(path: &Path) -> Option<Self> {
        let now = coarse_now();
        path.symlink_metadata().ok().and_then(|found| Self::of(&found, now))
    }

    fn of(found: &Metadata, now: i64) -> Option<Self> {
        let changed = files::changed_at(found);
        let margin = if found.ctime_nsec() == 0 { 2_000_000_000 } else { 0 };
        (changed + margin < now).then(|| Self { device: found.dev(), inode: found.ino(), changed })
    }
}

pub fn has_trusted_stamps(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|disk| TRUSTED.contains(&disk.filesystem_type()))
}
