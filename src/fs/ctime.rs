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

/// Whether any change after `now` would give a file another ctime than `changed`.
pub fn is_settled(changed: i64, now: i64) -> bool {
    // A file system that keeps whole seconds may keep only every second one.
    let margin = if changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 0 };
    changed.saturating_add(margin) < now
}
