//! Inline diffs: line numbers, a sign, and the changed words marked.

use std::time::{Duration, Instant};

use crossterm::style::{Color, Stylize};
use similar::{ChangeTag, TextDiff};

use super::para::{Flow, Para};
use super::rich::Rich;
use crate::protocol::{FileDiff, Hunk};
use crate::text::counted;
use crate::tui::theme::{PLAIN, theme};

/// Past this, a diff is coarser but still right.
const PATIENCE: Duration = Duration::from_millis(100);

/// `+3 −1`
pub fn totals(added: usize, removed: usize) -> Rich {
    Rich::new(&format!("+{added}"), theme().added).with(&format!(" −{removed}"), theme().removed)
}

/// Roughly the bytes that they hold.
pub fn size(diffs: &[FileDiff]) -> usize {
    diffs.iter().flat_map(|diff| &diff.hunks).map(|hunk| hunk.old.len() + hunk.new.len()).sum()
}

/// Each diff under its file's name.
pub fn titled(diffs: &[FileDiff], indent: usize) -> Vec<Para> {
    let mut all = Vec::new();
    for diff in diffs {
        let mut title = Rich::exact(&diff.path, theme().strong);
        if !diff.note.is_empty() {
            title.append(&Rich::exact(&format!(" ({})", diff.note), theme().dim));
        }
        if diff.added + diff.removed > 0 {
            title = title.with(" ", PLAIN).then(&totals(diff.added, diff.removed));
        }
        all.push(Para::new(Rich::blank(indent), title, Flow::Verbatim));
        all.extend(paras(diff, indent));
    }
    all
}

/// A line of a diff as it is shown, and where it comes from.
pub struct Line {
    pub para: Para,
    /// The hunk that it belongs to, or follows.
    pub hunk: usize,
    /// In the new file, or in the old one if it is removed. `None` for a line of ours.
    pub number: Option<usize>,
    pub is_changed: bool,
    pub is_removed: bool,
}

pub fn paras(diff: &FileDiff, indent: usize) -> Vec<Para> {
    let mut paras = Vec::new();
    lines(diff, indent).into_iter().for_each(|line| line.para.add_to(&mut paras));
    paras
}

pub fn lines(diff: &FileDiff, indent: usize) -> Vec<Line> {
    let deadline = Instant::now() + PATIENCE;
    let last_line = |hunk: &Hunk| {
        let end =
            |start: usize, text: &str| start.saturating_add(text.lines().count()).saturating_sub(1);
        end(hunk.old_start, &hunk.old).max(end(hunk.new_start, &hunk.new))
    };
    let digits = diff.hunks.iter().map(last_line).max().unwrap_or(0).to_string().len();
    let ours = |hunk, indent, text: &str| Line {
        para: Para::indented(indent, text, theme().dim),
        hunk,
        number: None,
        is_changed: false,
        is_removed: false,
    };
    let mut lines = Vec::new();
    for (at, hunk) in diff.hunks.iter().enumerate() {
        lines.extend(at.checked_sub(1).map(|last| ours(last, indent + digits - 1, "⋮")));
        add_hunk(at, hunk, indent + digits, deadline, &mut lines);
    }
    if diff.omitted > 0 {
        let text = format!("{} of the diff left out", counted(diff.omitted, "more line"));
        lines.push(ours(diff.hunks.len().saturating_sub(1), indent, &text));
    }
    lines
}

fn add_hunk(at: usize, hunk: &Hunk, margin: usize, deadline: Instant, lines: &mut Vec<Line>) {
    // Only `\n` ends a line, as in the line numbers that came with the hunk.
    let old: Vec<_> = hunk.old.split_inclusive('\n').collect();
    let new: Vec<_> = hunk.new.split_inclusive('\n').collect();
    // A carriage return is shown only where it tells lines apart.
    let all_crlf =
        old.iter().chain(&new).all(|line| !line.ends_with('\n') || line.ends_with("\r\n"));
    let ending = if all_crlf { "\r" } else { "" };
    let ends_differ =
        !old.is_empty() && !new.is_empty() && hunk.old.ends_with('\n') != hunk.new.ends_with('\n');
    let diff = TextDiff::configure().deadline(deadline).diff_slices(&old, &new);
    for change in diff.iter_all_inline_changes_deadline(Some(deadline)) {
        let (sign, style) = match change.tag() {
            ChangeTag::Equal => (" ", PLAIN),
            ChangeTag::Delete => ("−", theme().removed),
            ChangeTag::Insert => ("+", theme().added),
        };
        let number = match change.new_index() {
            Some(index) => hunk.new_start.saturating_add(index),
            None => hunk.old_start.saturating_add(change.old_index().unwrap_or(0)),
        };
        let whole: String = change.values().iter().map(|part| part.1).collect();
        let ended = whole.strip_suffix('\n');
        let mut left =
            ended.map_or(&*whole, |line| line.strip_suffix(ending).unwrap_or(line)).len();
        let mut body = Rich::default();
        for &(changed, text) in change.values() {
            let length = text.len().min(left);
            body.push(
                &text[..length],
                if changed { style.patch(theme().changed_word) } else { style },
            );
            left -= length;
        }
        if ends_differ && ended.is_none() {
            body.push(" (no final newline)", theme().dim);
        }
        let gutter = Rich::new(&format!("{number:>margin$} "), theme().dim).with(sign, style);
        lines.push(Line {
            para: Para::new(gutter.with(" ", PLAIN), body, Flow::Verbatim),
            hunk: at,
            number: Some(number),
            is_changed: change.tag() != ChangeTag::Equal,
            is_removed: change.tag() == ChangeTag::Delete,
        });
    }
}

/// Diffs as inert text with line numbers, with the terminal's colours if wanted. Every line ends in a newline.
pub fn diff_text(diffs: &[FileDiff], coloured: bool) -> String {
    let line = |para: &Para| {
        let text = format!("{}{}", para.first.text(), para.body.text());
        let colour = match para.first.text().trim_end().chars().last() {
            Some('+') => Some(Color::DarkGreen),
            Some('−') => Some(Color::DarkRed),
            _ => None,
        };
        colour.filter(|_| coloured).map_or_else(
            || format!("{}\n", text.trim_end()),
            |colour| format!("{}\n", text.trim_end().with(colour)),
        )
    };
    titled(diffs, 0).iter().map(line).collect()
}
