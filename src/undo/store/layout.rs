//! Where the store keeps what is not in its database.

use std::path::{Path, PathBuf};

/// The file of blanks that `room` keeps.
pub(super) const RESERVE: &str = "reserve";
/// The folder of `whole_files`.
pub(super) const WHOLE_FILES: &str = "files";

/// The store's own folder, in Backstay's data folder.
pub fn folder(data: &Path) -> PathBuf {
    data.join("undo")
}
