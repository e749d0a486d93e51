//! Git's file formats, read and written without running git.
//!
//! Everything here works on bytes and does no I/O. A sandboxed command may have written those
//! bytes, so a damaged file gives `None`, never a panic.
//!
//! The guard reads `config`, and undo reads and restores `index`, `split_index` and `reftable`.
//! Each stands alone, over the numbers in `encoding`; `index` is the simplest to start with. The
//! tests compare each with the real git.

pub mod config;
mod encoding;
pub mod index;
pub mod reftable;
pub mod split_index;
#[cfg(test)]
mod tests;

pub use encoding::object_id;

/// An object id as git prints it.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
