//! A text as the search for values reads it: with no white space, so that wrapping hides nothing, and
//! perhaps with the escapes of URLs, JSON and shells undone.
//!
//! ```text
//! text       to%6Ben  12
//! Literal    to%6Ben12
//! Unescaped  token12      `origins` leads each of these bytes back to the text
//! ```

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// A `%` or `\` in front of a value must not swallow its first letters.
    Literal,
    /// With the escapes undone that start with either byte.
    Unescaped(u8, u8),
}

/// The longest escape is a surrogate pair, such as `\ud83d\ude00`.
const LONGEST_ESCAPE: usize = 12;

impl Reading {
    /// The readings that can differ for this text. JSON leaves a value's own `%41` alone, so each
    /// kind of escape is also undone by itself.
    pub fn of(text: &[u8]) -> impl Iterator<Item = Self> {
        let has = |byte| memchr::memchr(byte, text).is_some();
        let starts = [(b'%', b'%'), (b'\\', b'\\'), (b'%', b'\\')].into_iter();
        let present = starts.filter(move |(a, b)| has(*a) && has(*b));
        [Self::Literal].into_iter().chain(present.map(|(a, b)| Self::Unescaped(a, b)))
    }

    pub fn fold(self, text: &[u8]) -> Vec<u8> {
        let mut folded = Vec::with_capacity(text.len());
        self.pieces(text, |bytes, _| folded.extend_from_slice(bytes));
        folded.retain(|byte| !byte.is_ascii_whitespace());
        folded
    }

    /// Where each byte of the folded text came from.
    pub fn origins(self, text: &[u8]) -> Vec<Range<usize>> {
        let mut origins = Vec::new();
        self.pieces(text, |bytes, source| {
            let kept = bytes.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
            origins.extend(kept.map(|(at, _)| match bytes.len() == source.len() {
                true => source.start + at..source.start + at + 1,
                false => source.clone(),
            }));
        });
        origins
    }

    /// Hands over each plain stretch and each escape's meaning, with its place.
    fn pieces(self, text: &[u8], mut take: impl FnMut(&[u8], Range<usize>)) {
        let mut from = 0;
        let escapes = match self {
            Self::Literal => None,
            Self::Unescaped(a, b) => Some(memchr::memchr2_iter(a, b, text)),
        };
        for at in escapes.into_iter().flatten() {
            let mut room = [0; 4];
            if at >= from
                && let Some((meaning, length)) = unescape(&text[at..], &mut room)
            {
                take(&text[from..at], from..at);
                take(meaning, at..at + length);
                from = at + length;
            }
        }
        take(&text[from..], from..text.len());
    }
}

/// The text without an escape that its end cuts short.
pub fn without_open_escape(text: &[u8]) -> &[u8] {
    let mut at = text.len().saturating_sub(2 * LONGEST_ESCAPE);
    while let Some(next) = memchr::memchr2(b'%', b'\\', &text[at..]) {
        at += next;
        let rest = &text[at..];
        let may_go_on = |byte: &u8| byte.is_ascii_hexdigit() || b"\\ux".contains(byte);
        let longest = if rest[0] == b'%' { 3 } else { LONGEST_ESCAPE };
        match unescape(rest, &mut [0; 4]) {
            Some((_, length)) => at += length,
            None if rest.len() < longest && rest[1..].iter().all(may_go_on) => return &text[..at],
            None => at += 1,
        }
    }
    text
}

/// The meaning of the escape with which the text starts, and its length.
fn unescape<'a>(text: &[u8], room: &'a mut [u8; 4]) -> Option<(&'a [u8], usize)> {
    let number = |digits: Range<usize>| {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        text.get(digits)?.iter().try_fold(0, |sum, byte| Some(sum * 16 + digit(byte)? as u16))
    };
    let (byte, length) = match text {
        [b'%', ..] => (number(1..3)? as u8, 3),
        [_, b'x', ..] => (number(2..4)? as u8, 4),
        [_, b'u', ..] => {
            let second = number(8..12).filter(|_| text.get(6..8) == Some(b"\\u"));
            let meant =
                char::decode_utf16([number(2..6)?].into_iter().chain(second)).next()?.ok()?;
            return Some((meant.encode_utf8(room).as_bytes(), 6 * meant.len_utf16()));
        }
        [_, b'n' | b'r' | b't', ..] => (b' ', 2),
        [_, byte, ..] if byte.is_ascii_punctuation() || *byte == b' ' => (*byte, 2),
        _ => return None,
    };
    room[0] = byte;
    Some((&room[..1], length))
}
