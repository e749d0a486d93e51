//! Snapshots of a write root: taking one, knowing which folders to read again, and comparing two.

pub mod compare;
pub mod interpret;
pub mod scan;
pub mod watch;
