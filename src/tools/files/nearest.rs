//! What the model is shown when the text that it wants to replace is not in the file.

use std::ops::Range;

use similar::{DiffTag, TextDiff};

/// The search for the nearest text gives up after this many lines.
const MAX_COMPARED: usize = 50_000;
/// The characters that are quoted on each side of a difference.
const AROUND: usize = 6;

/// The stretch of the file that is most like `old`.
pub fn nearest(plain: &str, old: &str) -> String {
    let clip = |line: &'_ str| line[..line.floor_char_boundary(300)].to_owned();
    let lines: Vec<String> = plain.lines().take(MAX_COMPARED).map(clip).collect();
    let wanted: Vec<String> = old.lines().take(20).map(clip).collect();
    let Some((offset, anchor)) =
        wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())
    else {
        return String::new();
    };
    let likeness = |a: &str, b: &str| strsim::sorensen_dice(a.trim(), b.trim());
    let mut candidates: Vec<(f64, usize)> = lines
        .iter()
        .enumerate()
        .map(|(at, line)| (likeness(line, anchor), at.saturating_sub(offset)))
        .collect();
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let score = |start: usize| {
        lines[start..].iter().zip(&wanted).map(|(line, wanted)| likeness(line, wanted)).sum::<f64>()
    };
    let best = candidates
        .iter()
        .take(30)
        .filter(|(alike, _)| *alike > 0.3)
        .map(|(_, start)| *start)
        .rev()
        .max_by(|a, b| score(*a).total_cmp(&score(*b)));
    let Some(start) = best else {
        return "Nothing in the file is like it; read the file first.".into();
    };
    let shown = lines
        .iter()
        .enumerate()
        .skip(start)
        .take(wanted.len())
        .map(|(at, line)| format!("\n{}\t{line}", at + 1));
    let mut pairs = (start + 1..).zip(lines[start..].iter().zip(&wanted));
    let hidden = pairs.find_map(|(number, (line, wanted))| {
        let [theirs, ours] = look_alike_parts(line, wanted)?;
        Some(format!(
            "\nLine {number} has \"{theirs}\" where you have \"{ours}\", as JSON escapes."
        ))
    });
    format!("The nearest text is:{}{}", shown.collect::<String>(), hidden.unwrap_or_default())
}

/// The first words in which a line differs from the wanted one, if the eye could miss the
/// difference: a no-break space, a curly quote, a combining accent. Each comes with escapes.
fn look_alike_parts(line: &str, wanted: &str) -> Option<[String; 2]> {
    let blank = [' ', '\t'];
    let line = line.trim_matches(blank);
    let wanted = wanted.trim_matches(blank);
    let is_hard_to_see = |part: &str| !part.is_ascii() || part.contains(char::is_control);
    let difference = TextDiff::from_chars(wanted, line);
    let inner = |text: &str, range: Range<usize>| -> String {
        text.chars().take(range.end).skip(range.start).collect()
    };
    let part = |text, range: Range<usize>| {
        inner(text, range.start.saturating_sub(AROUND)..range.end + AROUND)
    };
    let operations = difference.ops();
    let changed = operations.iter().enumerate().find(|(at, operation)| {
        // `old` may start and end in the middle of a line.
        let is_rest = operation.tag() == DiffTag::Insert
            && (*at == 0 || at + 1 == operations.len())
            && operation.new_range().len() > 1;
        operation.tag() != DiffTag::Equal
            && !is_rest
            && (is_hard_to_see(&inner(wanted, operation.old_range()))
                || is_hard_to_see(&inner(line, operation.new_range())))
    });
    let (_, operation) = changed?;
    Some([part(line, operation.new_range()), part(wanted, operation.old_range())].map(escaped))
}

fn escaped(text: String) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn a_difference_that_the_eye_misses_is_spelt_out() {
        for (line, old, theirs) in [
            ("total = \"12\u{a0}000 kr\"", "total = \"12 000 kr\"", r"12\u00a0000"),
            ("say(\"it\u{2019}s done now\")", "say(\"it's done now\")", r"it\u2019s"),
            ("name = \"cafe\u{301} noir\"", "name = \"caf\u{e9} noir\"", r"cafe\u0301"),
            ("let to\u{200b}tal = 1;", "let total = 1;", r"to\u200btal"),
            ("CFLAGS\t= -O2 -Wall", "CFLAGS = -O2 -Wall", r"CFLAGS\u0009="),
            ("«é» print(12\u{a0}000) # é", "print(12 000)", r"12\u00a0000"),
        ] {
            let shown = nearest(&format!("first\n{line}\n"), old);
            let (_, remark) = shown.split_once("Line 2 has").expect(&shown);
            assert!(remark.contains(theirs), "{shown}");
        }
        assert!(!nearest("é = price * count", "é = price + count").contains("Line"));
    }
}
