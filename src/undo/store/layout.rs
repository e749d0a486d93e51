//! The names in the store's folder, and the unit of its limits.

use std::path::{Path, PathBuf};

pub fn folder(data: &Path) -> PathBuf {
    data.join("undo")
}

pub(super) const RESERVE: &str = "reserve";

pub(super) const FOLDER: &str = "files";

pub fn megabytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}
