//! A list in a box, which narrows as the user types.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::composer::Field;
use super::fuzzy;
use super::input::{Handled, Input};
use super::keys::{self, Action};
use super::layout::{Flow, Para, Rich};
use super::panel::{Panel, hints};
use super::theme::{PLAIN, theme};
use crate::protocol::Pick;

const MOST_ROWS: usize = 12;

pub struct Picker {
    title: String,
    options: Vec<Pick>,
    /// What enter does to an option, if it does not simply take it.
    pub verb: Option<String>,
    query: Field,
    /// The places of the options that match.
    shown: Vec<usize>,
    selected: usize,
    top: usize,
    /// Set when the user is done: what they took, if anything.
    pub outcome: Option<Option<usize>>,
}

impl Picker {
    pub fn new(title: String, options: Vec<Pick>) -> Self {
        let shown = (0..options.len()).collect();
        Self {
            title,
            options,
            verb: None,
            query: Field::default(),
            shown,
            selected: 0,
            top: 0,
            outcome: None,
        }
    }

    pub fn select(&mut self, option: usize) {
        self.selected = option;
    }

    /// The place of the option under the pointer.
    pub fn current(&self) -> Option<usize> {
        self.shown.get(self.selected).copied()
    }

    /// It takes every input but a suspend or a redraw.
    pub fn handle(&mut self, input: &Input) -> Handled {
        let mut step = |rows| {
            self.selected =
                self.selected.saturating_add_signed(rows).min(self.shown.len().saturating_sub(1))
        };
        match (input.action(), input.scroll(MOST_ROWS)) {
            (Some(Action::Suspend | Action::Redraw), _) => return Handled::Passed,
            (Some(Action::Interrupt | Action::Cancel), _) => self.outcome = Some(None),
            (Some(Action::Send), _) => self.outcome = self.current().map(Some),
            (Some(Action::Up), _) => step(-1),
            (Some(Action::Down | Action::Complete | Action::History), _) => step(1),
            (_, Some(rows)) => step(rows),
            _ if self.query.edit_line(input) => self.narrow(),
            _ => {}
        }
        Handled::Consumed
    }

    /// Nearly any letters can be picked out of a long text, so there only whole words count.
    fn narrow(&mut self) {
        let query = self.query.text();
        self.shown = fuzzy::rank(query, self.options.iter().map(|option| option.label.as_str()));
        let words = query.to_lowercase();
        for (at, option) in self.options.iter().enumerate() {
            let hidden = option.hidden.to_lowercase();
            if words.split_whitespace().all(|word| hidden.contains(word))
                && !self.shown.contains(&at)
            {
                self.shown.push(at);
            }
        }
        self.selected = 0;
        self.top = 0;
    }

    /// Gives the box, and the caret.
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> (Rect, Position) {
        let columns = usize::from(Panel::columns(area));
        let query = self.query.shown(columns.saturating_sub(8));
        let mut foot = vec![Rich::new("search: ", theme().dim).then(&query.lines[query.caret.0])];
        let count =
            format!("{} of {}", (self.selected + 1).min(self.shown.len()), self.shown.len());
        let [enter, esc] = [Action::Send, Action::Interrupt].map(keys::name);
        let steps = keys::up_and_down();
        let verb = self.verb.as_deref().unwrap_or("take");
        foot.extend(hints(&[(&steps, &count), (&enter, verb), (&esc, "cancel")], columns));
        let rows = MOST_ROWS.min(usize::from(area.height).saturating_sub(foot.len() + 3)).max(1);
        self.top = self.top.clamp((self.selected + 1).saturating_sub(rows), self.selected);
        let row = |(at, option): (usize, &usize)| {
            let Pick { label, detail, .. } = &self.options[*option];
            let (mark, style) =
                if at == self.selected { ("› ", theme().strong) } else { ("  ", PLAIN) };
            let detail = Rich::exact(detail, theme().dim).clipped(columns / 2);
            let label = Rich::new(mark, theme().accent.bold()).then(&Rich::exact(label, style));
            let line =
                label.clipped(columns.saturating_sub(detail.width() + 2)).spread(&detail, columns);
            Para::new(Rich::default(), line, Flow::Clipped)
        };
        let mut body: Vec<Para> =
            self.shown.iter().enumerate().skip(self.top).take(rows).map(row).collect();
        body.extend(
            self.shown.is_empty().then(|| Para::indented(2, "nothing matches", theme().dim)),
        );
        // The box keeps its height, so that the search line does not jump.
        body.resize_with(rows.min(self.options.len()).max(1), Para::default);
        let (covered, foot) =
            Panel::new(&self.title, theme().accent, body).draw(&foot, area, buffer);
        (covered, Position::new(foot.x.saturating_add(8 + query.caret.1 as u16), foot.y))
    }
}
