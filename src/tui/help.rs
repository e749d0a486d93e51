//! `/help`, and the screen before the first prompt.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::input::{Handled, Input};
use super::keys::{self, Action, Binding};
use super::layout::{Flow, Para, Rich};
use super::panel::{Panel, hints};
use super::theme::{PLAIN, theme};
use crate::protocol::{Mode, Status};

const ASIDES: &str =
    "@ completes a file's name. ! runs a command in your own shell, with no sandbox.
A click folds or unfolds a block. A drag selects and copies; with shift, your terminal does.";

pub struct Help {
    panel: Panel,
    pub closed: bool,
}

impl Help {
    pub fn new(columns: u16) -> Self {
        let mut body = Vec::new();
        for (title, bindings) in keys::table::GROUPS {
            body.push(Para::indented(0, title, theme().heading));
            body.extend(table(&bindings.iter().collect::<Vec<_>>(), columns.into()));
            body.push(Para::default());
        }
        body.extend(Para::text(Rich::default(), ASIDES, theme().dim));
        Self { panel: Panel::new("Keys and commands", theme().dim, body), closed: false }
    }

    /// Typing closes it and reaches the draft.
    pub fn handle(&mut self, input: &Input) -> Handled {
        self.panel.handle(input).or(|| {
            self.closed = true;
            match input.action() {
                Some(Action::Interrupt | Action::Cancel | Action::Send) => Handled::Consumed,
                _ => Handled::Passed,
            }
        })
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Rect {
        self.panel
            .draw(
                &hints(&[(&keys::name(Action::Interrupt), "close")], area.width.into()),
                area,
                buffer,
            )
            .0
    }
}

/// Triggers beside their help, or above it where they would leave it no room.
fn table(bindings: &[&Binding], columns: usize) -> Vec<Para> {
    let name = |binding: &Binding| Rich::new(&format!("  {}", binding.label()), theme().accent);
    let widest = bindings
        .iter()
        .map(|binding| name(binding).width() + 2)
        .filter(|&width| width <= columns / 2);
    let widest = widest.max().unwrap_or(4);
    let mut paras = Vec::new();
    for binding in bindings {
        let mut name = name(binding);
        if name.width() + 2 > widest {
            paras.push(Para::new(Rich::default(), std::mem::take(&mut name), Flow::Prose));
        }
        let name = name.spread(&Rich::default(), widest);
        paras.push(Para::new(name, Rich::new(binding.help, PLAIN), Flow::Prose));
    }
    paras
}

pub fn welcome(status: Option<&Status>) -> Vec<Para> {
    let name = Rich::new("Backstay", theme().accent.bold())
        .with(concat!(" ", env!("CARGO_PKG_VERSION")), theme().dim);
    let mut paras =
        vec![Para::default(), Para::new(Rich::blank(2), name, Flow::Prose), Para::default()];
    let promise = match status {
        None => return paras,
        Some(status) if !status.contained => {
            "There is no sandbox here, so commands are not contained."
        }
        Some(status) if status.mode == Mode::Auto => {
            "Commands run at once, in a sandbox. What would leave it asks first."
        }
        Some(status) if status.mode == Mode::Cautious => {
            "Commands run in a sandbox. Edits and changes ask first."
        }
        Some(_) => "Commands run in a sandbox, and the project is read-only.",
    };
    paras.extend([Para::indented(2, promise, PLAIN), Para::default()]);
    let tips = [
        (keys::name(Action::Help), "keys and commands"),
        ("@".to_owned(), "name a file"),
        (keys::name(Action::NextMode), "change the mode"),
        (keys::name(Action::Newline), "new line"),
    ];
    for (key, meaning) in tips {
        let key = Rich::new(&format!("  {key:<10} "), PLAIN);
        paras.push(Para::new(key, Rich::new(meaning, theme().dim), Flow::Prose));
    }
    paras
}
