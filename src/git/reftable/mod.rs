//! Reads and extends a stack of reftables, where a repository may keep its refs and reflogs.
//!
//! `reftable/tables.list` names the tables, oldest first. A table never changes: an update adds
//! a table whose records hide older ones with the same key, and a deletion is a record with no
//! value (a tombstone). Git merges tables from time to time, which it calls compaction.
//!
//! ```text
//! table    header, ref blocks, [indexes], log blocks, [index], footer
//! block    type, length, records in key order, restart offsets, their count
//! record   bytes shared with the previous key, the rest of the key, value type, value
//! ```
//!
//! A ref's key is its name. A reflog entry's key is the ref's name and an update index, a number
//! that grows with each change to the stack. Log blocks are compressed with zlib. The indexes only
//! speed up a search, so they are neither read nor written here.
//!
//! Callers see refs and reflogs as the text that loose files would hold.

mod log_entry;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use read::{Budget, Table};

const MAGIC: &[u8] = b"REFT";
/// How the header of version 2 names its hash. Version 1 always uses SHA-1.
const SHA1_NAME: &[u8] = b"sha1";
const SHA256_NAME: &[u8] = b"s256";
/// A block begins with its type and a length of three bytes.
const BLOCK_HEADER_LENGTH: usize = 4;
const REF_BLOCK: u8 = b'r';
const LOG_BLOCK: u8 = b'g';

/// The value types of a ref record.
const TOMBSTONE: u8 = 0;
const ID: u8 = 1;
const ID_AND_PEELED: u8 = 2;
const SYMBOLIC: u8 = 3;
/// The value type of a log record that is no tombstone.
const LOG_ENTRY: u8 = 1;

/// Git ends a table's name with eight random hex digits. Ours are fixed.
const OWN_SUFFIX: &str = "-bac557a7.ref";

/// A reflog's lines by update index. A marker, which only says that the log exists, is an empty line.
type Log = BTreeMap<u64, Vec<u8>>;
/// By a ref's name, its new text, or `None` to delete it.
type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// The tables that a `tables.list` names, oldest first. `None` if a name is not a plain file name.
pub fn table_names(list: &[u8]) -> Option<Vec<&str>> {
    let is_plain = |name: &str| !name.contains(['/', '\0']) && name != "." && name != "..";
    let names = str::from_utf8(list).ok()?.split('\n').filter(|name| !name.is_empty());
    names.map(|name| is_plain(name).then_some(name)).collect()
}

/// Whether `Stack::table_with` chose this file name.
pub fn is_own_table(name: &str) -> bool {
    let parse = |number: &str| u64::from_str_radix(number.strip_prefix("0x")?, 16).ok();
    let rebuilt = || {
        let (first, last) = name.strip_suffix(OWN_SUFFIX)?.split_once('-')?;
        Some(own_table_name(parse(first)?, parse(last)?))
    };
    rebuilt().is_some_and(|rebuilt| rebuilt == name)
}

fn own_table_name(first_update: u64, last_update: u64) -> String {
    format!("0x{first_update:012x}-0x{last_update:012x}{OWN_SUFFIX}")
}

/// Whether a ref's name stays inside a folder that it is joined to.
fn is_safe_name(name: &[u8]) -> bool {
    !name.is_empty()
        && !name.starts_with(b"/")
        && !name.contains(&0)
        && !name.split(|byte| *byte == b'/').any(|component| component == b"..")
}

/// The tables of one `tables.list`, merged.
pub struct Stack {
    tables: Vec<Table>,
    refs: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Decoded on first use. `None` if a log block is damaged.
    logs: OnceLock<Option<BTreeMap<Vec<u8>, Log>>>,
}

impl Stack {
    /// `tables` oldest first. `None` if any is damaged or of an unknown version. Reads refs; logs
    /// are decoded only when they are needed.
    pub fn parse(tables: Vec<Vec<u8>>) -> Option<Self> {
        let tables: Vec<Table> = tables.into_iter().map(Table::parse).collect::<Option<_>>()?;
        if tables.iter().any(|table| table.id_length != tables[0].id_length) {
            return None;
        }
        let mut refs = BTreeMap::new();
        let mut budget = Budget::full();
        for table in &tables {
            table.apply_refs(&mut refs, &mut budget)?;
        }
        refs.retain(|name, _| is_safe_name(name));
        Some(Self { tables, refs, logs: OnceLock::new() })
    }

    /// Every live ref (`HEAD`, `ORIG_HEAD`, `refs/...`), by name, with what its loose file would
    /// hold: `<hex>\n` or `ref: <name>\n`. Names that are not safe as paths are left out.
    ///
    /// An annotated tag has `<hex> <hex>\n`, with the object that it leads to. Without that, git may
    /// take a restored tag for a lightweight one. In a loose file, git ignores what follows the id.
    pub fn refs(&self) -> &BTreeMap<Vec<u8>, Vec<u8>> {
        &self.refs
    }

    /// A ref's reflog in the text format of `.git/logs/<name>`, oldest first. `None` if it has no
    /// entry, or if the stack's logs are damaged.
    pub fn log(&self, name: &[u8]) -> Option<Vec<u8>> {
        let text: Vec<u8> = self.logs()?.get(name)?.values().flatten().copied().collect();
        (!text.is_empty()).then_some(text)
    }

    /// A new table for the top of this stack, with its file name. It sets or (`None`) deletes these
    /// refs, and replaces or deletes these whole reflogs. Values are as in `refs` and `log`.
    ///
    /// `None` if a name or a value is malformed, or if `logs` is not empty and the stack's logs
    /// are damaged. A log entry that is longer than a block loses the end of its message, because
    /// git could not compact it. No entry that git wrote to a reftable is that long.
    pub fn table_with(&self, refs: &Changes, logs: &Changes) -> Option<(String, Vec<u8>)> {
        write::table(self, refs, logs)
    }

    fn logs(&self) -> Option<&BTreeMap<Vec<u8>, Log>> {
        let decode = || {
            let mut logs = BTreeMap::new();
            let mut budget = Budget::full();
            for table in &self.tables {
                table.apply_logs(&mut logs, &mut budget)?;
            }
            Some(logs)
        };
        self.logs.get_or_init(decode).as_ref()
    }
}
