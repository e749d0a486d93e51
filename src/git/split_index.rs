//! Joins a split index (`core.splitIndex`) and its shared index into one ordinary index.
//!
//! A split index holds only what differs from a `sharedindex.<id>` file. Its `link` extension
//! has that id and two bitmaps over the shared entries: those deleted, and those replaced. Its
//! first entries are the replacements, in order and with empty paths. The rest are additions.
//!
//! ```text
//! shared     a  b  c  d
//! deleted    0  1  0  0
//! replaced   0  0  1  0
//! split      ""  bb
//! joined     a  bb  c (with the first split entry's data)  d
//! ```

use std::collections::BTreeMap;

use super::encoding::{
    SHA1_LENGTH, common_prefix, is_null, put_number, put_varint, take, take_number, take_size,
};
use super::hex;
use super::index::{Extension, Index, IndexEntry, LINK, SIGNATURE};

/// The extension that remembers resolved conflicts. The other optional ones are caches.
const RESOLVE_UNDO: &[u8] = b"REUC";

/// The file name (`sharedindex.<hex>`) of the shared index that this one is split from, if any.
pub fn shared_name(index: &[u8]) -> Option<String> {
    if !may_have_link(index) {
        return None;
    }
    let index = Index::parse(index)?;
    let id = index.link()?.get(..index.id_length)?;
    (!is_null(id)).then(|| format!("sharedindex.{}", hex(id)))
}

/// Whether `link` occurs with a possible length after it. This spares most ordinary indexes a parse.
fn may_have_link(index: &[u8]) -> bool {
    memchr::memmem::find_iter(index, LINK).any(|start| {
        let mut rest = &index[start + LINK.len()..];
        take_size(&mut rest, 4).is_some_and(|length| (SHA1_LENGTH..rest.len()).contains(&length))
    })
}

/// One ordinary index that stages the same as `index` over `shared`, with each entry's stat data
/// and flags, the resolve-undo extension, and no caches. `None` if either is damaged, or if
/// `index` is not split from `shared`.
pub fn unsplit(index: &[u8], shared: &[u8]) -> Option<Vec<u8>> {
    let split = Index::parse(index)?;
    let id_length = split.id_length;
    let base = Index::parse_with(shared, id_length)?;
    let mut link = split.link()?;
    let shared_id = take(&mut link, id_length)?;
    if !shared.ends_with(shared_id) || !is_intact(index, id_length) || !is_intact(shared, id_length)
    {
        return None;
    }
    let mut extensions = split.extensions()?;
    // An extension may be dropped only if its name begins with a capital.
    if extensions.iter().any(|it| it.name != LINK && !it.name[0].is_ascii_uppercase()) {
        return None;
    }
    extensions.retain(|extension| extension.name == RESOLVE_UNDO);
    let entries = join(base.entries, split.entries, link)?;
    let version = match split.version {
        4 => 4,
        _ if entries.iter().any(IndexEntry::is_extended) => 3,
        _ => 2,
    };
    let mut joined = encode(version, &entries, &extensions);
    joined.extend(checksum(&joined, id_length));
    Some(joined)
}

/// The entries in index order: by path, then by stage.
fn join<'a>(
    shared: Vec<IndexEntry<'a>>,
    split: Vec<IndexEntry<'a>>,
    mut bitmaps: &[u8],
) -> Option<Vec<IndexEntry<'a>>> {
    let mut deleted = vec![false; shared.len()];
    let mut replaced = vec![false; shared.len()];
    if !bitmaps.is_empty() {
        take_bitmap(&mut bitmaps, &mut deleted)?;
        take_bitmap(&mut bitmaps, &mut replaced)?;
    }
    if !bitmaps.is_empty() {
        return None;
    }
    let mut split = split.into_iter();
    let mut joined = BTreeMap::new();
    for (position, mut entry) in shared.into_iter().enumerate() {
        if replaced[position] {
            let path = entry.path;
            entry = split.next().filter(|replacement| replacement.path.is_empty())?;
            entry.path = path;
        }
        if !deleted[position] {
            joined.insert((entry.path.clone(), entry.stage()), entry);
        }
    }
    for added in split {
        if added.stage() == 0 {
            // A merged entry ends the conflict at its path.
            for stage in 1..=3 {
                joined.remove(&(added.path.clone(), stage));
            }
        }
        joined.insert((added.path.clone(), added.stage()), added);
    }
    joined.into_values().map(|entry| (!entry.path.is_empty()).then_some(entry)).collect()
}

/// Reads an EWAH bitmap into `bits`. `None` if it sets a bit beyond them.
///
/// The bitmap is a count of bits, a count of 64-bit words, the words, and the position of the last
/// marker word. A marker stands for a run of words that are all zeros or all ones. From its low
/// end it holds the run's bit, the run's length in words (32 bits), and the number of literal
/// words between it and the next marker (31 bits).
fn take_bitmap(bytes: &mut &[u8], bits: &mut [bool]) -> Option<()> {
    take(bytes, 4)?;
    let word_count = take_size(bytes, 4)?;
    let mut words = take(bytes, word_count.checked_mul(8)?)?;
    take(bytes, 4)?;
    let mut position = 0usize;
    while let Some(marker) = take_number(&mut words, 8) {
        let run_words = (marker >> 1) as u32 as usize;
        let run_end = position.checked_add(run_words.checked_mul(64)?)?;
        if marker & 1 == 1 && run_words > 0 {
            bits.get_mut(position..run_end)?.fill(true);
        }
        position = run_end;
        for _ in 0..marker >> 33 {
            let word = take_number(&mut words, 8)?;
            let word_end = position.checked_add(64)?;
            for bit in (0..64).filter(|bit| word >> bit & 1 == 1) {
                *bits.get_mut(position + bit)? = true;
            }
            position = word_end;
        }
    }
    Some(())
}

/// An index up to its checksum.
fn encode(version: u64, entries: &[IndexEntry], extensions: &[Extension]) -> Vec<u8> {
    let mut out = SIGNATURE.to_vec();
    put_number(&mut out, version, 4);
    put_number(&mut out, entries.len() as u64, 4);
    let mut previous: &[u8] = &[];
    for entry in entries {
        let start = out.len();
        entry.put_fixed_part(&mut out);
        if version == 4 {
            let kept = common_prefix(previous, &entry.path);
            put_varint(&mut out, (previous.len() - kept) as u64);
            out.extend(&entry.path[kept..]);
            out.push(0);
            previous = &entry.path;
        } else {
            out.extend(&entry.path);
            out.push(0);
            out.resize(start + (out.len() - start).next_multiple_of(8), 0);
        }
    }
    for extension in extensions {
        out.extend(extension.name);
        put_number(&mut out, extension.data.len() as u64, 4);
        out.extend(extension.data);
    }
    out
}

/// Whether the checksum is right, or was left out by `index.skipHash`.
fn is_intact(index: &[u8], id_length: usize) -> bool {
    let Some(end) = index.len().checked_sub(id_length) else { return false };
    let (content, stored) = index.split_at(end);
    is_null(stored) || stored == checksum(content, id_length)
}

fn checksum(content: &[u8], id_length: usize) -> Vec<u8> {
    use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
    let algorithm = if id_length == SHA1_LENGTH { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
    digest(algorithm, content).as_ref().to_vec()
}
