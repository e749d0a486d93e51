//! Tells whether a file has changed by its ctime, which no command can set.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// Nanoseconds since the epoch, by the clock that file times come from.
pub fn coarse_now() -> i64 {
    clock_gettime(ClockId::CLOCK_REALTIME_COARSE)
        .map_or(0, |now| now.tv_sec() * 1_000_000_000 + now.tv_nsec())
}

/// `time` counts from the epoch.
pub fn is_after(file: &Metadata, time: Duration) -> bool {
    // Some file systems keep whole seconds.
    let nanos = if file.ctime_nsec() == 0 { 999_999_999 } else { file.ctime_nsec() as u32 };
    Duration::new(file.ctime().max(0) as u64, nanos) > time
}
