//! A text as a model reads it: without escapes, look-alikes, invisible characters and line margins.

use std::ops::Range;

use super::{escapes, letters};

/// The longest path that is taken for a search result's margin.
const LONGEST_PATH: usize = 200;

/// The folded text, with the way back to its source, so that a passage can be redacted there.
#[derive(Default)]
pub struct Folded {
    pub text: String,
    /// For each byte of `text`, and for its end, where that lies in the source.
    origins: Vec<u32>,
    /// The characters that were dropped, each with its place in the source.
    pub invisible: Vec<(char, Range<usize>)>,
    /// Where in `text` those stood: one may have taken the place of a space.
    pub seams: Vec<usize>,
}

impl Folded {
    pub fn new(source: &str) -> Self {
        let mut folded = Self {
            text: String::with_capacity(source.len()),
            origins: Vec::with_capacity(source.len() + 1),
            ..Self::default()
        };
        let bytes = source.as_bytes();
        let mut last_path: &[u8] = &[];
        let mut at = margin(bytes, &mut last_path);
        while at < bytes.len() {
            let is_ordinary = |byte: &&u8| matches!(byte, b' '..=b'$' | b'\''..=b'[' | b']'..=b'~');
            let end = at + bytes[at..].iter().take_while(is_ordinary).count();
            folded.text.push_str(&source[at..end]);
            folded.origins.extend(at as u32..end as u32);
            let Some(next) = source[end..].chars().next() else { break };
            let (character, length) =
                escapes::leading(&bytes[end..]).unwrap_or((Some(next), next.len_utf8()));
            at = end + length;
            match character {
                None => {}
                Some('\r') if bytes.get(at) == Some(&b'\n') => {}
                Some('\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}') => {
                    folded.push('\n', end);
                    at += margin(&bytes[at..], &mut last_path);
                }
                Some('\t') => folded.push(' ', end),
                Some(other) if letters::is_invisible(other) => {
                    folded.invisible.push((other, end..at));
                    folded.seams.push(folded.text.len());
                }
                Some(other) if other.is_ascii() => folded.push(other, end),
                Some(other) => folded.push(letters::plain(other), end),
            }
        }
        folded.origins.push(source.len() as u32);
        folded
    }

    fn push(&mut self, character: char, origin: usize) {
        self.text.push(character);
        self.origins.resize(self.text.len(), origin as u32);
    }

    pub fn source_of(&self, range: &Range<usize>) -> Range<usize> {
        self.origins[range.start] as usize..self.origins[range.end] as usize
    }

    pub fn range_of(&self, source: &Range<usize>) -> Range<usize> {
        let place = |at| self.origins.partition_point(|origin| (*origin as usize) < at);
        place(source.start)..place(source.end)
    }
}

/// The length of what stands before a line's own text: a number or `path:12:`, indentation, and the
/// marks of a comment, a quotation or a diff.
fn margin<'a>(line: &'a [u8], last_path: &mut &'a [u8]) -> usize {
    let run = |from: usize, test: fn(&u8) -> bool| {
        from + line[from..].iter().take_while(|byte| test(byte)).count()
    };
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let indent = run(0, is_blank);
    let digits = run(indent, u8::is_ascii_digit);
    let mut at = match &line[digits..] {
        [b'\t' | b':', ..] if digits > indent => digits + 1,
        [b'\\', b't', ..] if digits > indent => digits + 2,
        _ => search_margin(line, last_path).unwrap_or(indent),
    };
    loop {
        at = run(at, is_blank);
        let marks = run(at, |byte| b"/#*>;!+-%".contains(byte));
        // Base64 can start with one `/` or `+`, and a lone `-` opens a list's item.
        let is_leader = match &line[at..marks] {
            [] | [b'-'] | b"-->" => false,
            [b'#'] | [b'/', b'/', ..] => true,
            _ => line.get(marks).is_none_or(u8::is_ascii_whitespace),
        };
        if !is_leader {
            return at;
        }
        at = marks;
    }
}

fn search_margin<'a>(line: &'a [u8], last_path: &mut &'a [u8]) -> Option<usize> {
    let colon =
        line.iter().take(LONGEST_PATH).position(|byte| matches!(byte, b':' | b'\n' | b'\\'))?;
    let digits = line[colon + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let end = colon + 1 + digits;
    if line[colon] != b':' || digits == 0 || line.get(end) != Some(&b':') {
        return None;
    }
    // Words before `:1:` could be the instruction itself, so they are dropped only once they were read.
    let path = &line[..colon];
    let is_repeated = std::mem::replace(last_path, path) == path;
    (is_repeated || !path.contains(&b' ')).then_some(end + 1)
}
