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
//! Callers see refs and reflogs as the text that loose files would hold. Start with `Stack`.

mod format;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod log_entry;
mod read;
mod stack;
#[cfg(test)]
mod tests;
mod write;

use format::{OWN_SUFFIX, own_table_name};
pub use stack::Stack;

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
