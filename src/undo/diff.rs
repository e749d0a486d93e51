//! Makes the diff of one file, with its secrets scrubbed and its size bounded. A `FileDiff` is part
//! of a stored format.

use std::time::Duration;

use similar::{DiffTag, TextDiff};

use crate::protocol::{FileDiff, Hunk, Span};
use crate::secrets::scrub;

const CONTEXT: usize = 2;
/// For a diff that is stored, or shown among others.
pub const MAX_LINES: usize = 400;
const MAX_LINE_BYTES: usize = 2000;

impl FileDiff {
    pub fn between(path: String, old: &str, new: &str) -> Self {
        Self::with_spans(path, old, new, MAX_LINES).0
    }

    /// Like `between`, and it gives a span for each hunk, or none at all if scrubbing has moved the
    /// lines.
    pub fn with_spans(path: String, old: &str, new: &str, most_lines: usize) -> (Self, Vec<Span>) {
        let counts = [old, new].map(|text| text.split_inclusive('\n').count());
        // Before the cuts below, which could leave half a value.
        let old = scrub::values(old);
        let new = scrub::values(new);
        let (old, new): (Vec<&str>, Vec<&str>) =
            (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
        let lines =
            TextDiff::configure().timeout(Duration::from_millis(300)).diff_slices(&old, &new);
        let mut diff =
            Self { path, added: 0, removed: 0, hunks: Vec::new(), omitted: 0, note: String::new() };
        let mut room = most_lines;
        let mut spans = Vec::new();
        for group in lines.grouped_ops(CONTEXT) {
            let Some((first, last)) = group.first().zip(group.last()) else { continue };
            let old_start = first.old_range().start + 1;
            let new_start = first.new_range().start + 1;
            let mut hunk = Hunk { old_start, new_start, old: String::new(), new: String::new() };
            for (tag, before, after) in group.iter().map(|operation| operation.as_tag_tuple()) {
                if tag != DiffTag::Equal {
                    diff.removed += before.len();
                    diff.added += after.len();
                }
                let take = |side: &mut String, lines: &[&str], room: usize| {
                    lines.iter().take(room).for_each(|line| push_line(side, line));
                    lines.len().min(room)
                };
                let shown_old = take(&mut hunk.old, &old[before.clone()], room);
                let shown_new = take(&mut hunk.new, &new[after.clone()], room);
                if tag != DiffTag::Equal {
                    diff.omitted += before.len() + after.len() - shown_old - shown_new;
                }
                room -= shown_old.max(shown_new);
            }
            if hunk.old != hunk.new {
                diff.hunks.push(hunk);
                let old = first.old_range().start..last.old_range().end;
                spans.push(Span { old, new: first.new_range().start..last.new_range().end });
            }
        }
        if counts != [old.len(), new.len()] {
            spans.clear();
        }
        (diff, spans)
    }
}

fn push_line(side: &mut String, line: &str) {
    match line.floor_char_boundary(MAX_LINE_BYTES) {
        end if end < line.len() => {
            side.push_str(&format!("{}… ({} more bytes)\n", &line[..end], line.len() - end))
        }
        _ => side.push_str(line),
    }
}
