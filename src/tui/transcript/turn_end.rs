//! The end of a turn: its three lines, and below them every name once it is unfolded.

use crate::protocol::{EndLine, Ending, Outcome, Reader, Tally};
use crate::tui::layout::{Flow, Para, Rich};
use crate::tui::theme::{PLAIN, theme};

pub struct TurnEnd {
    pub outcome: Outcome,
    pub changed: Vec<String>,
    pub tally: Tally,
}

impl TurnEnd {
    fn ending(&self) -> Ending<'_> {
        Ending { outcome: self.outcome, changed: &self.changed, tally: &self.tally }
    }

    pub fn lines(&self) -> Vec<EndLine> {
        self.ending().lines(Reader::FullScreen)
    }

    /// The names and addresses that a search finds and a copy takes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let listed = self.tally.lists().flat_map(|list| list.names);
        let reached = self.tally.hosts.iter().chain(&self.tally.serving);
        self.changed.iter().chain(listed).chain(reached).map(String::as_str)
    }

    pub fn paras(&self, unfolded: bool) -> Vec<Para> {
        let mut paras = Vec::new();
        for line in self.lines() {
            let mark = if line.is_warning {
                Rich::new("! ", theme().warning.bold())
            } else {
                Rich::blank(2)
            };
            let body = Rich::new(&line.lead, PLAIN).with(&line.aside, theme().dim);
            Para::new(mark, body, Flow::Prose).add_to(&mut paras);
        }
        if unfolded {
            for detail in self.ending().details() {
                Para::indented(4, &detail, theme().dim).add_to(&mut paras);
            }
        }
        paras
    }
}
