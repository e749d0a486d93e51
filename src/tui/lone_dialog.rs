//! A dialog on a screen that is not ours, for `backstay wrap`. Its caller reads the keys and writes the frames.

use std::io;
use std::time::Instant;

use crossterm::event::{Event, KeyEvent};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::dialog::Dialog;
use super::input::{Handled, Input};
use super::keys::Action;
use crate::protocol::{Answer, Command, Confirm};

pub struct LoneDialog {
    dialog: Dialog,
    /// What the screen shows.
    drawn: Buffer,
}

impl LoneDialog {
    pub fn new(question: Confirm, last_typed: Option<Instant>) -> Self {
        let question = Confirm { takes_note: false, ..question };
        Self {
            dialog: Dialog::new(0, question, Instant::now(), last_typed),
            drawn: Buffer::default(),
        }
    }

    /// A key that came with others was pasted or is a terminal's reply, and answers nothing.
    pub fn press(&mut self, key: KeyEvent, is_alone: bool) -> Option<Answer> {
        let now = Instant::now();
        let input = match Input::read(Event::Key(key))? {
            Input::Action(Action::Up) => Input::Action(Action::LineUp),
            Input::Action(Action::Down) => Input::Action(Action::LineDown),
            Input::Action(Action::Cancel) => Input::Action(Action::Interrupt),
            other => other,
        };
        let is_letter = matches!(input, Input::Character(_));
        let is_unused =
            (is_letter && !is_alone) || self.dialog.handle(&input, now) == Handled::Passed;
        if is_letter && is_unused {
            self.dialog.wait_for_pause(now);
        }
        match self.dialog.answer()? {
            Command::Choose { key, .. } => {
                Some(Answer { allow: true, choice: Some(key), ..Answer::default() })
            }
            answer => Some(Answer {
                allow: matches!(answer, Command::Answer { allow: true, .. }),
                ..Answer::default()
            }),
        }
    }

    /// The bytes that bring the screen up to date. The first frame of each size clears it.
    pub fn frame(&mut self, columns: u16, rows: u16) -> io::Result<Vec<u8>> {
        let area = Rect::new(0, 0, columns, rows);
        let mut bytes = Vec::new();
        if self.drawn.area != area {
            self.drawn = Buffer::empty(area);
            bytes.extend(b"\x1b[2J");
        }
        let mut next = Buffer::empty(area);
        self.dialog.draw(Instant::now(), area, &mut next);
        if next != self.drawn {
            CrosstermBackend::new(&mut bytes).draw(self.drawn.diff(&next).into_iter())?;
            self.drawn = next;
        }
        Ok(bytes)
    }
}
