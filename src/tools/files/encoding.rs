//! Reads a file in any encoding as text that encodes back to the very same bytes.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, WINDOWS_1252};

/// A stray byte in UTF-8 text is carried as this private character plus its value.
const STRAY: u32 = 0x10_ff00;
const SAMPLE: usize = 8192;

#[derive(Default)]
pub struct Text {
    pub text: String,
    codec: Codec,
    has_mark: bool,
}

#[derive(Default, Clone, Copy)]
enum Codec {
    #[default]
    Utf8,
    Utf8WithStrays,
    Utf16 {
        big_endian: bool,
    },
    Legacy(&'static Encoding),
}

impl Text {
    /// `None` for a binary file.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let exact = |codec: Codec| {
            let text = codec.decode(bytes)?;
            (codec.encode(&text).ok()? == bytes).then_some((codec, text))
        };
        let (codec, text) = if let Some(big_endian) = utf16_order(bytes) {
            exact(Codec::Utf16 { big_endian })?
        } else if is_binary(bytes) {
            return None;
        } else if let Ok(text) = std::str::from_utf8(bytes) {
            (Codec::Utf8, text.to_owned())
        } else {
            let wide: usize = bytes
                .utf8_chunks()
                .map(|chunk| chunk.valid().chars().filter(|c| !c.is_ascii()).count())
                .sum();
            let strays: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
            let guess = || {
                let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
                detector.feed(&bytes[..bytes.len().min(1 << 20)], bytes.len() <= 1 << 20);
                Codec::Legacy(detector.guess(None, Utf8Detection::Deny))
            };
            // Windows-1252 gives every byte a character, so it always comes back whole.
            exact(if wide >= strays { Codec::Utf8WithStrays } else { guess() })
                .or_else(|| exact(Codec::Legacy(WINDOWS_1252)))?
        };
        let unmarked = text.strip_prefix('\u{feff}').map(str::to_owned);
        Some(Self { has_mark: unmarked.is_some(), text: unmarked.unwrap_or(text), codec })
    }

    /// Other text, in this file's encoding.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        let needs_mark = self.has_mark && !text.starts_with('\u{feff}');
        self.codec.encode(&if needs_mark {
            Cow::Owned(format!("\u{feff}{text}"))
        } else {
            Cow::Borrowed(text)
        })
    }
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(SAMPLE)].contains(&0)
}

/// With stray bytes as the usual replacement character.
pub fn shown(text: &str) -> String {
    text.replace(|character| stray(character).is_some(), "\u{fffd}")
}

fn stray(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(STRAY)?).ok()
}

/// Whether it is big-endian, if it is UTF-16: by its mark, or by the zero halves of its ASCII.
fn utf16_order(bytes: &[u8]) -> Option<bool> {
    let pairs = bytes[..bytes.len().min(SAMPLE)].as_chunks::<2>().0;
    let mostly_ascii = |low: usize| {
        let is_ascii = |pair: &&[u8; 2]| {
            pair[1 - low] == 0 && (pair[low].is_ascii_graphic() || pair[low].is_ascii_whitespace())
        };
        pairs.len() >= 4 && pairs.iter().filter(is_ascii).count() * 10 >= pairs.len() * 8
    };
    match pairs.first()? {
        _ if pairs.contains(&[0, 0]) => None,
        [0xff, 0xfe] => Some(false),
        [0xfe, 0xff] => Some(true),
        _ => [false, true].into_iter().find(|big_endian| mostly_ascii(usize::from(*big_endian))),
    }
}

impl Codec {
    fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Utf8 | Self::Utf8WithStrays => {
                let carried = |byte: &u8| char::from_u32(STRAY + u32::from(*byte));
                Some(
                    bytes
                        .utf8_chunks()
                        .flat_map(|chunk| {
                            chunk.valid().chars().chain(chunk.invalid().iter().filter_map(carried))
                        })
                        .collect(),
                )
            }
            Self::Utf16 { big_endian } => {
                let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit))
                    .collect::<Result<_, _>>()
                    .ok()
            }
            Self::Legacy(encoding) => encoding
                .decode_without_bom_handling_and_without_replacement(bytes)
                .map(Cow::into_owned),
        }
    }

    fn encode(self, text: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Utf8 => Ok(text.into()),
            Self::Utf8WithStrays => {
                let mut bytes = Vec::with_capacity(text.len());
                for character in text.chars() {
                    match stray(character) {
                        Some(byte) => bytes.push(byte),
                        None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                    }
                }
                Ok(bytes)
            }
            Self::Utf16 { big_endian } => Ok(text
                .encode_utf16()
                .flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes })
                .collect()),
            Self::Legacy(encoding) => match encoding.encode(text) {
                (bytes, _, false) => Ok(bytes.into_owned()),
                _ => Err(format!(
                    "it is in {}, which lacks some of the new characters",
                    encoding.name()
                )),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Text;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_file_comes_back_whole(bytes in prop::collection::vec(1..=255u8, 0..60), utf8 in "\\PC{0,20}") {
            for bytes in [[b"a", bytes.as_slice()].concat(), [b"a", utf8.as_bytes(), &bytes[..bytes.len().min(2)]].concat()] {
                let text = Text::decode(&bytes).unwrap();
                prop_assert_eq!(text.encode(&text.text).unwrap(), bytes);
            }
        }
    }
}
