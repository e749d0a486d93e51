//! Tells the folders that a build can make again, whose changes need not be kept.
//!
//! Such a folder is named in `undo.regenerable`, or has a `CACHEDIR.TAG`. A tag that a command adds
//! to an older folder does not count until the next start.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{PreImages, STARTED};
use crate::fs::files::Handle;
use crate::undo::entry::Stamp;

/// A tool tags its folder as it makes it.
const TAGGED_WITHIN_NS: u64 = 60_000_000_000;

impl PreImages {
    /// A tag that a command adds to an older folder counts for nothing, or it could have any folder skipped.
    /// Nor can a build make again what was moved in from elsewhere.
    pub fn is_regenerable(&mut self, path: &Path, folder: &Handle) -> bool {
        let find = || {
            let is_named = self.settings.regenerable.iter().any(|name| path.ends_with(name));
            let tag = Handle::open(folder, "CACHEDIR.TAG".as_ref())
                .ok()
                .filter(|tag| tag.metadata.is_file());
            let is_tagged = tag.is_some_and(|tag| {
                let tagged = tag.identity().born;
                let made = folder.identity().born;
                Stamp::of(&tag.metadata).changed < *STARTED
                    || (made != 0 && tagged.abs_diff(made) < TAGGED_WITHIN_NS)
            });
            // uv tags its environments, but no build brings back a change to a package.
            let is_tagged = is_tagged && Handle::open(folder, "pyvenv.cfg".as_ref()).is_err();
            let is_import = |(from, to): &(PathBuf, PathBuf)| {
                to != path && to.starts_with(path) && !from.starts_with(path)
            };
            path != self.root && (is_named || is_tagged) && !self.carried.iter().any(is_import)
        };
        *self.is_regenerable.entry(folder.metadata.ino()).or_insert_with(find)
    }

    pub fn forget_regenerable(&mut self) {
        self.is_regenerable.clear();
    }
}
