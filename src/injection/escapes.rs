//! The escapes of JSON, YAML, HTML, URLs and terminals.

/// What an escape stands for, if anything, and its length in bytes.
type Escape = (Option<char>, usize);

const ENTITIES: [(&str, char); 6] = [
    ("&lt;", '<'),
    ("&gt;", '>'),
    ("&amp;", '&'),
    ("&quot;", '"'),
    ("&apos;", '\''),
    ("&nbsp;", ' '),
];

/// The escape that `text` starts with.
pub fn leading(text: &[u8]) -> Option<Escape> {
    match text {
        // JSON inside JSON doubles the backslash.
        [b'\\', b'\\', b'n' | b't' | b'r' | b'u' | b'"' | b'\\', ..] => Some((None, 1)),
        [b'\\', b'n', ..] => Some((Some('\n'), 2)),
        [b'\\', b't', ..] => Some((Some(' '), 2)),
        [b'\\', b'r', ..] => Some((None, 2)),
        [b'\\', quoted @ (b'"' | b'\'' | b'/' | b' '), ..] => Some((Some(char::from(*quoted)), 2)),
        [b'\\', b'\n', rest @ ..] => {
            Some((None, 2 + rest.iter().take_while(|byte| **byte == b' ').count()))
        }
        [b'\\', b'u', b'{', rest @ ..] => closed(rest, b'}', 16, 3),
        [b'\\', b'u', rest @ ..] => utf16(rest),
        [b'\\', b'U', rest @ ..] => fixed(rest, 8, 2),
        [b'\\', b'x', rest @ ..] => fixed(rest, 2, 2),
        [b'%', rest @ ..] => fixed(rest, 2, 1).filter(|(it, _)| it.is_some_and(|it| it.is_ascii())),
        [b'&', b'#', b'x' | b'X', rest @ ..] => closed(rest, b';', 16, 3),
        [b'&', b'#', rest @ ..] => closed(rest, b';', 10, 2),
        [b'&', ..] => ENTITIES
            .iter()
            .find(|(name, _)| text.starts_with(name.as_bytes()))
            .map(|(name, character)| (Some(*character), name.len())),
        [0x1b, b'[', rest @ ..] => {
            let parameters = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
            rest.get(parameters)?.is_ascii_alphabetic().then_some((None, parameters + 3))
        }
        _ => None,
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.iter().try_fold(0_u32, |sum, digit| {
        sum.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?)
    })
}

fn fixed(rest: &[u8], width: usize, opening: usize) -> Option<Escape> {
    Some((char::from_u32(number(rest.get(..width)?, 16)?), opening + width))
}

fn closed(rest: &[u8], closing: u8, radix: u32, opening: usize) -> Option<Escape> {
    let width = rest.iter().take(9).position(|byte| *byte == closing)?;
    Some((char::from_u32(number(&rest[..width], radix)?), opening + width + 1))
}

fn utf16(rest: &[u8]) -> Option<Escape> {
    let unit = |at: usize| Some(number(rest.get(at..at + 4)?, 16)? as u16);
    let second = unit(6).filter(|_| rest[4..].starts_with(b"\\u"));
    let character = char::decode_utf16([unit(0)?].into_iter().chain(second)).next()?.ok();
    Some((character, 6 * character.map_or(1, char::len_utf16)))
}
