//! Finds `old` in a text and puts `new` there, leaving every other byte alone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::nearest::nearest;
use super::request::Replacement;
use crate::secrets::scrub;
use crate::tools::marks;
use crate::tools::outcome::Failure;

/// Why a replacement was not made.
#[derive(Debug, thiserror::Error)]
enum BadEdit {
    #[error("old and new are the same")]
    NoChange,
    #[error("old is empty; give the text to replace, or use write_file")]
    OldIsEmpty,
    #[error("the result would be over {} MB; make the change with a command", MAX_EDITED >> 20)]
    TooLarge,
    #[error("old was not found. {nearest}")]
    NotFound { nearest: String },
    #[error("old matches {places} places (at lines {}); add nearby lines to it, or set all", lines.join(", "))]
    Ambiguous { places: usize, lines: Vec<String> },
}

/// Each works on the result of the one before. Gives the new text, and a remark for the model.
pub fn apply_all(before: &str, edits: &[Replacement]) -> Result<(String, String), Failure> {
    let mut text = before.to_owned();
    let mut notes = String::new();
    for (number, edit) in (1..).zip(edits) {
        marks::check_added("old", &text, &edit.old)?;
        marks::check_added("new", &edit.old, &edit.new)?;
        let which = (edits.len() > 1).then(|| format!("edit {number} of {}", edits.len()));
        let (changed, note) = apply(&text, edit).map_err(|why| match &which {
            Some(which) => format!("in {which}, {why}"),
            None => why.to_string(),
        })?;
        notes.extend(which.filter(|_| !note.is_empty()).map(|which| format!("\n{which}")));
        (text, notes) = (changed, notes + &note);
    }
    // Several can build a mark in parts.
    marks::check_added("the result", before, &text)?;
    Ok((text, notes))
}

fn apply(text: &str, edit: &Replacement) -> Result<(String, String), BadEdit> {
    let old = edit.old.replace("\r\n", "\n");
    let new = edit.new.replace("\r\n", "\n");
    if old == new {
        return Err(BadEdit::NoChange);
    }
    if old.is_empty() {
        return if text.is_empty() { Ok((new, String::new())) } else { Err(BadEdit::OldIsEmpty) };
    }
    // The model is never shown carriage returns, so matching happens without them.
    let plain = text.replace("\r\n", "\n");
    let places = plain.matches(&old).count().max(1);
    let added = places.saturating_mul(new.len().saturating_sub(old.len()));
    if text.len().saturating_add(added) as u64 > MAX_EDITED {
        return Err(BadEdit::TooLarge);
    }
    let mut matches: Vec<(Range<usize>, String)> =
        plain.match_indices(&old).map(|(at, _)| (at..at + old.len(), new.clone())).collect();
    let mut note = String::new();
    if matches.is_empty() {
        matches = loose_matches(&plain, &old, &new);
        note.push_str("; old matched only with other indentation, and new was indented to fit");
    }
    match matches.as_slice() {
        [] => return Err(BadEdit::NotFound { nearest: nearest(&scrub::output(&plain), &old) }),
        [_] => {}
        many if edit.all == Some(true) => note.push_str(&format!(" ({} places)", many.len())),
        many => {
            let lines: Vec<String> = many
                .iter()
                .take(8)
                .map(|(range, _)| (plain[..range.start].matches('\n').count() + 1).to_string())
                .collect();
            return Err(BadEdit::Ambiguous { places: many.len(), lines });
        }
    }

    let returns: Vec<usize> =
        text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let raw = |offset: usize| offset + returns.partition_point(|at| *at < offset);
    let newlines: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut result = String::with_capacity(text.len());
    let mut from = 0;
    for (range, new) in matches {
        let range = raw(range.start)..raw(range.end);
        let nearest_end =
            newlines.get(newlines.partition_point(|at| *at < range.start)).or(newlines.last());
        result.push_str(&text[from..range.start]);
        splice(
            &mut result,
            &text[range.clone()],
            &new,
            ending_of(nearest_end.map_or("", |at| &text[..=*at])),
        );
        from = range.end;
    }
    Ok((result + &text[from..], note))
}

pub fn ending_of(line: &str) -> &'static str {
    if line.ends_with("\r\n") { "\r\n" } else { "\n" }
}

/// Adds `new` in place of `matched`. A line that stays keeps its own ending, and a changed one
/// takes that of the line it replaces.
fn splice(result: &mut String, matched: &str, new: &str, mut ending: &'static str) {
    let raw: Vec<&str> = matched.split_inclusive('\n').collect();
    let before: Vec<String> = raw.iter().map(|line| line.replace("\r\n", "\n")).collect();
    let after: Vec<String> = new.split_inclusive('\n').map(str::to_owned).collect();
    let deadline = Instant::now() + Duration::from_millis(300);
    for operation in capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(deadline))
    {
        let (tag, replaced, added) = operation.as_tag_tuple();
        let mut replaced = raw[replaced].iter();
        for line in &after[added] {
            if let Some(old) =
                replaced.next().filter(|old| old.ends_with('\n') && tag != DiffTag::Insert)
            {
                ending = ending_of(old);
            }
            result.push_str(&line.replace('\n', ending));
        }
    }
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Runs of whole lines that equal `old` but for the space around each, with `new` indented to fit.
fn loose_matches(plain: &str, old: &str, new: &str) -> Vec<(Range<usize>, String)> {
    let wanted: Vec<&str> = old.lines().collect();
    if old.trim().is_empty() {
        return Vec::new();
    }
    let starts = std::iter::once(0).chain(plain.match_indices('\n').map(|(at, _)| at + 1));
    let lines: Vec<(usize, &str)> = starts.zip(plain.split('\n')).collect();
    let mut matches: Vec<(Range<usize>, String)> = Vec::new();
    for window in lines.windows(wanted.len()) {
        let start = window[0].0;
        let (last_start, last) = window[window.len() - 1];
        if matches.last().is_some_and(|(range, _)| start < range.end)
            || window.iter().zip(&wanted).any(|((_, line), wanted)| line.trim() != wanted.trim())
        {
            continue;
        }
        let end = (last_start + last.len() + usize::from(old.ends_with('\n'))).min(plain.len());
        let pairs: Vec<(&str, &str)> =
            wanted.iter().copied().zip(window.iter().map(|(_, line)| *line)).collect();
        let mut fitted: Vec<String> = new.split('\n').map(|line| reindent(line, &pairs)).collect();
        if old.ends_with('\n') && !plain[..end].ends_with('\n') {
            fitted.pop_if(|last| last.is_empty());
        }
        matches.push((start..end, fitted.join("\n")));
    }
    matches
}

/// `pairs` holds each line of `old` with the file's own line.
fn reindent(line: &str, pairs: &[(&str, &str)]) -> String {
    if line.trim().is_empty() {
        return line.to_owned();
    }
    let mut same = pairs.iter().filter(|(given, _)| *given == line).map(|(_, real)| *real);
    if let Some(real) = same.next().filter(|first| same.all(|other| other == *first)) {
        return real.to_owned();
    }
    let indents: BTreeMap<&str, &str> = pairs
        .iter()
        .rev()
        .filter(|(given, _)| !given.trim().is_empty())
        .map(|(given, real)| (indent_of(given), indent_of(real)))
        .collect();
    let (indent, body) = line.split_at(indent_of(line).len());
    // How many of the model's spaces make one of the file's tabs.
    let per_tab = indents
        .iter()
        .rev()
        .find(|(given, real)| given.starts_with(' ') && real.starts_with('\t'))
        .map(|(given, real)| (given.len() / real.len()).max(1));
    let per_tab =
        per_tab.or_else(|| indents.values().any(|real| real.starts_with('\t')).then_some(4));
    match indents.iter().rev().find(|(given, _)| indent.starts_with(**given)) {
        Some((given, real)) => {
            let extra = &indent[given.len()..];
            format!(
                "{real}{}{body}",
                per_tab.map_or_else(
                    || extra.to_owned(),
                    |width| extra.replace(&" ".repeat(width), "\t")
                )
            )
        }
        // Further out than any line of `old`: step back from the outermost.
        None => {
            let (given, real) =
                indents.first_key_value().map_or(("", ""), |(given, real)| (*given, *real));
            let back = given.len().saturating_sub(indent.len()) / per_tab.unwrap_or(1);
            format!("{}{body}", &real[..real.len().saturating_sub(back)])
        }
    }
}

/// An edit holds the whole file in memory, a few times over.
pub(super) const MAX_EDITED: u64 = 32 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(text: &str, old: &str, new: &str) -> Result<String, BadEdit> {
        apply(text, &Replacement { old: old.into(), new: new.into(), all: None })
            .map(|(text, _)| text)
    }

    #[test]
    fn line_endings_stay_as_they_were() {
        for (text, old, new, expected) in [
            ("a\r\nb\r\nc", "b", "x\ny", "a\r\nx\r\ny\r\nc"),
            ("a\r\nb\nc\r\nd", "a\nb\nc\nd", "a\nB\nc\nd", "a\r\nB\nc\r\nd"),
            ("a\r\nb\r\n", "\nb", "\nn\nb", "a\r\nn\r\nb\r\n"),
            ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
            ("a\rb\n", "b", "c", "a\rc\n"),
        ] {
            assert_eq!(edit(text, old, new).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn other_indentation_matches_and_is_kept() {
        let tabs = "fn a() {\n\tif b {\n\t\tc();\n\t}\n}\n";
        let changed = edit(
            tabs,
            "    if b {\n        c();\n    }\n",
            "    if b {\n        if d {\n            c();\n        }\n    }\n",
        );
        assert_eq!(changed.unwrap(), "fn a() {\n\tif b {\n\t\tif d {\n\t\t\tc();\n\t\t}\n\t}\n}\n");
        let spaces = edit("def f():\n    if a:\n        b", "if a:\n    b\n", "if a:\n    c\nd\n");
        assert_eq!(spaces.unwrap(), "def f():\n    if a:\n        c\n    d");
    }

    #[test]
    fn a_miss_shows_the_nearest_text_and_a_double_its_lines() {
        let text = "let total = price * count;\nprint(total);\nprint(total);\n";
        assert!(
            edit(text, "let total = price + count;", "x")
                .unwrap_err()
                .to_string()
                .ends_with("1\tlet total = price * count;")
        );
        assert!(edit(text, "print(total);", "x").unwrap_err().to_string().contains("lines 2, 3"));
        assert!(edit(text, "  print(total);", "x").unwrap_err().to_string().contains("2 places"));
    }
}
