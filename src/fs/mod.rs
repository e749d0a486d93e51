//! Access to files that a command cannot redirect, and the one writer.

pub mod files;
pub mod writer;
