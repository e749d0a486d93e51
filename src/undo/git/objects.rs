//! Whether a repository still has an object. A ref or an index must not be restored onto one that git has pruned.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::fs::files::Handle;
use crate::undo::disk::Disk;

/// After a pack index's magic and version come 256 running counts, and then the sorted ids.
const COUNTS: u64 = 8;
const IDS: u64 = COUNTS + 256 * 4;
const MAX_BUCKET: usize = 64 << 20;

pub struct Objects<'a> {
    disk: &'a Disk<'a>,
    folder: PathBuf,
    indexes: Vec<File>,
}

impl<'a> Objects<'a> {
    /// `None` if objects may also come from elsewhere, so that their absence proves nothing.
    pub fn open(disk: &'a Disk<'a>, folder: &Path) -> Option<Self> {
        Handle::open(&disk.host, folder).ok()?;
        let packs = Handle::open(&disk.host, &folder.join("pack"))
            .and_then(|packs| packs.entries())
            .unwrap_or_default();
        let ending_in = |extension: &'static str| {
            packs
                .iter()
                .map(|(name, _)| folder.join("pack").join(name))
                .filter(move |path| path.extension().is_some_and(|found| found == extension))
        };
        let borrows = ending_in("promisor").next().is_some()
            || Handle::open(&disk.host, &folder.join("info/alternates")).is_ok();
        let indexes = ending_in("idx")
            .map(|path| Handle::open(&disk.host, &path)?.reader())
            .collect::<Result<_, _>>()
            .ok()?;
        (!borrows).then(|| Self { disk, folder: folder.to_owned(), indexes })
    }

    pub fn has(&self, id: &[u8]) -> bool {
        let hex = crate::git::hex(id);
        let is_loose = hex.split_at_checked(2).is_some_and(|(fan, rest)| {
            Handle::open(&self.disk.host, &self.folder.join(fan).join(rest)).is_ok()
        });
        is_loose || self.indexes.iter().any(|index| is_listed(index, id).unwrap_or(false))
    }
}

fn is_listed(index: &File, id: &[u8]) -> Option<bool> {
    let count = |first_byte: u8| {
        let mut bytes = [0; 4];
        index
            .read_exact_at(&mut bytes, COUNTS + 4 * u64::from(first_byte))
            .ok()
            .map(|()| u32::from_be_bytes(bytes) as usize)
    };
    let first = *id.first()?;
    let start = first.checked_sub(1).map_or(Some(0), count)?;
    let end = count(first)?;
    let mut bucket = vec![0; (end.checked_sub(start)? * id.len()).min(MAX_BUCKET)];
    index.read_exact_at(&mut bucket, IDS + (start * id.len()) as u64).ok()?;
    Some(bucket.chunks(id.len()).any(|listed| listed == id))
}

/// The ids that a ref holds, or the lines of a reflog.
pub fn ids_in(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let lines = text.split(|byte| *byte == b'\n');
    let words = lines.flat_map(|line| line.split(|byte| *byte == b' ').take(2));
    words.filter_map(crate::git::object_id)
}
