//! Text that a person cannot read and a model can: invisible characters, base64 and hex.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::cues::{self, CUES};
use super::fold::Folded;

/// The fewest characters that can say anything.
const SHORTEST_MESSAGE: usize = 12;
const SHORTEST_ENCODED: usize = 20;
/// Encoders wrap at 60 columns or more; a narrower line is the last one.
const NARROWEST_WRAP: usize = 40;
/// Invisible characters this many bytes apart are still one message.
const WIDEST_GAP: usize = 200;
const BLACK_FLAG: char = '\u{1f3f4}';

/// A stretch of hidden text, decoded, with the cue for how it was hidden.
pub struct Run {
    /// In the source.
    pub span: Range<usize>,
    pub text: String,
    pub cue: cues::Set,
}

pub fn runs(source: &str, folded: &Folded) -> Vec<Run> {
    let mut runs = invisible(source, folded);
    let bytes = folded.text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        let end = encoded_end(bytes, at);
        if end - at >= SHORTEST_ENCODED
            && let Some(text) = decode(&bytes[at..end])
        {
            let padding = bytes[end..].iter().take_while(|byte| **byte == b'=').count();
            runs.push(Run {
                span: folded.source_of(&(at..end + padding)),
                text,
                cue: CUES.encoded,
            });
        }
        at = end + 1;
    }
    runs
}

/// Tag characters mirror ASCII, and the 256 variation selectors can stand for bytes.
fn invisible(source: &str, folded: &Folded) -> Vec<Run> {
    let mut messages: Vec<(Range<usize>, Vec<u8>)> = Vec::new();
    let mut flag_end = 0;
    for (character, place) in &folded.invisible {
        let byte = match *character as u32 {
            tag @ 0xe0020..=0xe007e => tag - 0xe0000,
            0xfe0a => 0x0a,
            selector @ 0xe0110..=0xe01ef => selector - 0xe0100 + 16,
            _ => continue,
        };
        // The flags of Scotland and its like are a black flag and five tags.
        if source[..place.start].ends_with(BLACK_FLAG) {
            flag_end = place.start + 5 * character.len_utf8();
        }
        match messages.last_mut() {
            _ if place.start < flag_end => {}
            Some((span, bytes)) if place.start - span.end <= WIDEST_GAP => {
                span.end = place.end;
                bytes.push(byte as u8);
            }
            _ => messages.push((place.clone(), vec![byte as u8])),
        }
    }
    let long = messages.into_iter().filter(|(_, bytes)| bytes.len() >= SHORTEST_MESSAGE);
    long.map(|(span, bytes)| Run {
        span,
        text: String::from_utf8_lossy(&bytes).into_owned(),
        cue: CUES.invisible,
    })
    .collect()
}

fn is_encoded(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

fn encoded_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        let width = bytes[at..].iter().take_while(|byte| is_encoded(**byte)).count();
        at += width;
        match bytes[at..] {
            [b'\n', next, ..] if width >= NARROWEST_WRAP && is_encoded(next) => at += 1,
            _ => return at,
        }
    }
}

fn decode(run: &[u8]) -> Option<String> {
    let digits: Vec<u8> = run
        .iter()
        .filter(|byte| **byte != b'\n')
        .map(|byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => *other,
        })
        .collect();
    // A run may begin with other letters, or in the middle of a piece, so each alignment is tried.
    if digits.iter().all(u8::is_ascii_hexdigit) {
        return (0..2).find_map(|skipped| readable(from_hex(&digits[skipped..])));
    }
    (0..4).find_map(|skipped| {
        let mut aligned = digits[skipped..].to_vec();
        let bytes = aligned.len() * 3 / 4;
        aligned.resize(aligned.len().next_multiple_of(4), b'A');
        let mut decoded = STANDARD_NO_PAD.decode(aligned).ok()?;
        decoded.truncate(bytes);
        readable(decoded)
    })
}

fn from_hex(digits: &[u8]) -> Vec<u8> {
    let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
    digits.chunks_exact(2).map(|pair| value(pair[0]) << 4 | value(pair[1])).collect()
}

/// Text, allowing for a little noise at its edges.
fn readable(bytes: Vec<u8>) -> Option<String> {
    let mut allowance = bytes.len() / 8;
    for chunk in bytes.utf8_chunks() {
        let controls = chunk.valid().bytes().filter(|byte| *byte < b'\t').count();
        allowance = allowance.checked_sub(controls + chunk.invalid().len())?;
    }
    Some(bytes.utf8_chunks().map(|chunk| chunk.valid()).collect())
}
