//! A stretch of text that holds a secret.

use std::ops::Range;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Span {
    pub range: Range<usize>,
    pub label: Arc<str>,
    pub is_known: bool,
}

/// Sorts the spans and joins those that overlap. Where two do, a known value gives the label.
pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.range.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
            if next.is_known && !kept.is_known {
                kept.label = next.label.clone();
                kept.is_known = true;
            }
        }
        overlaps
    });
    spans
}
