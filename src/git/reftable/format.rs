//! The constants and names of the reftable format, which the reader and the writer share.

use std::collections::BTreeMap;

pub const MAGIC: &[u8] = b"REFT";

/// How the header of version 2 names its hash. Version 1 always uses SHA-1.
pub const SHA1_NAME: &[u8] = b"sha1";

pub const SHA256_NAME: &[u8] = b"s256";

/// A block begins with its type and a length of three bytes.
pub const BLOCK_HEADER_LENGTH: usize = 4;

pub const REF_BLOCK: u8 = b'r';

pub const LOG_BLOCK: u8 = b'g';

/// The value types of a ref record.
pub const TOMBSTONE: u8 = 0;

pub const ID: u8 = 1;

pub const ID_AND_PEELED: u8 = 2;

pub const SYMBOLIC: u8 = 3;

/// The value type of a log record that is no tombstone.
pub const LOG_ENTRY: u8 = 1;

/// Git ends a table's name with eight random hex digits. Ours are fixed.
pub const OWN_SUFFIX: &str = "-bac557a7.ref";

/// A reflog's lines by update index. A marker, which only says that the log exists, is an empty line.
pub type Log = BTreeMap<u64, Vec<u8>>;

/// By a ref's name, its new text, or `None` to delete it.
pub type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub fn own_table_name(first_update: u64, last_update: u64) -> String {
    format!("0x{first_update:012x}-0x{last_update:012x}{OWN_SUFFIX}")
}

/// Whether a ref's name stays inside a folder that it is joined to.
pub fn is_safe_name(name: &[u8]) -> bool {
    !name.is_empty()
        && !name.starts_with(b"/")
        && !name.contains(&0)
        && !name.split(|byte| *byte == b'/').any(|component| component == b"..")
}
