//! What a wrapped program may send to the user's terminal: all that draws, and no string sequence that acts
//! beyond the screen. Those can read the clipboard, type keys through a terminal's remote control, read files, or
//! change the colours in which Backstay's dialog is drawn.

/// A string sequence is judged by this much of its start.
const JUDGED: usize = 64;
const ESCAPE: u8 = 0x1b;
/// In UTF-8, what stands before each 8-bit control.
const BEFORE_CONTROL: u8 = 0xc2;
/// Titles, the folder, links, notices, the cursor, text sizes, a shell's marks, and resets of colours.
const HARMLESS: [&str; 16] = [
    "0", "1", "2", "7", "8", "9", "12", "22", "66", "99", "104", "110", "111", "112", "133", "777",
];

#[derive(Default)]
pub struct OutputFilter {
    state: State,
    /// The start of a string sequence that is not yet judged, from the byte after its `ESC`.
    held: Vec<u8>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Text,
    AfterEscape,
    BeforeControl,
    Holding,
    Passing {
        is_clipboard: bool,
    },
    Dropping,
}

impl OutputFilter {
    pub fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::with_capacity(bytes.len());
        bytes.iter().for_each(|byte| self.take(*byte, &mut passed));
        passed
    }

    fn take(&mut self, byte: u8, passed: &mut Vec<u8>) {
        // BEL, CAN and SUB.
        let ends_string = [ESCAPE, 0x07, 0x18, 0x1a].contains(&byte);
        if self.state == State::Holding && (ends_string || self.held.len() == JUDGED) {
            self.state = judge(&self.held, ends_string);
            if self.state != State::Dropping {
                passed.push(ESCAPE);
                passed.extend(&self.held);
            }
        }
        self.state = match (self.state, byte) {
            (State::BeforeControl, 0x80..=0x9f) => State::Text,
            (State::BeforeControl, _) => {
                passed.push(BEFORE_CONTROL);
                self.state = State::Text;
                return self.take(byte, passed);
            }
            (_, ESCAPE) => State::AfterEscape,
            (State::Text, BEFORE_CONTROL) => State::BeforeControl,
            (State::AfterEscape, b']' | b'P' | b'_' | b'^' | b'X') => {
                self.held = vec![byte];
                State::Holding
            }
            // A terminal would go on waiting for what the `ESC` starts.
            (State::AfterEscape, ..b' ' | 0x7f..) => State::AfterEscape,
            (State::AfterEscape, _) => {
                passed.extend([ESCAPE, byte]);
                State::Text
            }
            (State::Dropping, _) if ends_string => State::Text,
            // Such a byte could end the string for some terminals, and start another.
            (State::Holding | State::Passing { .. }, BEFORE_CONTROL) | (State::Dropping, _) => {
                self.state
            }
            (State::Holding, _) => {
                self.held.push(byte);
                State::Holding
            }
            (State::Passing { is_clipboard: true }, b'?') => self.state,
            (State::Text | State::Passing { .. }, _) => {
                passed.push(byte);
                if ends_string { State::Text } else { self.state }
            }
        };
    }
}

fn judge(start: &[u8], is_whole: bool) -> State {
    let text = String::from_utf8_lossy(start);
    let fields = Vec::from_iter(text.strip_prefix(']').unwrap_or_default().split(';'));
    let is_harmless = match fields[..] {
        ["52", ..] if !text.contains('?') => return State::Passing { is_clipboard: true },
        // These ask for a colour.
        ["4", _, "?"] | [_, "?"] if fields[0].len() <= 2 && fields[0] != "52" => is_whole,
        [number, ..] if HARMLESS.contains(&number) => true,
        // These ask what the terminal can do.
        _ => is_whole && (text.starts_with("P+q") || text.starts_with("P$q")),
    };
    if is_harmless { State::Passing { is_clipboard: false } } else { State::Dropping }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(text: &str) -> String {
        let mut filter = OutputFilter::default();
        String::from_utf8(text.bytes().flat_map(|byte| filter.pass(&[byte])).collect()).unwrap()
    }

    #[test]
    fn what_draws_passes_as_it_is() {
        let copied = format!("\x1b]52;c;{}\x07", "QUJD".repeat(40));
        for text in [
            "a £ é \x1b[1;31mb\x1b7\x1b(B\r\n\x07",
            "\x1b]0;title\x07",
            "\x1b]11;?\x1b\\",
            "\x1b]4;1;?\x07",
            "\x1bP+q4d73\x1b\\",
            &copied,
        ] {
            assert_eq!(passed(text), text);
        }
    }

    #[test]
    fn what_acts_beyond_the_screen_does_not() {
        for text in [
            "\x1b]52;c;?",
            "\x1b]052;c;?",
            "\x1b\0]11;#000000",
            "\x1b]4;1;?;2;red",
            "\x1b]1337;File=",
            "\x1bP@kitty-cmd{}",
            "\x1bPtmux;",
            "\x1b_Gt=f;x",
        ] {
            assert_eq!(passed(&format!("a{text}\x1b\\b")), "a\x1b\\b", "{text:?}");
        }
        assert_eq!(passed("\u{9d}52;c;?"), "52;c;?");
    }
}
