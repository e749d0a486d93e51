//! The fuzz target for what passes between a wrapped program and the terminal.

use vte::{Params, Parser, Perform};

use super::keys::Keys;
use super::output::OutputFilter;
use super::screen::ProgramScreen;

/// Stands for the user's terminal.
struct Terminal;

impl Perform for Terminal {
    fn osc_dispatch(&mut self, fields: &[&[u8]], _: bool) {
        assert!(fields[0] != b"52" || !fields.contains(&&b"?"[..]), "the clipboard is read");
        assert!(fields[0] != b"1337");
    }

    fn hook(&mut self, _: &Params, marks: &[u8], _: bool, action: char) {
        assert!(matches!((marks, action), (b"+" | b"$", 'q')));
    }
}

/// However the output is cut, the same passes, and it does nothing beyond the screen.
pub fn terminal(bytes: &[u8]) {
    let passed = OutputFilter::default().pass(bytes);
    let mut filter = OutputFilter::default();
    let pieces = bytes.chunks(1 + bytes.len() % 5).flat_map(|piece| filter.pass(piece));
    assert_eq!(pieces.collect::<Vec<_>>(), passed);
    Parser::new().advance(&mut Terminal, &passed);

    let mut screen = ProgramScreen::new(20, 5);
    let (first, second) = passed.split_at(passed.len() / 2);
    screen.take_in(first);
    screen.resize(2 + bytes.len() as u16 % 30, 2 + bytes.len() as u16 % 7);
    screen.take_in(second);
    let _ = (screen.text(), screen.after_dialog(), screen.for_program());

    let mut keys = Keys::default();
    for (at, byte) in bytes.iter().enumerate() {
        keys.read(*byte, at % 9 == 8);
    }
}
