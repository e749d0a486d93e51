//! The time before a conversation first changed anything. It is kept for a resume.
//!
//! No command can set a file's ctime, so that tells a later change whatever made it. The user's own
//! edits since then count too, which only costs a review.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::planner::View;

/// The kernel stamps files by a clock that lags by up to one tick.
const TICK: Duration = Duration::from_millis(11);

/// A time that every later change of a file comes after.
pub fn mark() -> Option<Duration> {
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    std::thread::sleep(TICK);
    Some(now)
}

pub fn recall_or_note(view: &View) -> Option<Duration> {
    // Not in the conversation's own folder, which expires sooner than the conversation.
    let folder = view.workspace.dirs.data.join("outsets");
    let file = folder.join(view.scratch.parent()?.file_name()?);
    if file.symlink_metadata().is_err() {
        fs::create_dir_all(folder).or_warn()?;
        fs::write(&file, mark()?.as_nanos().to_string()).or_warn()?;
    }
    // A released version wrote more fields after the time.
    let note = files::read_small(&file)?;
    let time = note.split(|byte| *byte == 0).next()?;
    Some(Duration::from_nanos(str::from_utf8(time).ok()?.parse().ok()?))
}
