//! Compares git's index by what it stages. Its bytes change with every `git status`, which is
//! nothing to undo.

use std::path::Path;

use super::reader::Reader;
use crate::git::{index, split_index};
use crate::problem::Problem;
use crate::undo::entry::Entry;
use crate::undo::store::BlobStore;

/// Git writes and removes these as it likes, and any later index may lean on one.
pub fn is_shared_index(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"sharedindex."))
}

/// A split index joined with its shared part, so that it can be compared and restored by itself.
/// Git splits it again at its next write.
pub fn whole_index(
    blobs: &BlobStore,
    git_dir: &Path,
    entry: Option<Entry>,
    read: Reader,
) -> Result<Option<Entry>, Problem> {
    let Some((split, own)) = blobs.read_file(entry, u64::MAX)?.zip(entry) else { return Ok(entry) };
    let shared = split_index::shared_name(&split).map(|name| read(&git_dir.join(name)));
    let whole = shared.transpose()?.flatten().and_then(|it| split_index::unsplit(&split, &it));
    let Some(whole) = whole else { return Ok(entry) };
    let stored = blobs.put_bytes(&whole, own.class, own.mode)?;
    Ok(Some(Entry { attributes: own.attributes, ..stored }))
}

/// Whether two index files stage the same things.
pub fn same_index(
    blobs: &BlobStore,
    a: Option<&Entry>,
    b: Option<&Entry>,
) -> Result<bool, Problem> {
    let read = |entry: Option<&Entry>| blobs.read_file(entry.copied(), u64::MAX);
    let Some((a, b)) = read(a)?.zip(read(b)?) else {
        return Ok(a.is_none() && b.is_none());
    };
    Ok(a == b || index::entries(&a).is_some_and(|entries| Some(entries) == index::entries(&b)))
}
