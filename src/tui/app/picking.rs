//! The lists that the picker shows, and what taking a row of each does.

use super::complaint::Complaint;
use super::pending::Purpose;
use super::{App, Effect};
use crate::problem::Problem;
use crate::protocol::{Command, Pick};
use crate::text::counted;
use crate::tui::input::{Handled, Input};
use crate::tui::picker::Picker;
use crate::tui::theme::{Theme, theme};

/// How many bytes of a long text make its row.
const LABEL_BYTES: usize = 300;

fn row(text: &str, detail: &str) -> Pick {
    let label = text[..text.floor_char_boundary(LABEL_BYTES)].trim().replace('\n', " ↵ ");
    Pick { label, detail: detail.to_owned(), hidden: text.to_owned() }
}

impl App {
    pub(super) fn open_picker(&mut self, purpose: Purpose, picker: Picker) {
        self.close_picker();
        self.help = None;
        self.picker = Some((purpose, picker));
    }

    /// Closes the picker, and takes back any preview of a theme.
    pub(super) fn close_picker(&mut self) -> Option<Purpose> {
        let (purpose, _) = self.picker.take()?;
        if let Purpose::Theme { before, .. } = &purpose {
            before.adopt();
            self.transcript.forget_layout();
        }
        Some(purpose)
    }

    pub(super) fn core_is_picking(&self) -> bool {
        matches!(self.picker, Some((Purpose::Question(_), _)))
    }

    pub(super) fn picker_layer(&mut self, input: &Input) -> Handled {
        let Some((purpose, picker)) = &mut self.picker else { return Handled::Passed };
        let handled = picker.handle(input);
        if let Purpose::Theme { themes, before } = purpose {
            let shown = picker.current().and_then(|at| themes[at].1.as_ref().ok());
            shown.unwrap_or(before).adopt();
            self.transcript.forget_layout();
        }
        let Some(outcome) = picker.outcome else { return handled };
        match (self.close_picker(), outcome) {
            (Some(Purpose::Question(question)), Some(option)) => {
                self.send(Command::Pick { question, option })
            }
            (Some(Purpose::Question(question)), None) => {
                self.send(Command::Answer { question, allow: false, note: None })
            }
            (Some(Purpose::History(sent)), Some(at)) => self.composer.recall(&sent[at]),
            (Some(Purpose::Copy(mut parts)), Some(at)) => {
                let (what, text) = parts.swap_remove(at);
                self.copy(what, text);
            }
            (Some(Purpose::Theme { mut themes, .. }), Some(at)) => {
                self.effects.push_back(Effect::ChooseTheme(themes.swap_remove(at).0))
            }
            _ => {}
        }
        handled
    }

    pub(super) fn offer_history(&mut self) -> Result<(), Complaint> {
        let sent = self.composer.newest_first();
        if sent.is_empty() {
            return Err(Complaint::NoEarlierPrompt);
        }
        let rows = sent.iter().map(|it| row(&it.text, if it.is_shell { "your shell" } else { "" }));
        let picker = Picker::new("Earlier prompts".into(), rows.collect());
        self.open_picker(Purpose::History(sent), picker);
        Ok(())
    }

    /// Copies an entry, or asks which part of it.
    pub(super) fn offer_parts(&mut self, number: usize) {
        let mut parts =
            self.transcript.entry(number).map(|entry| entry.parts()).unwrap_or_default();
        if parts.len() > 1 {
            let rows = parts.iter().map(|(name, text)| row(text, name)).collect();
            self.open_picker(Purpose::Copy(parts), Picker::new("Copy which part?".into(), rows));
        } else if let Some((what, text)) = parts.pop() {
            self.copy(what, text);
        }
    }

    pub(super) fn copy(&mut self, what: &str, text: String) {
        // A terminal never says whether it obeyed.
        let size = counted(text.chars().count(), "character");
        self.remark = Some(format!("asked the terminal to copy the {what} ({size})"));
        self.effects.push_back(Effect::Copy(text));
    }

    /// The row under the pointer is in force until the picker closes.
    pub fn offer_themes(&mut self, themes: Vec<(String, Result<Theme, Problem>)>, current: &str) {
        let rows = themes.iter().map(|(name, theme)| match theme {
            Ok(_) => row(name, if name == current { "in use" } else { "" }),
            Err(_) => row(name, "does not load; take it to see why"),
        });
        let mut picker = Picker::new("Theme".into(), rows.collect());
        picker.select(themes.iter().position(|theme| theme.0 == current).unwrap_or(0));
        self.open_picker(Purpose::Theme { themes, before: Box::new(theme()) }, picker);
    }
}
