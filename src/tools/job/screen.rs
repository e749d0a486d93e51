//! What a job's terminal shows, as text for the model.

use std::num::NonZeroU16;

use vt100::capture::{BasicFormattedCaptureState, RowContents};

use crate::text::without_colours;
use crate::tools::output::Tail;

pub const ROWS: u16 = 40;
pub const COLUMNS: u16 = 160;

pub struct Screen {
    parser: vt100::Parser<Sidelines>,
    /// The screen's lines at the model's last look.
    shown: Vec<String>,
    /// Whether output has come since.
    pub has_changed: bool,
}

/// What the emulator gives besides the screen.
#[derive(Default)]
struct Sidelines {
    /// The rows that have left the top since the model's last look.
    scrolled: Tail,
    /// `None` until one has. It holds the last row's line break back.
    capture: Option<BasicFormattedCaptureState>,
    /// A line editor waits for these before it draws its prompt.
    answers: String,
}

impl vt100::Callbacks for Sidelines {
    fn on_scroll(&mut self, row: RowContents<'_>, is_alternate: bool) {
        let mut formatted = String::new();
        if !is_alternate
            && row
                .write_formatted_basic(&mut formatted, self.capture.get_or_insert_default())
                .is_ok()
        {
            self.scrolled.push(without_colours(&formatted).as_bytes());
        }
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        numbers: &[&[u16]],
        letter: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, numbers, letter) {
            (None, [[6]], 'n') => self.answers += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, _, 'c') => self.answers += "\x1b[?1;2c",
            _ => {}
        }
    }
}

impl Default for Screen {
    fn default() -> Self {
        let [rows, columns] =
            [ROWS, COLUMNS].map(|it| NonZeroU16::new(it).unwrap_or(NonZeroU16::MIN));
        let parser = vt100::Parser::new_with_callbacks(rows, columns, 0, Sidelines::default());
        Self { parser, shown: Vec::new(), has_changed: false }
    }
}

impl Screen {
    /// Takes the command's output. Gives what a terminal would answer to it.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.parser.process(bytes);
        self.has_changed = true;
        std::mem::take(&mut self.parser.callbacks_mut().answers)
    }

    /// Whether the program wants the other form of the arrow keys.
    pub fn has_application_cursor(&self) -> bool {
        self.parser.screen().application_cursor()
    }

    pub fn whole(&self) -> String {
        self.parser.screen().contents()
    }

    /// The text from the first line that has changed since the last look. It is the whole screen if
    /// none has, or if a full-screen program draws it.
    pub fn look(&mut self) -> String {
        self.has_changed = false;
        let whole = self.whole();
        let scrolled = std::mem::take(&mut self.parser.callbacks_mut().scrolled);
        let shown = std::mem::replace(&mut self.shown, whole.lines().map(str::to_owned).collect());
        let separator = self.parser.callbacks_mut().capture.take().map_or("", |_| "\n");
        let all = format!("{}{separator}{whole}", scrolled.text());
        let lines: Vec<&str> = all.lines().map(str::trim_end).collect();
        let same =
            lines.iter().zip(&shown).take_while(|(now, then)| **now == then.trim_end()).count();
        let is_whole = same == lines.len() || self.parser.screen().alternate_screen();
        lines[if is_whole { 0 } else { same }..].join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::Screen;

    #[test]
    fn a_look_has_what_is_new_and_loses_no_line_to_scrolling() {
        let mut screen = Screen::default();
        screen.push(b"hello\r\n> ");
        assert_eq!(screen.look(), "hello\n>");
        let numbers: String = (1..=100).map(|it| format!("\x1b[31m{it}\x1b[m\r\n")).collect();
        screen.push(format!("count\r\n{numbers}10%\r100%\r\n> ").as_bytes());
        let plain: String = (1..=100).map(|it| format!("{it}\n")).collect();
        assert_eq!(screen.look(), format!("> count\n{plain}100%\n>"));
        assert_eq!(screen.look().lines().count(), 40);
        assert_eq!(screen.push(b"\x1b[6n"), "\x1b[40;3R");
    }
}
