//! The draft at the foot of the screen, with its history and command completion.

mod field;

pub use field::{Field, Shown};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::input::{Handled, Input};
use super::keys::{self, Action, Binding};
use super::layout::{Rich, paint};
use super::theme::THEME;

const MOST_HISTORY: usize = 1000;

#[derive(Default)]
pub struct Composer {
    pub field: Field,
    /// Oldest first.
    history: Vec<String>,
    /// The history entry on show, and the draft that it displaced.
    recalled: Option<(usize, Field)>,
    columns: usize,
    /// The first row in view.
    top: usize,
}

impl Composer {
    pub fn handle(&mut self, input: &Input) -> Handled {
        match input.action() {
            Some(Action::Send) if self.field.take_backslash() => {
                return self.field.handle(&Input::Action(Action::Newline));
            }
            Some(Action::Up) => self.step(-1),
            Some(Action::Down) => self.step(1),
            Some(Action::Complete) => {
                let Some(command) = self.completions().into_iter().next() else {
                    return Handled::Passed;
                };
                self.field.set(&format!("{} ", command.word()));
            }
            _ => return self.field.handle(input),
        }
        Handled::Consumed
    }

    /// The commands that the draft could become.
    pub fn completions(&self) -> Vec<&'static Binding> {
        keys::commands(self.field.text()).collect()
    }

    /// Empties the draft into the history.
    pub fn commit(&mut self) {
        let text = self.field.text().trim_end().to_owned();
        self.field.set("");
        self.recalled = None;
        if self.history.last() != Some(&text) {
            self.history.push(text);
        }
        self.history.drain(..self.history.len().saturating_sub(MOST_HISTORY));
    }

    pub fn add_earlier(&mut self, prompts: Vec<String>) {
        if let Some((index, _)) = &mut self.recalled {
            *index += prompts.len();
        }
        self.history.splice(..0, prompts);
    }

    fn step(&mut self, rows: isize) {
        if self.field.move_rows(rows, self.columns) {
            return;
        }
        let current = self.recalled.as_ref().map_or(self.history.len(), |recalled| recalled.0);
        let Some(index) = current.checked_add_signed(rows) else { return };
        match (self.history.get(index), self.recalled.take()) {
            (Some(prompt), recalled) => {
                let draft = recalled.map_or_else(|| self.field.clone(), |recalled| recalled.1);
                self.recalled = Some((index, draft));
                self.field.set("");
                // As a paste, so that a long one folds and the next key goes on through the history.
                self.field.handle(&Input::Paste(prompt.clone()));
            }
            (None, Some((_, draft))) => self.field = draft,
            (None, None) => {}
        }
    }

    pub fn lay_out(&mut self, width: u16) -> Shown {
        self.columns = (width - gutter(width)).into();
        self.field.shown(self.columns)
    }

    /// Gives the place of the caret.
    pub fn draw(&mut self, shown: &Shown, hint: &str, area: Rect, buffer: &mut Buffer) -> Position {
        let height = usize::from(area.height).max(1);
        let row = shown.caret.0;
        self.top = self.top.min(shown.lines.len().saturating_sub(height));
        self.top = self.top.clamp((row + 1).saturating_sub(height), row);
        let gutter = gutter(area.width);
        let marks: Vec<_> = (self.top..self.top + height)
            .map(|row| match row {
                0 => Rich::new("›", THEME.accent.bold()),
                _ if row == self.top => Rich::new("↑", THEME.dim),
                _ if row + 1 == self.top + height && row + 1 < shown.lines.len() => {
                    Rich::new("↓", THEME.dim)
                }
                _ => Rich::default(),
            })
            .collect();
        paint(&marks, Rect { width: gutter, ..area }, buffer);
        let text = Rect { x: area.x + gutter, width: area.width - gutter, ..area };
        paint(shown.lines.iter().skip(self.top), text, buffer);
        if self.field.text().is_empty() {
            Rich::new(hint, THEME.dim).clipped(self.columns).paint(text, buffer);
        }
        shown.cursor(text.as_position(), self.top)
    }
}

fn gutter(width: u16) -> u16 {
    if width > 6 { 2 } else { 0 }
}
