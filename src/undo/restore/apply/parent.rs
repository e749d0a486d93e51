//! Reaches the folder in which a step of a restore writes.

use std::io;
use std::path::Path;

use crate::fs::files::{self, Handle};
use crate::undo::disk::Disk;

/// The name under which a new file is written. It is fixed, so that a second try finds what a kill left.
pub const TEMPORARY: &str = ".backstay-undo";

/// Runs `work` in a path's folder, which is made if missing, and opened for the moment if it is read-only.
pub fn in_parent(
    disk: &Disk,
    path: &Path,
    work: impl Fn(&Handle, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let (folder, name) = files::make_parent(&disk.host, path)?;
    crate::fs::links::in_unlocked(&folder, || work(&folder, name.as_ref()))
}
