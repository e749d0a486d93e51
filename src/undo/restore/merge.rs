//! A three-way merge of lines, by which undo takes a turn's edits out of a file that the user has
//! edited since. The base is the file as the turn left it. With a letter for each line:
//!
//! ```text
//! wanted    a b c d e     before the turn
//! base      a T c d S     the turn changed two lines
//! current   a U c d S V   the user changed one of those, and added one
//! merged    a U c d e V   the user wins the overlap, and the rest goes back
//! ```
//!
//! Unlike in git, edits on neighbouring lines do not overlap.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

pub struct Merged {
    pub bytes: Vec<u8>,
    /// Where the two overlap: the text that results if the restore wins there instead.
    pub overruled: Option<Vec<u8>>,
}

/// Lines of the base, and what replaces them.
type Edit<'a> = (Range<usize>, &'a [&'a [u8]]);

pub fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Applies to `current` what leads from `base` to `wanted`.
pub fn three_way(base: &[u8], wanted: &[u8], current: &[u8]) -> Merged {
    let base = lines(base);
    let wanted = lines(wanted);
    let current = lines(current);
    let ours = edits(&base, &wanted);
    let theirs = edits(&base, &current);
    let (kept, overlaps) = combine(&base, &theirs, &ours);
    Merged { bytes: kept, overruled: overlaps.then(|| combine(&base, &ours, &theirs).0) }
}

/// How many lines differ.
pub fn distance(a: &[u8], b: &[u8]) -> usize {
    edits(&lines(a), &lines(b)).iter().map(|(old, new)| old.len() + new.len()).sum()
}

fn edits<'a>(base: &[&[u8]], other: &'a [&'a [u8]]) -> Vec<Edit<'a>> {
    let deadline = Instant::now() + Duration::from_secs(2);
    let mut edits = Vec::new();
    for (tag, old, new) in
        capture_diff_slices_deadline(Algorithm::Myers, base, other, Some(deadline))
            .iter()
            .map(|operation| operation.as_tag_tuple())
    {
        edits.extend((tag != DiffTag::Equal).then(|| (old, &other[new])));
    }
    edits
}

/// All of `first`, with those of `second` that touch none of them; and whether any did.
fn combine(base: &[&[u8]], first: &[Edit], second: &[Edit]) -> (Vec<u8>, bool) {
    let mut chosen: Vec<&Edit> = first.iter().collect();
    let mut overlaps = false;
    // Text after a last line with no newline would join it.
    let ends_open = |edit: &Edit| edit.1.last().is_some_and(|line| !line.ends_with(b"\n"));
    for edit in second {
        let near = first[first.partition_point(|other| other.0.end < edit.0.start)..]
            .iter()
            .take_while(|other| other.0.start <= edit.0.end);
        let clashes = |other: &&Edit| {
            let a = &edit.0;
            let b = &other.0;
            (a.start < b.end && b.start < a.end)
                || a == b
                || (a.end == b.start && ends_open(edit))
                || (b.end == a.start && ends_open(other))
        };
        match near.into_iter().find(clashes) {
            Some(other) => overlaps |= other != edit,
            None => chosen.push(edit),
        }
    }
    chosen.sort_by_key(|(range, _)| (range.start, range.end));
    let mut bytes = Vec::new();
    let mut from = 0;
    for (range, lines) in chosen {
        bytes.extend(base[from..range.start].iter().chain(*lines).copied().flatten());
        from = range.end;
    }
    bytes.extend(base[from..].iter().copied().flatten());
    (bytes, overlaps)
}

/// Larger files are not merged.
pub const MAX_MERGED: u64 = 16 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a line. A `!` takes the newline from the last one.
    fn text(letters: &str) -> Vec<u8> {
        let lines: String = letters.chars().flat_map(|letter| [letter, '\n']).collect();
        lines.replace("\n!\n", "").into_bytes()
    }

    /// The turn made `base` out of `wanted`, and the user `current` out of `base`.
    #[track_caller]
    fn check(base: &str, wanted: &str, current: &str, merged: &str, overruled: Option<&str>) {
        let result = three_way(&text(base), &text(wanted), &text(current));
        assert_eq!(result.bytes, text(merged));
        assert_eq!(result.overruled, overruled.map(text));
    }

    #[test]
    fn the_turns_edit_goes_and_the_users_stays() {
        check("aTc", "abc", "aTc", "abc", None);
        check("abc", "abc", "aUc", "aUc", None);
        check("aTcde", "abcde", "aTcdU", "abcdU", None);
        check("aTcde", "abcde", "UVaTce", "UVabce", None);
        check("ac", "abc", "acU", "abcU", None);
        check("T", "", "TU", "U", None);
    }

    #[test]
    fn edits_that_only_touch_or_that_agree_are_no_overlap() {
        check("aTc", "abc", "aTU", "abU", None);
        check("aTc", "ac", "aTUc", "aUc", None);
        check("aTc", "abc", "aUTc", "aUbc", None);
        check("aTc", "abc", "abcU", "abcU", None);
    }

    #[test]
    fn the_user_wins_an_overlap_and_the_rest_is_merged() {
        check("aTc", "abc", "aUc", "aUc", Some("abc"));
        check("aTc", "abc", "ac", "ac", Some("abc"));
        check("aTcdS", "abcde", "aUcdS", "aUcde", Some("abcde"));
        check("aTcd", "abcd", "aUcV", "aUcV", Some("abcV"));
        check("aTSc", "ac", "aTUSc", "aTUSc", Some("ac"));
        check("ac", "abc", "aUc", "aUc", Some("abc"));
    }

    #[test]
    fn no_line_is_joined_to_one_that_lacks_its_newline() {
        check("aT", "ab!", "aTU", "aTU", Some("ab!"));
        check("ab", "abc", "aU!", "aU!", Some("abc"));
        check("Tbc!", "abc!", "TbU!", "abU!", None);
    }
}
