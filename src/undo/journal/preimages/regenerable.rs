//! Tells the folders that a build can make again, whose changes need not be kept.
//!
//! Such a folder is named in `undo.regenerable`, or has a `CACHEDIR.TAG`. A tag that a command adds
//! to an older folder does not count until the next start.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{PreImages, STARTED};
use crate::fs::build_tag;
use crate::fs::files::Handle;

impl PreImages {
    /// No build can make again what was moved in from elsewhere.
    pub fn is_regenerable(&mut self, path: &Path, folder: &Handle) -> bool {
        let find = || {
            let is_named = self.settings.regenerable.iter().any(|name| path.ends_with(name));
            let is_import = |(from, to): &(PathBuf, PathBuf)| {
                to != path && to.starts_with(path) && !from.starts_with(path)
            };
            path != self.root
                && (is_named || build_tag::is_build(folder, Some(*STARTED)))
                && !self.carried.iter().any(is_import)
        };
        *self.is_regenerable.entry(folder.metadata.ino()).or_insert_with(find)
    }

    pub fn forget_regenerable(&mut self) {
        self.is_regenerable.clear();
    }
}
