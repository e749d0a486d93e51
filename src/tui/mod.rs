//! The full-screen front end.

pub mod setup;

use crate::agent::protocol::{FileDiff, Handle};
use crate::problem::Problem;

#[derive(Default)]
pub struct Options {
    /// Sent at once.
    pub prompt: Option<String>,
    /// Waits in the composer.
    pub draft: Option<String>,
}

pub async fn run(_handle: Handle, _options: Options) -> Result<(), Problem> {
    Err(Problem::failed("this build has no full screen").fix("use backstay exec"))
}

/// A diff as plain text with line numbers.
pub fn diff_text(diff: &FileDiff) -> String {
    let hunks = diff.hunks.iter().flat_map(|hunk| {
        let old = (hunk.old_start..).zip(hunk.old.lines()).map(|(n, l)| format!("{n} − {l}\n"));
        old.chain((hunk.new_start..).zip(hunk.new.lines()).map(|(n, l)| format!("{n} + {l}\n")))
    });
    crate::text::inert(&hunks.collect::<String>()).into_owned()
}
