//! The bytes that a terminal sends for the keys that the model names.

const NAMED: [(&str, &str); 11] = [
    ("enter", "\r"),
    ("return", "\r"),
    ("tab", "\t"),
    ("esc", "\x1b"),
    ("escape", "\x1b"),
    ("space", " "),
    ("backspace", "\x7f"),
    ("delete", "\x1b[3~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
    ("shift-tab", "\x1b[Z"),
];
/// Each ends an escape whose start depends on the terminal's mode.
const MOVES: [(&str, char); 6] =
    [("up", 'A'), ("down", 'B'), ("right", 'C'), ("left", 'D'), ("home", 'H'), ("end", 'F')];

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is no key; there are ctrl-LETTER, enter, tab, esc, space, backspace, delete, up, down, left, right, home, end, pageup, pagedown, and any one character"
)]
pub struct UnknownKey(String);

pub fn bytes(name: &str, has_application_cursor: bool) -> Result<String, UnknownKey> {
    if name.chars().count() == 1 {
        return Ok(name.to_owned());
    }
    let lower = name.trim().to_lowercase().replace('+', "-");
    let held = ["ctrl-", "c-", "^"].iter().find_map(|prefix| lower.strip_prefix(prefix));
    let control = match held.map(str::as_bytes) {
        Some(&[letter @ (b'a'..=b'z' | b'@' | b'['..=b'_')]) => {
            Some(char::from(letter & 0x1f).to_string())
        }
        _ => None,
    };
    let start = if has_application_cursor { "\x1bO" } else { "\x1b[" };
    let moved = MOVES.iter().find(|key| key.0 == lower).map(|key| format!("{start}{}", key.1));
    let named = NAMED.iter().find(|key| key.0 == lower).map(|key| key.1.to_owned());
    control.or(moved).or(named).ok_or_else(|| UnknownKey(name.to_owned()))
}
