//! Finds the renames that a comparison of contents misses.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::entry::{Change, Entry, FileChange, Kind};
use super::restore::merge::lines;
use super::store::{BlobStore, CHUNK};
use crate::problem::Problem;

/// With more removed or new files than this, each is listed by itself.
const MAX_COMPARED: usize = 50;

type Lines = HashSet<blake3::Hash>;

/// Both names of each file that is the same on disk, also an ignored one, one that undo does not
/// hold, or one that took another's place.
pub fn by_stamp(changes: &[Change]) -> Vec<[PathBuf; 2]> {
    let stamp = |entry: Option<Entry>| {
        Some(entry.filter(|it| it.kind != Kind::Folder && !it.belongs_to_git())?.stamp.of_content())
    };
    let olds: HashMap<_, _> =
        changes.iter().filter_map(|it| Some((stamp(it.before)?, &it.path))).collect();
    let pairs = changes.iter().filter_map(|it| Some([*olds.get(&stamp(it.after)?)?, &it.path]));
    pairs.filter(|[from, to]| from != to).map(|names| names.map(PathBuf::clone)).collect()
}

/// Makes one change of a removed file and a new one, if they share more than half of their lines.
pub fn pair_edited(blobs: &BlobStore, files: &mut Vec<FileChange>) -> Result<(), Problem> {
    let one_sided = |side: fn(&FileChange) -> (Option<Entry>, Option<Entry>)| -> Vec<_> {
        let sides = files.iter().map(side).enumerate();
        sides
            .filter_map(|(at, (this, other))| Some((at, this.filter(|_| other.is_none())?)))
            .collect()
    };
    let removed = one_sided(|it| (it.before, it.after));
    let new = one_sided(|it| (it.after, it.before));
    if [&removed, &new].iter().any(|side| side.is_empty() || side.len() > MAX_COMPARED) {
        return Ok(());
    }
    let mut sources = HashMap::new();
    for (at, entry) in removed {
        sources.insert(at, lines_of(blobs, &entry)?);
    }
    let mut paired = HashSet::new();
    for (at, entry) in new {
        let own = lines_of(blobs, &entry)?;
        let likeness = sources.iter().map(|(source, old)| {
            (100 * own.intersection(old).count() / own.len().max(old.len()).max(1), *source)
        });
        if let Some((51.., source)) = likeness.max() {
            sources.remove(&source);
            paired.insert(files[source].path.clone());
            files[at].before = files[source].before;
            files[at].renamed_from = Some(files[source].path.clone());
        }
    }
    files.retain(|file| !paired.contains(&file.path));
    Ok(())
}

/// The hashes of its lines. A large or binary file has none.
fn lines_of(blobs: &BlobStore, entry: &Entry) -> Result<Lines, Problem> {
    let bytes = blobs.read_file(Some(*entry), CHUNK as u64)?;
    let text = bytes.filter(|bytes| !bytes.contains(&0)).unwrap_or_default();
    let filled = lines(&text).into_iter().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    Ok(filled.map(blake3::hash).collect())
}
