//! Tells whether a file has changed by its ctime, which no command can set.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

/// `time` counts from the epoch.
pub fn is_after(file: &Metadata, time: Duration) -> bool {
    // Some file systems keep whole seconds.
    let nanos = if file.ctime_nsec() == 0 { 999_999_999 } else { file.ctime_nsec() as u32 };
    Duration::new(file.ctime().max(0) as u64, nanos) > time
}
