//! The draft at the foot of the screen, with its history and its menu.
//!
//! `Composer` is the layer, and the place to start. `field` edits the text, and also serves the
//! dialog's note and the searches. `menu` completes commands and files.
//!
//! It is our own, since folded pastes and movement by grapheme did not fit a text-area widget.

mod field;
mod menu;

use std::collections::HashSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use field::{Field, Shown};
use menu::{Menu, Word};

use super::dropped;
use super::input::{Handled, Input};
use super::keys::Action;
use super::layout::{Rich, paint};
use super::theme::theme;

const MOST_HISTORY: usize = 1000;

/// An entry of the history: a prompt, or a command for the user's own shell.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sent {
    pub text: String,
    pub is_shell: bool,
}

#[derive(Default)]
pub struct Composer {
    pub field: Field,
    pub menu: Menu,
    /// The draft is for the user's own shell. Only the `!` key starts that, never a `!` in text: a
    /// paste, an argument or a stored prompt cannot become a command.
    is_shell: bool,
    /// Oldest first.
    history: Vec<Sent>,
    /// The history entry on show, and the draft that it displaced.
    recalled: Option<(usize, Field, bool)>,
    columns: usize,
    /// The first row in view.
    top: usize,
}

impl Composer {
    pub fn is_shell(&self) -> bool {
        self.is_shell
    }

    /// For a draft that the user did not type here.
    pub fn set_message(&mut self, text: &str) {
        self.field.set(text);
        self.is_shell = false;
        self.menu.follow(None);
    }

    /// Puts text at the caret, apart from the word before it.
    pub fn insert_word(&mut self, text: &str) {
        let is_apart =
            self.field.before_caret().chars().next_back().is_none_or(char::is_whitespace);
        self.field.handle(&Input::Paste(format!("{}{text}", if is_apart { "" } else { " " })));
        self.menu.follow(None);
    }

    pub fn handle(&mut self, input: &Input) -> Handled {
        self.menu_key(input).or(|| self.edit(input))
    }

    fn menu_key(&mut self, input: &Input) -> Handled {
        let Some(word) = self.menu.word().cloned() else { return Handled::Passed };
        let chosen = self.menu.current().map(|item| item.name.clone());
        match (input.action(), chosen, word) {
            (Some(Action::Up), Some(_), _) => self.menu.step(-1),
            (Some(Action::Down), Some(_), _) => self.menu.step(1),
            (Some(Action::Interrupt), Some(_), _)
            | (Some(Action::Interrupt), _, Word::File { .. }) => self.menu.follow(None),
            (
                Some(action @ (Action::Complete | Action::Send)),
                Some(name),
                Word::Command(typed),
            ) => {
                // Among hundreds of commands, a few letters always fit some long name. That guess is only filled in.
                let is_meant = name[1..].starts_with(&typed)
                    || 2 * typed.len() > name.len()
                    || self.menu.has_moved();
                self.set_message(&format!("{name} "));
                if action == Action::Send && is_meant {
                    return Handled::Passed;
                }
            }
            // A name that is typed in full has nothing to complete.
            (Some(Action::Send), Some(path), Word::File { query, length })
                if path == query.trim_start_matches("./") && length == query.len() + 1 =>
            {
                return Handled::Passed;
            }
            (
                Some(action @ (Action::Complete | Action::Send)),
                Some(path),
                Word::File { query, length },
            ) => {
                // The first tab on a folder goes into it, and a second takes it.
                let goes_in = action == Action::Complete && path.ends_with('/') && path != query;
                let open = if path.contains(char::is_whitespace) { "\"" } else { "" };
                let close = if goes_in { "" } else { open };
                self.field.complete(length, &format!("@{open}{path}{close}"));
                if goes_in {
                    self.field.handle(&Input::Action(Action::Left));
                }
                let word = Word::at_caret(self.field.text(), self.field.before_caret());
                self.menu.follow(word.filter(|_| goes_in));
            }
            (Some(Action::Complete), None, _) if self.menu.is_searching() => {}
            _ => return Handled::Passed,
        }
        Handled::Consumed
    }

    fn edit(&mut self, input: &Input) -> Handled {
        let is_empty = self.field.text().is_empty();
        match input {
            Input::Character('!') if is_empty && !self.is_shell => self.is_shell = true,
            Input::Action(Action::Backspace | Action::Interrupt | Action::Cancel)
                if is_empty && self.is_shell =>
            {
                self.is_shell = false
            }
            Input::Action(Action::Send) if self.field.take_backslash() => {
                return self.edit(&Input::Action(Action::Newline));
            }
            Input::Paste(text)
                if !self.is_shell
                    && let Some(mentions) = dropped::attachments(text) =>
            {
                self.insert_word(&mentions)
            }
            Input::Action(Action::Up) => self.step(-1),
            Input::Action(Action::Down) => self.step(1),
            _ if self.field.handle(input) == Handled::Passed => return Handled::Passed,
            _ => {
                self.is_shell &= input.action() != Some(Action::Cancel);
                let word = Word::at_caret(self.field.text(), self.field.before_caret());
                self.menu.follow(word.filter(|_| !self.is_shell));
            }
        }
        Handled::Consumed
    }

    /// Empties the draft into the history.
    pub fn commit(&mut self) {
        let sent = Sent { text: self.field.text().trim_end().to_owned(), is_shell: self.is_shell };
        self.set_message("");
        self.recalled = None;
        if self.history.last() != Some(&sent) {
            self.history.push(sent);
        }
        self.history.drain(..self.history.len().saturating_sub(MOST_HISTORY));
    }

    pub fn add_earlier(&mut self, prompts: Vec<String>) {
        if let Some((index, ..)) = &mut self.recalled {
            *index += prompts.len();
        }
        self.history.splice(..0, prompts.into_iter().map(|text| Sent { text, is_shell: false }));
    }

    /// The history, with each entry once.
    pub fn newest_first(&self) -> Vec<Sent> {
        let mut seen = HashSet::new();
        self.history.iter().rev().filter(|sent| seen.insert(*sent)).cloned().collect()
    }

    /// Shows an entry of the history. The draft that it displaces is cut, so that it can be put
    /// back.
    pub fn recall(&mut self, sent: &Sent) {
        self.field.handle(&Input::Action(Action::Cancel));
        self.show(sent);
    }

    fn show(&mut self, sent: &Sent) {
        self.set_message("");
        // As a paste, so that a long one folds and the next key goes on through the history.
        self.field.handle(&Input::Paste(sent.text.clone()));
        self.is_shell = sent.is_shell;
    }

    fn step(&mut self, rows: isize) {
        self.menu.follow(None);
        if self.field.move_rows(rows, self.columns) {
            return;
        }
        let current = self.recalled.as_ref().map_or(self.history.len(), |recalled| recalled.0);
        let Some(index) = current.checked_add_signed(rows) else { return };
        match (self.history.get(index).cloned(), self.recalled.take()) {
            (Some(sent), recalled) => {
                let (_, draft, is_shell) =
                    recalled.unwrap_or_else(|| (index, self.field.clone(), self.is_shell));
                self.recalled = Some((index, draft, is_shell));
                self.show(&sent);
            }
            (None, Some((_, draft, is_shell))) => (self.field, self.is_shell) = (draft, is_shell),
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
                0 if self.is_shell => Rich::new("!", theme().warning.bold()),
                0 => Rich::new("›", theme().accent.bold()),
                _ if row == self.top => Rich::new("↑", theme().dim),
                _ if row + 1 == self.top + height && row + 1 < shown.lines.len() => {
                    Rich::new("↓", theme().dim)
                }
                _ => Rich::default(),
            })
            .collect();
        paint(&marks, Rect { width: gutter, ..area }, buffer);
        let text = Rect { x: area.x + gutter, width: area.width - gutter, ..area };
        paint(shown.lines.iter().skip(self.top), text, buffer);
        if self.field.text().is_empty() {
            Rich::new(hint, theme().dim).clipped(self.columns).paint(text, buffer);
        }
        shown.cursor(text.as_position(), self.top)
    }
}

fn gutter(width: u16) -> u16 {
    if width > 6 { 2 } else { 0 }
}
