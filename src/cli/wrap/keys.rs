//! Reads what a terminal sends, in whichever keyboard protocol the program has switched on. The bytes go on to the
//! program as they are; this only tells what they mean.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use vte::{Params, Parser, Perform};

const ESCAPE: u8 = 0x1b;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Typed {
    Key(KeyEvent),
    Pasted(char),
    /// The terminal's answer to a query of the program's.
    Reply,
    /// A mouse report, a key's release, a paste's bracket, or a key of no meaning here.
    Other,
}

#[derive(Default)]
pub struct Keys {
    parser: Parser,
    reader: Reader,
}

#[derive(Default)]
struct Reader {
    is_pasting: bool,
    found: Option<Typed>,
    last_byte: u8,
    /// After `ESC O`, which starts an arrow in one of a terminal's modes.
    is_shifted: bool,
}

impl Keys {
    /// Gives what this byte completes. `is_last` tells the key Esc from the start of a sequence.
    pub fn read(&mut self, byte: u8, is_last: bool) -> Option<Typed> {
        let is_alt = self.reader.last_byte == ESCAPE && (byte < b' ' || byte == 0x7f);
        self.reader.last_byte = byte;
        if (byte == ESCAPE && is_last && !self.reader.is_pasting) || is_alt {
            self.parser = Parser::new();
            self.reader.last_byte = 0;
            return Some(if is_alt { Typed::Other } else { plain(KeyCode::Esc) });
        }
        self.parser.advance(&mut self.reader, &[byte]);
        self.reader.found.take()
    }
}

fn plain(code: KeyCode) -> Typed {
    Typed::Key(code.into())
}

fn of_code(code: u32, modifiers: KeyModifiers) -> Typed {
    let code = match char::from_u32(code) {
        Some('\r') => KeyCode::Enter,
        Some('\t') => KeyCode::Tab,
        Some('\x1b') => KeyCode::Esc,
        Some('\x7f') => KeyCode::Backspace,
        // The kitty protocol numbers other keys in this range, the keypad's Enter among them.
        Some('\u{e046}') => KeyCode::Enter,
        Some('\u{e000}'..='\u{f8ff}') | None => return Typed::Other,
        Some(character) => KeyCode::Char(character),
    };
    Typed::Key(KeyEvent::new(code, modifiers))
}

/// Terminals send one more than the sum of shift 1, alt 2 and control 4.
fn modifiers(number: u16) -> KeyModifiers {
    let all = [KeyModifiers::SHIFT, KeyModifiers::ALT, KeyModifiers::CONTROL];
    let held = (0..).zip(all).filter(|(bit, _)| number.saturating_sub(1) >> bit & 1 == 1);
    held.fold(KeyModifiers::NONE, |sum, (_, modifier)| sum | modifier)
}

fn arrow(letter: char) -> Typed {
    match letter {
        'A' => plain(KeyCode::Up),
        'B' => plain(KeyCode::Down),
        _ => Typed::Other,
    }
}

impl Perform for Reader {
    fn print(&mut self, character: char) {
        self.found = Some(match character {
            _ if std::mem::take(&mut self.is_shifted) => arrow(character),
            _ if self.is_pasting => Typed::Pasted(character),
            _ => of_code(character.into(), KeyModifiers::NONE),
        });
    }

    fn execute(&mut self, byte: u8) {
        self.found = Some(match byte {
            _ if self.is_pasting => Typed::Pasted(' '),
            b'\r' | b'\t' | 0x7f => of_code(byte.into(), KeyModifiers::NONE),
            _ => of_code((byte | 0x40).to_ascii_lowercase().into(), KeyModifiers::CONTROL),
        });
    }

    fn csi_dispatch(&mut self, params: &Params, marks: &[u8], _: bool, action: char) {
        let all: Vec<&[u16]> = params.iter().collect();
        let number = |at: usize| all.get(at).map_or(0, |parts| parts[0]);
        let is_release = all.get(1).is_some_and(|parts| parts.get(1) == Some(&3));
        self.found = Some(match (marks, action, number(0)) {
            ([], '~', bracket @ (200 | 201)) => {
                self.is_pasting = bracket == 200;
                Typed::Other
            }
            _ if is_release || self.is_pasting => Typed::Other,
            ([], 'u', code) => of_code(code.into(), modifiers(number(1))),
            ([], '~', 27) => of_code(number(2).into(), modifiers(number(1))),
            ([], '~', 5) => plain(KeyCode::PageUp),
            ([], '~', 6) => plain(KeyCode::PageDown),
            ([], 'R' | 'n' | 't', _) | ([b'?' | b'>' | b'$', ..], _, _) => Typed::Reply,
            ([], letter, _) => arrow(letter),
            _ => Typed::Other,
        });
    }

    fn esc_dispatch(&mut self, _: &[u8], _: bool, byte: u8) {
        self.is_shifted = byte == b'O';
        self.found = match byte {
            b'O' => None,
            b'\\' => Some(Typed::Reply),
            _ => Some(Typed::Other),
        };
    }

    fn osc_dispatch(&mut self, _: &[&[u8]], is_ended_by_bell: bool) {
        self.found = is_ended_by_bell.then_some(Typed::Reply);
    }
}

#[cfg(test)]
pub fn read_all(bytes: &str) -> Vec<Typed> {
    let mut keys = Keys::default();
    bytes
        .bytes()
        .enumerate()
        .filter_map(|(at, byte)| keys.read(byte, at + 1 == bytes.len()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_the_same_in_each_protocol_and_no_reply_is_a_key() {
        let control = Typed::Key(KeyEvent::new(KeyCode::Char(']'), KeyModifiers::CONTROL));
        for bytes in ["\x1d", "\x1b[93;5u", "\x1b[93;5:1u", "\x1b[27;5;93~"] {
            assert_eq!(read_all(bytes), [control], "{bytes:?}");
        }
        for bytes in [
            "\x1b[?62;22c",
            "\x1b[?2026;2$y",
            "\x1b[0n",
            "\x1b]l y\x07",
            "\x1bP>|y\x1b\\",
            "\x1b_Gy\x1b\\",
        ] {
            assert_eq!(read_all(bytes), [Typed::Reply], "{bytes:?}");
        }
        assert_eq!(read_all("\x1b[121;1:3u\x1b\r\x1b[<0;1;1M"), [Typed::Other; 3]);
        assert_eq!(
            read_all("\x1bOAé\x1b"),
            [KeyCode::Up, KeyCode::Char('é'), KeyCode::Esc].map(plain)
        );
    }
}
