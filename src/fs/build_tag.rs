//! Tells a folder that its tool has marked as one that it can make again, with a `CACHEDIR.TAG`.

use super::files::{self, Handle};

/// A tool tags its folder as it makes it.
const TAGGED_WITHIN_NS: u64 = 60_000_000_000;

/// A tag that a command adds to an older folder counts for nothing, or it could have any folder thrown away.
/// One that has not changed since `trusted_before` is the user's.
pub fn is_tagged(folder: &Handle, trusted_before: Option<i64>) -> bool {
    Handle::open(folder, "CACHEDIR.TAG".as_ref()).is_ok_and(|tag| {
        let made = folder.identity().born;
        let is_as_old = made != 0 && tag.identity().born.abs_diff(made) < TAGGED_WITHIN_NS;
        let is_users = trusted_before.is_some_and(|time| files::changed_at(&tag.metadata) < time);
        tag.metadata.is_file() && (is_as_old || is_users)
    })
}

/// Like `is_tagged`, but for a virtualenv. Uv tags those, and no build brings back a change to a package.
pub fn is_build(folder: &Handle, trusted_before: Option<i64>) -> bool {
    is_tagged(folder, trusted_before) && Handle::open(folder, "pyvenv.cfg".as_ref()).is_err()
}
