//! Reads the entries of a git index, without the file times that `git status` keeps rewriting.

use std::path::Path;

const GITLINK: u32 = 0o160_000;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0xfff;
/// In the second word of flags, which only an extended entry has.
const INTENT_TO_ADD: u16 = 0x2000;
/// By SHA-1, and by SHA-256.
const EMPTY_BLOBS: [&str; 2] = [
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

#[derive(Debug, PartialEq)]
pub struct Entry<'a> {
    pub path: Vec<u8>,
    mode: u32,
    /// The object's id, the stage and the flags.
    state: &'a [u8],
    pub id: &'a [u8],
}

impl Entry<'_> {
    pub fn is_submodule(&self) -> bool {
        self.mode == GITLINK
    }

    /// Whether a commit would hold it as an empty file. After `git add -N`, a commit leaves it out.
    pub fn is_empty_file(&self) -> bool {
        let more_flags = self.state[self.id.len() + 2..].first_chunk().copied();
        let is_intended = more_flags.is_some_and(|it| u16::from_be_bytes(it) & INTENT_TO_ADD != 0);
        !is_intended && EMPTY_BLOBS.contains(&super::git_objects::hex(self.id).as_str())
    }
}

/// Whether git writes a new index under this name: `index.lock`, or that of a stash's own index.
pub fn is_lock(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name == b"index.lock" || (name.starts_with(b"index.stash.") && name.ends_with(b".lock"))
}

/// `None` if it is no index of version 2, 3 or 4. The file does not say which hash it uses, so both are tried.
pub fn entries(index: &[u8]) -> Option<Vec<Entry<'_>>> {
    parse(index, 20).or_else(|| parse(index, 32))
}

fn parse(index: &[u8], id_length: usize) -> Option<Vec<Entry<'_>>> {
    let number =
        |bytes: &[u8], at: usize| bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes);
    let version =
        number(index.strip_prefix(b"DIRC")?, 0).filter(|version| (2..=4).contains(version))?;
    let mut rest = index.get(12..)?;
    let mut entries: Vec<Entry> = Vec::new();
    for _ in 0..number(index, 8)? {
        let flags = u16::from_be_bytes(*rest.get(40 + id_length..)?.first_chunk()?);
        let fixed = 42 + id_length + if flags & EXTENDED == 0 { 0 } else { 2 };
        let (mode, state, mut name) = (number(rest, 24)?, rest.get(40..fixed)?, rest.get(fixed..)?);
        let mut path = Vec::new();
        if version == 4 {
            // The name begins as the one before it did, less this many bytes.
            let previous = entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend(&previous[..previous.len().checked_sub(varint(&mut name)?)?]);
        }
        let end = name.iter().position(|byte| *byte == 0)?;
        path.extend(&name[..end]);
        if path.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH)
            || path.len() > 1 << 13
        {
            return None;
        }
        rest = if version == 4 {
            &name[end + 1..]
        } else {
            rest.get((fixed + end + 1).next_multiple_of(8)..)?
        };
        entries.push(Entry { path, mode, state, id: &state[..id_length] });
    }
    Some(entries)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
