//! The wrapped program's screen and modes, as its output has left them. With these Backstay can take the
//! terminal for a dialog or for Ctrl-Z, and give it back.

use std::num::NonZeroU16;

use vt100::{Callbacks, Parser};

/// Ends any sequence or frame that is under way, and undoes what could hide or move a dialog's text: styles,
/// character sets, the origin, insertion and margins.
const PLAIN: &str = "\x18\x1b[?2026l\x1b[0m\x1b(B\x0f\x1b[?6l\x1b[4l\x1b[?69l\x1b[r";
/// The cursor is shown, and the mouse, the focus, pastes and keys are reported as for a shell.
const FOR_SHELL: &str = "\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[>4m";
const TO_ALTERNATE: &str = "\x1b[?1049h";
const TO_MAIN: &str = "\x1b[?1049l";

pub struct ProgramScreen(Parser<KittyFlags>);

/// The stack of keyboard modes that the program has pushed.
#[derive(Default)]
struct KittyFlags(Vec<u16>);

impl Callbacks for KittyFlags {
    fn unhandled_csi(
        &mut self,
        _: &mut vt100::Screen,
        mark: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let number = params.first().and_then(|parts| parts.first()).copied().unwrap_or(0);
        match (mark, action) {
            (Some(b'>'), 'u') if self.0.len() < 16 => self.0.push(number),
            (Some(b'<'), 'u') => self.0.truncate(self.0.len().saturating_sub(number.max(1).into())),
            _ => {}
        }
    }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

impl ProgramScreen {
    pub fn new(columns: u16, rows: u16) -> Self {
        Self(Parser::new_with_callbacks(cells(rows), cells(columns), 0, KittyFlags::default()))
    }

    pub fn take_in(&mut self, output: &[u8]) {
        self.0.process(output);
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.0.set_size(cells(rows), cells(columns));
    }

    pub fn text(&self) -> String {
        self.0.screen().contents()
    }

    fn is_alternate(&self) -> bool {
        self.0.screen().alternate_screen()
    }

    /// A program on the main screen keeps its text and its scrollback, since the dialog gets the other one.
    pub fn before_dialog(&self) -> String {
        format!("\x18{}{PLAIN}\x1b[?25l", if self.is_alternate() { "" } else { TO_ALTERNATE })
    }

    pub fn after_dialog(&self) -> String {
        let screen = self.0.screen();
        match self.is_alternate() {
            true => screen.contents_formatted(),
            false => format!("{TO_MAIN}\x1b[?25{}", if screen.hide_cursor() { 'l' } else { 'h' }),
        }
    }

    pub fn for_shell(&self) -> String {
        let pops = "\x1b[<u".repeat(self.0.callbacks().0.len());
        format!("{pops}{}{FOR_SHELL}", if self.is_alternate() { TO_MAIN } else { "" })
    }

    /// The reverse of `for_shell`.
    pub fn for_program(&self) -> String {
        let screen = self.0.screen();
        let pushes: String =
            self.0.callbacks().0.iter().map(|flags| format!("\x1b[>{flags}u")).collect();
        // The shell's lines go into the scrollback, to make room.
        let room = if self.is_alternate() {
            TO_ALTERNATE.to_owned()
        } else {
            "\n".repeat(screen.size().0.get().into())
        };
        [room, pushes, screen.state_formatted()].concat()
    }
}
