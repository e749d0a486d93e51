//! Snapshots of a write root. A snapshot is one `Entry`, whose hash names a tree of further entries
//! in the store, so two snapshots share each folder that has not changed.
//!
//! Start at `scan::take`. `watch` says which folders it must read again, `compare` lists the paths
//! in which two snapshots differ, and `roles` says what those changes mean.

pub mod compare;
pub mod roles;
pub mod scan;
pub mod watch;
