//! Reads the entries of a git index, without the file times that `git status` keeps rewriting.
//!
//! An index is `DIRC`, a version, a count, that many entries, any extensions, and a checksum. An
//! entry is stat data, an object id, one or two words of flags, and a path. Versions 2 and 3 pad
//! each entry to a multiple of eight bytes; version 4 shortens each path by the one before it.

use std::io::{self, Read};
use std::path::Path;

use super::encoding::{SHA1_LENGTH, SHA256_LENGTH, take, take_number, take_size, take_varint_size};
use super::hex;

pub(super) const SIGNATURE: &[u8] = b"DIRC";
/// The extension that makes an index a split one.
pub(super) const LINK: &[u8] = b"link";

const STAT_LENGTH: usize = 40;
/// Where the mode is in the stat data.
const MODE_OFFSET: usize = 24;
const MAX_PATH: usize = 1 << 13;
const GITLINK: u64 = 0o160_000;
const EXTENDED: u16 = 0x4000;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0xfff;
/// In the second word of flags, which only an extended entry has.
const INTENT_TO_ADD: u16 = 0x2000;
/// By SHA-1, and by SHA-256.
const EMPTY_BLOBS: [&str; 2] = [
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

/// One staged path. Two entries are equal if they stage the same, whatever their stat data.
#[derive(Debug)]
pub struct IndexEntry<'a> {
    /// Empty in an entry of a split index that replaces one of the shared index.
    pub path: Vec<u8>,
    pub id: &'a [u8],
    stat: &'a [u8],
    mode: u64,
    /// The first word of flags, without the path's length.
    flags: u16,
    extended_flags: Option<u16>,
}

impl PartialEq for IndexEntry<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
            && self.id == other.id
            && self.mode == other.mode
            && self.flags == other.flags
            && self.extended_flags == other.extended_flags
    }
}

impl IndexEntry<'_> {
    pub fn is_submodule(&self) -> bool {
        self.mode == GITLINK
    }

    /// Whether a commit would hold it as an empty file. After `git add -N`, a commit leaves it out.
    pub fn is_empty_file(&self) -> bool {
        let is_intended = self.extended_flags.is_some_and(|flags| flags & INTENT_TO_ADD != 0);
        !is_intended && EMPTY_BLOBS.contains(&hex(self.id).as_str())
    }

    /// 0 for a merged path; 1, 2 and 3 for the base, ours and theirs of a conflict.
    pub(super) fn stage(&self) -> u16 {
        (self.flags & STAGE) >> STAGE.trailing_zeros()
    }

    pub(super) fn is_extended(&self) -> bool {
        self.extended_flags.is_some()
    }

    /// Appends all that comes before the path.
    pub(super) fn put_fixed_part(&self, out: &mut Vec<u8>) {
        out.extend(self.stat);
        out.extend(self.id);
        out.extend((self.flags | name_length(&self.path)).to_be_bytes());
        out.extend(self.extended_flags.into_iter().flat_map(u16::to_be_bytes));
    }
}

/// Whether git writes a new index under this name: `index.lock`, or that of a stash's own index.
pub fn is_lock(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name == b"index.lock" || (name.starts_with(b"index.stash.") && name.ends_with(b".lock"))
}

/// `None` if it is no index of version 2, 3 or 4. Of a split index, these are only the entries
/// that differ from the shared index: see `split_index::unsplit`.
pub fn entries(index: &[u8]) -> Option<Vec<IndexEntry<'_>>> {
    Some(Index::parse(index)?.entries)
}

/// False for almost every index without one, and much quicker than to parse it.
pub fn may_have_submodule(mut index: impl Read) -> io::Result<bool> {
    const PIECE: u64 = 64 << 10;
    let mode = (GITLINK as u32).to_be_bytes();
    let mut window = Vec::new();
    while index.by_ref().take(PIECE).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, &mode).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(mode.len() - 1));
    }
    Ok(false)
}

/// How many entries an index has, from its first twelve bytes.
pub fn count(start: &[u8]) -> Option<u64> {
    take_number(&mut start.strip_prefix(SIGNATURE)?.get(4..)?, 4)
}

pub(super) struct Index<'a> {
    pub version: u64,
    pub id_length: usize,
    pub entries: Vec<IndexEntry<'a>>,
    /// The extensions and the checksum.
    tail: &'a [u8],
}

pub(super) struct Extension<'a> {
    pub name: &'a [u8],
    pub data: &'a [u8],
}

impl<'a> Index<'a> {
    /// The file does not say which hash it uses, so both are tried. The wrong one usually trips
    /// over a path's length, but a split index may have only empty paths, or no entry at all. Then
    /// the right hash is the one whose extensions end where its checksum begins.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let sha1 = Self::parse_with(bytes, SHA1_LENGTH);
        let sha256 = Self::parse_with(bytes, SHA256_LENGTH);
        let is_whole = |index: &Option<Self>| index.as_ref().and_then(Self::extensions).is_some();
        if is_whole(&sha256) && !is_whole(&sha1) { sha256 } else { sha1.or(sha256) }
    }

    pub fn parse_with(bytes: &'a [u8], id_length: usize) -> Option<Self> {
        let mut rest = bytes.strip_prefix(SIGNATURE)?;
        let version = take_number(&mut rest, 4).filter(|version| (2..=4).contains(version))?;
        let count = take_number(&mut rest, 4)?;
        let mut index = Self { version, id_length, entries: Vec::new(), tail: rest };
        for _ in 0..count {
            let entry = index.take_entry()?;
            index.entries.push(entry);
        }
        Some(index)
    }

    fn take_entry(&mut self) -> Option<IndexEntry<'a>> {
        let rest = &mut self.tail;
        let length_before = rest.len();
        let stat = take(rest, STAT_LENGTH)?;
        let mode = take_number(&mut &stat[MODE_OFFSET..], 4)?;
        let id = take(rest, self.id_length)?;
        let flags = take_number(rest, 2)? as u16;
        let extended_flags =
            if flags & EXTENDED == 0 { None } else { Some(take_number(rest, 2)? as u16) };
        let mut path = Vec::new();
        if self.version == 4 {
            // The path begins as the one before it did, less this many bytes.
            let dropped = take_varint_size(rest)?;
            let previous = self.entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend(&previous[..previous.len().checked_sub(dropped)?]);
        }
        path.extend(take(rest, memchr::memchr(0, rest)?)?);
        take(rest, 1)?;
        if name_length(&path) != flags & NAME_LENGTH || path.len() > MAX_PATH {
            return None;
        }
        if self.version != 4 {
            let length = length_before - rest.len();
            take(rest, length.next_multiple_of(8) - length)?;
        }
        Some(IndexEntry { path, id, stat, mode, flags: flags & !NAME_LENGTH, extended_flags })
    }

    /// `None` unless they end exactly where the checksum begins.
    pub fn extensions(&self) -> Option<Vec<Extension<'a>>> {
        let mut rest = &self.tail[..self.tail.len().checked_sub(self.id_length)?];
        let mut extensions = Vec::new();
        while !rest.is_empty() {
            let name = take(&mut rest, 4)?;
            let length = take_size(&mut rest, 4)?;
            extensions.push(Extension { name, data: take(&mut rest, length)? });
        }
        Some(extensions)
    }

    /// The data of the `link` extension.
    pub fn link(&self) -> Option<&'a [u8]> {
        Some(self.extensions()?.iter().find(|extension| extension.name == LINK)?.data)
    }
}

/// A path's length as the flags hold it.
fn name_length(path: &[u8]) -> u16 {
    path.len().min(NAME_LENGTH.into()) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submodules_mode_is_found_also_between_two_reads() {
        let mut bytes = vec![1; 200_000];
        assert!(!may_have_submodule(&bytes[..]).unwrap());
        bytes[65_534..65_538].copy_from_slice(&[0, 0, 0xe0, 0]);
        assert!(may_have_submodule(&bytes[..]).unwrap());
    }
}
