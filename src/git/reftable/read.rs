//! Decodes one table, by walking its blocks from first to last.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::Crc;
use flate2::bufread::ZlibDecoder;

use super::format::{
    BLOCK_HEADER_LENGTH, ID, ID_AND_PEELED, LOG_BLOCK, LOG_ENTRY, Log, MAGIC, REF_BLOCK, SHA1_NAME,
    SHA256_NAME, SYMBOLIC, TOMBSTONE, is_safe_name,
};
use super::log_entry::LogEntry;
use crate::git::encoding::{
    SHA1_LENGTH, SHA256_LENGTH, take, take_number, take_size, take_string, take_varint,
    take_varint_size,
};
use crate::git::hex;

const INDEX_BLOCK: u8 = b'i';
const OBJECT_BLOCK: u8 = b'o';
/// After its copy of the header, the footer has the positions of five sections, and a CRC.
const FOOTER_FIELDS_LENGTH: usize = 5 * 8 + 4;
/// Roughly what a record takes in a map, besides its bytes.
const RECORD_COST: usize = 128;

/// How many more bytes decoding may produce. Compression and shared key prefixes both let a small
/// file stand for a huge one.
pub struct Budget(usize);

impl Budget {
    /// Enough for over a million refs, or about 700,000 reflog entries.
    pub fn full() -> Self {
        Self(256 << 20)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.0 = self.0.checked_sub(bytes)?;
        Some(())
    }
}

pub struct Table {
    /// The file without its footer.
    body: Vec<u8>,
    header_length: usize,
    /// Zero if the table has no logs, or has nothing else.
    log_position: usize,
    pub block_size: usize,
    pub last_update: u64,
    pub id_length: usize,
}

impl Table {
    /// Checks the header and the footer.
    pub fn parse(mut bytes: Vec<u8>) -> Option<Self> {
        let mut rest = bytes.strip_prefix(MAGIC)?;
        let version = take_number(&mut rest, 1)?;
        let block_size = take_size(&mut rest, 3)?;
        let _first_update = take_number(&mut rest, 8)?;
        let last_update = take_number(&mut rest, 8)?;
        let id_length = match version {
            1 => SHA1_LENGTH,
            2 => match take(&mut rest, 4)? {
                SHA1_NAME => SHA1_LENGTH,
                SHA256_NAME => SHA256_LENGTH,
                _ => return None,
            },
            _ => return None,
        };
        let header_length = bytes.len() - rest.len();
        let footer = &rest[rest.len().checked_sub(header_length + FOOTER_FIELDS_LENGTH)?..];
        let mut fields = footer.strip_prefix(&bytes[..header_length])?;
        let _ref_and_object_indexes = take(&mut fields, 3 * 8)?;
        let log_position = take_size(&mut fields, 8)?;
        let _log_index = take(&mut fields, 8)?;
        let mut crc = Crc::new();
        crc.update(&footer[..footer.len() - fields.len()]);
        let body_length = bytes.len() - footer.len();
        if fields != crc.sum().to_be_bytes() || log_position >= body_length {
            return None;
        }
        bytes.truncate(body_length);
        Some(Self { body: bytes, header_length, log_position, block_size, last_update, id_length })
    }

    /// Lays this table's refs over those of older tables.
    pub fn apply_refs(
        &self,
        refs: &mut BTreeMap<Vec<u8>, Vec<u8>>,
        budget: &mut Budget,
    ) -> Option<()> {
        let mut rest = &self.body[self.header_length..];
        let mut name = Vec::new();
        while rest.first() == Some(&REF_BLOCK) {
            let length = self.take_block_header(&mut rest)?;
            let mut records = without_restarts(take(&mut rest, length)?)?;
            while !records.is_empty() {
                let value_type = take_key(&mut records, &mut name, budget)?;
                let _update = take_varint(&mut records)?;
                let value = match value_type {
                    TOMBSTONE => {
                        refs.remove(&name);
                        continue;
                    }
                    ID => format!("{}\n", hex(take(&mut records, self.id_length)?)).into_bytes(),
                    ID_AND_PEELED => {
                        let id = hex(take(&mut records, self.id_length)?);
                        format!("{id} {}\n", hex(take(&mut records, self.id_length)?)).into_bytes()
                    }
                    SYMBOLIC => [b"ref: ", take_string(&mut records)?, b"\n"].concat(),
                    _ => return None,
                };
                refs.insert(name.clone(), value);
            }
            let padding = rest.iter().take_while(|byte| **byte == 0).count();
            rest = &rest[padding..];
        }
        matches!(rest, [] | [INDEX_BLOCK | OBJECT_BLOCK | LOG_BLOCK, ..]).then_some(())
    }

    /// Lays this table's reflog entries over those of older tables.
    pub fn apply_logs(&self, logs: &mut BTreeMap<Vec<u8>, Log>, budget: &mut Budget) -> Option<()> {
        let mut rest = &self.body[self.log_position.max(self.header_length)..];
        if rest.first() != Some(&LOG_BLOCK) {
            return (self.log_position == 0).then_some(());
        }
        let mut key = Vec::new();
        while rest.first() == Some(&LOG_BLOCK) {
            let length = self.take_block_header(&mut rest)?;
            budget.spend(length)?;
            let block = take_inflated(&mut rest, length)?;
            let mut records = without_restarts(&block)?;
            while !records.is_empty() {
                let line = match take_key(&mut records, &mut key, budget)? {
                    TOMBSTONE => None,
                    LOG_ENTRY => {
                        let entry = LogEntry::take_value(&mut records, self.id_length)?;
                        Some(if entry.is_marker() { Vec::new() } else { entry.to_line() })
                    }
                    _ => return None,
                };
                let (name, inverted_update) = key.split_last_chunk()?;
                let name = name.strip_suffix(b"\0")?;
                let update = !u64::from_be_bytes(*inverted_update);
                if is_safe_name(name) {
                    let log = logs.entry(name.to_vec()).or_default();
                    match line {
                        Some(line) => log.insert(update, line),
                        None => log.remove(&update),
                    };
                }
            }
        }
        matches!(rest, [] | [INDEX_BLOCK, ..]).then_some(())
    }

    /// Gives the length of the rest of the block; for a log block, once it is inflated. The stored
    /// length also counts the block's header and, in the first block, the table's.
    fn take_block_header(&self, rest: &mut &[u8]) -> Option<usize> {
        let is_first = self.body.len() - rest.len() == self.header_length;
        let headers = BLOCK_HEADER_LENGTH + if is_first { self.header_length } else { 0 };
        take(rest, 1)?;
        take_size(rest, 3)?.checked_sub(headers)
    }
}

/// Takes one zlib stream, which must inflate to exactly `length` bytes.
fn take_inflated(rest: &mut &[u8], length: usize) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    ZlibDecoder::new(rest).take(length as u64 + 1).read_to_end(&mut block).ok()?;
    (block.len() == length).then_some(block)
}

/// A block's records. The restart offsets after them serve only a binary search.
fn without_restarts(block: &[u8]) -> Option<&[u8]> {
    let (block, count) = block.split_last_chunk()?;
    let offsets_length = 3 * usize::from(u16::from_be_bytes(*count));
    Some(&block[..block.len().checked_sub(offsets_length)?])
}

/// Turns `key` into the next record's key, which must sort after it, and gives the value's type.
fn take_key(records: &mut &[u8], key: &mut Vec<u8>, budget: &mut Budget) -> Option<u8> {
    let shared = take_varint_size(records)?;
    let length_and_type = take_varint_size(records)?;
    let suffix = take(records, length_and_type >> 3)?;
    if suffix <= key.get(shared..)? {
        return None;
    }
    budget.spend(shared + suffix.len() + RECORD_COST)?;
    key.truncate(shared);
    key.extend(suffix);
    Some(length_and_type as u8 & 7)
}
