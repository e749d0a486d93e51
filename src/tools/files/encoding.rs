//! Turns a file's bytes into text for the file tools, and back into the very same bytes.
//!
//! A file is UTF-8 unless its byte order mark says UTF-16. No other encoding is guessed, since a
//! wrong guess would write wrong bytes. A byte that is not valid UTF-8 is a *raw byte*. In a file
//! that has one, the text takes three forms:
//!
//! | On disk | In `Text::text` | To and from the model |
//! |---|---|---|
//! | the byte E9 | the private character U+10FFE9 | `\xe9` |
//! | the four characters `\xe9` | the same | `\x5cxe9` |
//!
//! Edits work on the middle form, where a search for `e9` cannot match half of an escape.

use std::borrow::Cow;
use std::collections::HashMap;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// Tells the model how to read and write a file that has raw bytes.
pub const ESCAPES_NOTE: &str = r"[this file is not UTF-8: here and in your edits, \x80 to \xff each stand for one byte, and \x5c for a backslash]";

/// A raw byte is carried as the private character with this number plus its value.
const CARRIER_BASE: u32 = 0x10_ff00;
const ESCAPE_LENGTH: usize = r"\xe9".len();
/// A file is binary if it has a NUL this near its start.
pub const BINARY_SAMPLE: usize = 8192;

pub struct Text {
    /// Without the byte order mark.
    pub text: String,
    encoding: &'static Encoding,
    has_mark: bool,
    pub has_raw_bytes: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "it is not UTF-8, so the bytes for {0:?} in its encoding are unknown. Write only ASCII, or give \
     each byte as an escape such as \\xe9, or first convert the file with a command such as iconv"
)]
pub struct NonAsciiText(char);

impl Text {
    /// `None` for a binary file, and for broken UTF-16.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (text, encoding, has_raw_bytes) = UTF_8.decode(bytes);
        if is_binary(text.as_bytes()) || (has_raw_bytes && encoding != UTF_8) {
            return None;
        }
        let mark_length = Encoding::for_bom(bytes).map_or(0, |(_, length)| length);
        let text = if has_raw_bytes { carried(&bytes[mark_length..]) } else { text.into_owned() };
        Some(Self { text, encoding, has_mark: mark_length > 0, has_raw_bytes })
    }

    /// The text as UTF-8 with no mark, and with its raw bytes as they are on disk.
    pub fn into_bytes(self) -> Vec<u8> {
        if self.has_raw_bytes { uncarried(&self.text) } else { self.text.into_bytes() }
    }

    /// The whole file as the model is shown it.
    pub fn into_shown(self) -> String {
        if self.has_raw_bytes { with_escapes(&self.text) } else { self.text }
    }

    /// A text that quotes this file, as the model is shown it.
    pub fn escape(&self, quoting: &str) -> String {
        if self.has_raw_bytes { with_escapes(quoting) } else { quoting.to_owned() }
    }

    /// What the model wrote for this file, in the form of `text`. In a valid file a backslash is
    /// only a backslash.
    pub fn unescape(&self, written: &str) -> String {
        if self.has_raw_bytes { without_escapes(written) } else { written.to_owned() }
    }

    /// Whether `changed` has more raw bytes than this file.
    pub fn gains_raw_bytes(&self, changed: &str) -> bool {
        let count = |text: &str| text.chars().filter_map(raw_byte).count();
        self.has_raw_bytes && count(changed) > count(&self.text)
    }

    /// The bytes of this file once its text is `changed`.
    pub fn encode(&self, changed: &str) -> Result<Vec<u8>, NonAsciiText> {
        const MARK: char = '\u{feff}';
        let brings_own_mark = changed.starts_with(MARK) && !self.text.starts_with(MARK);
        let mark = (self.has_mark && !brings_own_mark).then_some(MARK);
        let whole = String::from_iter(mark) + changed;
        if self.has_raw_bytes {
            self.refuse_added_non_ascii(changed)?;
            Ok(uncarried(&whole))
        } else if self.encoding == UTF_8 {
            Ok(whole.into_bytes())
        } else {
            // `encoding_rs` reads UTF-16, but does not write it.
            let bytes = if self.encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
            Ok(whole.encode_utf16().flat_map(bytes).collect())
        }
    }

    /// The characters that the file already holds may stay or move, as the context of an edit does.
    fn refuse_added_non_ascii(&self, changed: &str) -> Result<(), NonAsciiText> {
        let is_non_ascii = |it: &char| !it.is_ascii() && raw_byte(*it).is_none();
        let mut held = HashMap::<char, usize>::new();
        for character in self.text.chars().filter(is_non_ascii) {
            *held.entry(character).or_default() += 1;
        }
        for character in changed.chars().filter(is_non_ascii) {
            let left = held.entry(character).or_default();
            *left = left.checked_sub(1).ok_or(NonAsciiText(character))?;
        }
        Ok(())
    }
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(BINARY_SAMPLE)].contains(&0)
}

/// A part of a file that has raw bytes, as the model is shown it.
pub fn escaped(bytes: &[u8]) -> String {
    with_escapes(&carried(bytes))
}

/// For bytes whose file has not been decoded: they are escaped only if they are not valid.
pub fn shown(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| escaped(bytes).into(), Cow::Borrowed)
}

fn carrier(byte: u8) -> char {
    char::from_u32(CARRIER_BASE + u32::from(byte)).expect("the carriers end at U+10FFFF")
}

fn raw_byte(character: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(character).checked_sub(CARRIER_BASE)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

fn carried(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match raw_byte(character) {
                // A carrier that is really in the file would be written back as a single byte.
                Some(_) => text.extend(character.to_string().bytes().map(carrier)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(carrier));
    }
    text
}

fn uncarried(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match raw_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// The character for the escape that `text` starts with. Only the lower case that we write counts.
fn leading_escape(text: &str) -> Option<char> {
    let digits = text.strip_prefix(r"\x")?.get(..2)?;
    match digits.as_bytes() {
        b"5c" => Some('\\'),
        [b'8' | b'9' | b'a'..=b'f', b'0'..=b'9' | b'a'..=b'f'] => {
            u8::from_str_radix(digits, 16).ok().map(carrier)
        }
        _ => None,
    }
}

fn with_escapes(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        match raw_byte(character) {
            Some(byte) => shown.push_str(&format!(r"\x{byte:02x}")),
            None if leading_escape(&text[at..]).is_some() => shown.push_str(r"\x5c"),
            None => shown.push(character),
        }
    }
    shown
}

fn without_escapes(mut written: &str) -> String {
    let mut text = String::with_capacity(written.len());
    while let Some(first) = written.chars().next() {
        let escape = leading_escape(written);
        text.push(escape.unwrap_or(first));
        written = &written[if escape.is_some() { ESCAPE_LENGTH } else { first.len_utf8() }..];
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Text;

    const PIECES: &[&[u8]] = &[
        b"\\",
        br"\x",
        br"\xe9",
        br"\x5c",
        b"e9",
        b"\xe9",
        b"\xc3",
        b"\xa9",
        b"\xef\xbb\xbf",
        "é".as_bytes(),
        "\u{10ffe9}".as_bytes(),
    ];

    fn write_back_what_is_shown(bytes: &[u8]) -> Vec<u8> {
        let file = Text::decode(bytes).unwrap();
        file.encode(&file.unescape(&file.escape(&file.text))).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_file_comes_back_whole(
            noise in prop::collection::vec(1..=255u8, 0..60),
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..8),
        ) {
            for bytes in [[b"a", noise.as_slice()].concat(), pieces.concat()] {
                prop_assert_eq!(write_back_what_is_shown(&bytes), bytes);
            }
        }

        #[test]
        fn utf16_keeps_its_mark_and_its_order(text in "\\PC{0,20}") {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
                prop_assert_eq!(&Text::decode(&bytes).unwrap().text, &text);
                prop_assert_eq!(write_back_what_is_shown(&bytes), bytes);
            }
        }
    }
}
