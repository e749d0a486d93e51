//! Tells by one `stat` that a folder has the entries that it had, or a file the content.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statfs::{self, FsType, statfs};
use serde::{Deserialize, Serialize};

use crate::fs::ctime::{self, coarse_now};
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

/// The stamp of a file that is old enough for any later change to show in it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub device: u64,
    inode: u64,
    changed: i64,
}

impl Settled {
    /// `None` for a file so new that another change could leave its ctime the same.
    pub fn at(path: &Path) -> Option<Self> {
        let now = coarse_now();
        let found = path.symlink_metadata().ok()?;
        let changed = files::changed_at(&found);
        let settled = Self { device: found.dev(), inode: found.ino(), changed };
        ctime::is_settled(changed, now).then_some(settled)
    }
}

pub fn has_trusted_stamps(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|disk| TRUSTED.contains(&disk.filesystem_type()))
}
