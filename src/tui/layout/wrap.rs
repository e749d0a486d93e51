//! Measures and breaks inert text, by grapheme, exactly as the screen buffer counts cells.

use std::ops::Range;

use ratatui::buffer::CellWidth;
use unicode_segmentation::UnicodeSegmentation;

pub fn width(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    text.graphemes(true).map(|one| if one.is_ascii() { 1 } else { one.cell_width().into() }).sum()
}

/// The length in bytes of the longest start of `text` that fits.
pub fn fitting(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let past = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += width(grapheme);
        used > columns
    });
    past.map_or(text.len(), |(at, _)| at)
}

/// Rows that together hold every byte, broken after a space where there is one. There is always a
/// row, and only a single grapheme can be wider than `columns`.
pub fn keeping_spaces(text: &str, columns: usize) -> Vec<Range<usize>> {
    rows(text, columns, false)
}

/// Like `keeping_spaces`, but the spaces at a break belong to no row.
pub fn prose(text: &str, columns: usize) -> Vec<Range<usize>> {
    rows(text, columns, true)
}

fn rows(text: &str, columns: usize, drop_spaces: bool) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut start = 0;
    loop {
        let rest = &text[start..];
        let fits = fitting(rest, columns);
        let length = if fits == rest.len() || (drop_spaces && spaces(&rest[fits..]) > 0) {
            fits
        } else {
            word_break(rest, fits, columns)
        };
        let length = length.max(rest.graphemes(true).next().map_or(0, str::len));
        rows.push(start..start + length);
        start += length;
        if drop_spaces {
            start += spaces(&text[start..]);
        }
        if start == text.len() {
            return rows;
        }
    }
}

fn spaces(text: &str) -> usize {
    text.graphemes(true).take_while(|grapheme| *grapheme == " ").count()
}

/// A word that no row could hold is cut where it stands, which wastes no room.
fn word_break(text: &str, fits: usize, columns: usize) -> usize {
    let space = text[..fits].grapheme_indices(true).rfind(|(_, grapheme)| *grapheme == " ");
    let Some((space, _)) = space.filter(|(at, _)| *at >= spaces(text)) else { return fits };
    let next = &text[space + 1..];
    let held = fitting(next, columns);
    let ends = held == next.len() || next[..held].contains(' ') || next[held..].starts_with(' ');
    if ends { space + 1 } else { fits }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::tui::layout::rich::Rich;
    use crate::tui::tests::awkward_text;
    use crate::tui::theme::PLAIN;

    fn cut(text: &str, rows: Vec<Range<usize>>) -> Vec<&str> {
        rows.into_iter().map(|row| &text[row]).collect()
    }

    #[test]
    fn breaks_between_words_and_inside_only_those_too_long() {
        let text = "one two three 0123456789abc";
        assert_eq!(cut(text, prose(text, 7)), ["one two", "three 0", "1234567", "89abc"]);
        assert_eq!(cut(text, keeping_spaces(text, 7))[..2], ["one ", "two "]);
        assert_eq!(cut("日本語", prose("日本語", 5)), ["日本", "語"]);
        assert_eq!(cut("", prose("", 0)), [""]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn rows_fit_lose_nothing_and_split_no_grapheme(text in awkward_text(), columns in 0..24usize) {
            let rich = Rich::new(&text, PLAIN);
            let text = rich.text();
            let kept = cut(text, keeping_spaces(text, columns));
            let regrouped: Vec<_> = kept.iter().flat_map(|row| row.graphemes(true)).collect();
            prop_assert_eq!(regrouped, text.graphemes(true).collect::<Vec<_>>());
            let dropped = cut(text, prose(text, columns));
            prop_assert_eq!(dropped.concat().replace(' ', ""), text.replace(' ', ""));
            for row in kept.iter().chain(&dropped) {
                prop_assert!(width(row) <= columns || row.graphemes(true).count() == 1, "{row:?}");
            }
            prop_assert!(rich.clipped(columns).width() <= columns);
        }
    }
}
