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

mod format;
mod log_entry;
pub mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use format::{Changes, Log, OWN_SUFFIX, is_safe_name, own_table_name};
use read::{Budget, Stack, Table};
use write::NewTable;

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

    /// A new table for the top of this stack. It sets or (`None`) deletes these
    /// refs, and replaces or deletes these whole reflogs. Values are as in `refs` and `log`.
    ///
    /// `None` if a name or a value is malformed, or if `logs` is not empty and the stack's logs
    /// are damaged. A log entry that is longer than a block loses the end of its message, because
    /// git could not compact it. No entry that git wrote to a reftable is that long.
    pub fn table_with(&self, refs: &Changes, logs: &Changes) -> Option<NewTable> {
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
