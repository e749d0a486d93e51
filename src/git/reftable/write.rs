//! Encodes one table for the top of a stack.
//!
//! The table's update indexes follow the stack's. Its refs all take the first, and the lines of
//! each reflog count up from there. A tombstone has the index of the entry that it hides.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

use super::format::{
    BLOCK_HEADER_LENGTH, Changes, ID, ID_AND_PEELED, LOG_BLOCK, LOG_ENTRY, MAGIC, REF_BLOCK,
    SHA256_NAME, SYMBOLIC, TOMBSTONE, is_safe_name, own_table_name,
};
use super::log_entry::LogEntry;
use super::stack::Stack;
use crate::git::encoding::{
    SHA1_LENGTH, SHA256_LENGTH, common_prefix, parse_id, put_number, put_string, put_varint,
};

const DEFAULT_BLOCK_SIZE: usize = 4096;
/// One record in this many has its whole key, and git's binary search can start there.
const RESTART_INTERVAL: usize = 16;
/// Git reads no more than a block's size to inflate a log block, and zlib can make data longer.
const ZLIB_MARGIN: usize = 32;
/// The most that a block with one record needs besides its key and value: the table's header, the
/// block's, the key's two lengths, a restart offset and the count of restarts.
const BLOCK_OVERHEAD: usize = 28 + BLOCK_HEADER_LENGTH + 5 + 3 + 2;

/// By key.
type Records = BTreeMap<Vec<u8>, Value>;

struct Value {
    value_type: u8,
    bytes: Vec<u8>,
}

/// A table to write into `reftable/`, and to add to `tables.list`.
#[derive(Debug, PartialEq)]
pub struct NewTable {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Stack {
    /// A new table for the top of this stack. It sets or (`None`) deletes these
    /// refs, and replaces or deletes these whole reflogs. Values are as in `refs` and `log`.
    ///
    /// `None` if a name or a value is malformed, or if `logs` is not empty and the stack's logs
    /// are damaged. A log entry that is longer than a block loses the end of its message, because
    /// git could not compact it. No entry that git wrote to a reftable is that long.
    pub fn table_with(&self, refs: &Changes, logs: &Changes) -> Option<NewTable> {
        if !refs.keys().chain(logs.keys()).all(|name| is_safe_name(name)) {
            return None;
        }
        let tables = || self.tables.iter();
        let stack_update = tables().map(|table| table.last_update).max().unwrap_or(0);
        let longest_log =
            logs.values().flatten().map(|text| lines(text).count()).fold(1, usize::max);
        let header = Header {
            id_length: tables().next().map_or_else(|| id_length_in(refs, logs), |it| it.id_length),
            block_size: tables().map(|table| table.block_size).fold(DEFAULT_BLOCK_SIZE, usize::max),
            first_update: stack_update.checked_add(1)?,
            last_update: stack_update.checked_add(longest_log as u64)?,
        };
        let ref_records = ref_records(refs, &header)?;
        let log_records = log_records(self, logs, &header)?;

        let mut table = header.encode();
        let mut footer = table.clone();
        let header_length = table.len();
        // The first block starts at 0, and so includes the table's header.
        let block_start = |table: &[u8]| if table.len() == header_length { 0 } else { table.len() };

        let mut records = ref_records.iter().peekable();
        while records.peek().is_some() {
            let start = block_start(&table);
            put_block(&mut table, start, REF_BLOCK, header.block_size, &mut records)?;
            if records.peek().is_some() {
                table.resize(start + header.block_size, 0);
            }
        }
        let log_position = if log_records.is_empty() { 0 } else { block_start(&table) };
        let mut records = log_records.iter().peekable();
        while records.peek().is_some() {
            let start = block_start(&table);
            let content_start = table.len() + BLOCK_HEADER_LENGTH;
            put_block(&mut table, start, LOG_BLOCK, header.block_size - ZLIB_MARGIN, &mut records)?;
            let content = table.split_off(content_start);
            let mut encoder = ZlibEncoder::new(table, Compression::default());
            encoder.write_all(&content).ok()?;
            table = encoder.finish().ok()?;
        }

        // The other four positions are those of indexes.
        for position in [0, 0, 0, log_position, 0] {
            put_number(&mut footer, position as u64, 8);
        }
        let mut crc = Crc::new();
        crc.update(&footer);
        table.extend(footer);
        table.extend(crc.sum().to_be_bytes());
        Some(NewTable {
            name: own_table_name(header.first_update, header.last_update),
            bytes: table,
        })
    }
}

struct Header {
    id_length: usize,
    block_size: usize,
    first_update: u64,
    last_update: u64,
}

impl Header {
    fn encode(&self) -> Vec<u8> {
        let is_sha256 = self.id_length == SHA256_LENGTH;
        let mut bytes = MAGIC.to_vec();
        bytes.push(if is_sha256 { 2 } else { 1 });
        put_number(&mut bytes, self.block_size as u64, 3);
        put_number(&mut bytes, self.first_update, 8);
        put_number(&mut bytes, self.last_update, 8);
        if is_sha256 {
            bytes.extend(SHA256_NAME);
        }
        bytes
    }
}

/// For an empty stack. A ref's text and a log's both begin with an id, unless the ref is symbolic.
fn id_length_in(refs: &Changes, logs: &Changes) -> usize {
    let mut texts = refs.values().chain(logs.values()).flatten();
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    if texts.any(|text| digits(text) == 2 * SHA256_LENGTH) { SHA256_LENGTH } else { SHA1_LENGTH }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

fn ref_records(refs: &Changes, header: &Header) -> Option<Records> {
    let mut records = Records::new();
    for (name, text) in refs {
        // The value begins with its update index, counted from the table's first.
        let mut value = Value { value_type: TOMBSTONE, bytes: vec![0] };
        if let Some(text) = text {
            let text = text.strip_suffix(b"\n")?;
            if let Some(target) = text.strip_prefix(b"ref: ") {
                if !is_safe_name(target) || target.contains(&b'\n') {
                    return None;
                }
                value.value_type = SYMBOLIC;
                put_string(&mut value.bytes, target);
            } else {
                value.value_type = if text.contains(&b' ') { ID_AND_PEELED } else { ID };
                for id in text.splitn(2, |byte| *byte == b' ') {
                    value.bytes.extend(parse_id(id, header.id_length)?);
                }
            }
        }
        records.insert(name.clone(), value);
    }
    Some(records)
}

fn log_records(stack: &Stack, logs: &Changes, header: &Header) -> Option<Records> {
    let mut records = Records::new();
    for (name, text) in logs {
        // The index is inverted so that the newest entry sorts first.
        let key = |update: u64| [name, &[0][..], &(!update).to_be_bytes()].concat();
        for update in stack.logs()?.get(name).into_iter().flat_map(BTreeMap::keys) {
            records.insert(key(*update), Value { value_type: TOMBSTONE, bytes: Vec::new() });
        }
        let Some(text) = text else { continue };
        let parse = |line| LogEntry::parse_line(line, header.id_length);
        let mut entries: Vec<LogEntry> = lines(text).map(parse).collect::<Option<_>>()?;
        if entries.is_empty() {
            entries.push(LogEntry::marker(header.id_length));
        }
        for (update, entry) in (header.first_update..=header.last_update).zip(entries) {
            let key = key(update);
            let limit = header.block_size.checked_sub(ZLIB_MARGIN + BLOCK_OVERHEAD + key.len())?;
            records.insert(key, Value { value_type: LOG_ENTRY, bytes: entry.to_value(limit)? });
        }
    }
    Some(records)
}

/// Appends a block with as many of `records` as fit. Its size and its offsets count from `start`.
/// `None` if not even one record fits.
fn put_block<'a>(
    table: &mut Vec<u8>,
    start: usize,
    block_type: u8,
    block_size: usize,
    records: &mut std::iter::Peekable<impl Iterator<Item = (&'a Vec<u8>, &'a Value)>>,
) -> Option<()> {
    table.push(block_type);
    let length_position = table.len();
    table.extend([0; 3]);
    let mut restarts = Vec::new();
    let mut previous: &[u8] = &[];
    let mut count = 0;
    while let Some(&(key, value)) = records.peek() {
        let record_start = table.len();
        let is_restart = count % RESTART_INTERVAL == 0 && restarts.len() < u16::MAX.into();
        let shared = if is_restart { 0 } else { common_prefix(previous, key) };
        put_varint(table, shared as u64);
        put_varint(table, ((key.len() - shared) as u64) << 3 | u64::from(value.value_type));
        table.extend(&key[shared..]);
        table.extend(&value.bytes);
        let restarts_length = 3 * (restarts.len() + usize::from(is_restart)) + 2;
        if table.len() - start + restarts_length > block_size {
            table.truncate(record_start);
            break;
        }
        if is_restart {
            restarts.push(record_start - start);
        }
        previous = key;
        count += 1;
        records.next();
    }
    for offset in &restarts {
        put_number(table, *offset as u64, 3);
    }
    put_number(table, restarts.len() as u64, 2);
    let length = (table.len() - start) as u32;
    table[length_position..][..3].copy_from_slice(&length.to_be_bytes()[1..]);
    (count > 0).then_some(())
}
