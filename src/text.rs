//! Small helpers for text that people read. `inert` makes text from a model, a command or a file
//! harmless on a terminal; the rest count, clip and list.

use std::borrow::Cow;

/// Shows control, escape, bidi and invisible characters as visible marks. Newlines and tabs stay.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_disguise) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            '\x7f' => shown.push('␡'),
            c if !is_disguise(c) => shown.push(c),
            // The Control Pictures block mirrors C0.
            c if c < ' ' => shown.extend(char::from_u32(0x2400 + u32::from(c))),
            c => shown.push_str(&format!("<U+{:04X}>", u32::from(c))),
        }
    }
    Cow::Owned(shown)
}

/// `1 line`, `2 lines`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// `950`, `12.3k`, `1.0M`.
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// `$1.25`, or `<$0.01` for what would round to nothing.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 { "<$0.01".to_owned() } else { format!("${amount:.2}") }
}

/// At most this many bytes of the text, and `…` if there were more.
pub fn clipped(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// Up to 200 characters of the text's first line, as a title.
pub fn first_line(text: &str) -> String {
    text.trim().lines().next().unwrap_or_default().chars().take(200).collect()
}

/// Whether a character could hide or reorder text on a terminal. Joiners and variation selectors do
/// not count: emoji and several scripts need them.
pub fn is_disguise(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => {
            true
        }
        '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fff9}'..='\u{fffb}' => true,
        '\u{e0000}'..='\u{e007f}' => true,
        other => other.is_control(),
    }
}

const MAX_NAMED: usize = 6;

/// `a, b, c`, or the first six names and `and 4 more`.
pub fn listed(names: &[String]) -> String {
    let more = names
        .len()
        .checked_sub(MAX_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {more} more"));
    format!("{}{}", names[..names.len().min(MAX_NAMED)].join(", "), more.unwrap_or_default())
}

/// Drops the codes that set a colour or erase a line, and leaves all others.
pub fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let after = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == ':');
        match after.strip_prefix(['m', 'K']) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["\x1b[", part]),
        }
    }
    plain
}

/// The number of the line that holds this byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn disguises_become_visible_and_writing_stays() {
        assert_eq!(inert("a\x1b[2J\r\u{9b}\u{202e}b"), "a␛[2J␍<U+009B><U+202E>b");
        assert_eq!(inert("日本語\té\n👩‍💻"), "日本語\té\n👩‍💻");
    }
}
