//! The two ways to move through the transcript by key: from block to block, and from match to match.

use ratatui::layout::Position;

use super::App;
use super::complaint::Complaint;
use super::pending::Search;
use crate::tui::input::{Handled, Input};
use crate::tui::keys::{self, Action};
use crate::tui::layout::Rich;
use crate::tui::panel::hints;
use crate::tui::theme::theme;
use crate::tui::transcript::{Place, Sought};

const LABEL: &str = "search: ";

impl App {
    pub(super) fn is_reading(&self) -> bool {
        self.search.is_some() || self.view.chosen.is_some()
    }

    pub(super) fn start_search(&mut self, query: &str) {
        self.stop_reading();
        self.search.insert(Search::default()).query.set(query);
        self.search_anew();
    }

    /// Starts to browse at the match that a search is at, or else at the last block in view.
    pub(super) fn start_browsing(&mut self) -> Result<(), Complaint> {
        let hit = self.view.marks.hit.map(|hit| hit.entry);
        self.stop_reading();
        self.view.chosen = hit.or_else(|| self.view.last_in_view(&mut self.transcript));
        self.view.chosen.map(drop).ok_or(Complaint::NothingToBrowse)
    }

    /// The view stays where it is.
    pub(super) fn stop_reading(&mut self) {
        (self.search, self.view.chosen, self.view.marks) = Default::default();
    }

    pub(super) fn reading_layer(&mut self, input: &Input) -> Handled {
        match input.action() {
            _ if !self.is_reading() => return Handled::Passed,
            Some(Action::Interrupt | Action::Cancel) => self.stop_reading(),
            Some(Action::Suspend | Action::Redraw) => return Handled::Passed,
            _ if self.view.handle_scrolling(input, &mut self.transcript) == Handled::Consumed => {}
            _ if self.search.is_some() => self.search_key(input),
            _ => self.browsing_key(input),
        }
        Handled::Consumed
    }

    fn browsing_key(&mut self, input: &Input) {
        let Some(chosen) = self.view.chosen else { return };
        match input {
            Input::Action(Action::Up) | Input::Character('k') => {
                self.view.choose_next(true, &mut self.transcript)
            }
            Input::Action(Action::Down) | Input::Character('j') => {
                self.view.choose_next(false, &mut self.transcript)
            }
            Input::Action(Action::Send | Action::Unfold) | Input::Character(' ') => {
                self.view.toggle(chosen, &mut self.transcript)
            }
            Input::Character('c') => self.offer_parts(chosen),
            Input::Action(Action::Search) | Input::Character('/') => self.start_search(""),
            Input::Action(Action::Browse) => self.stop_reading(),
            _ => {}
        }
    }

    fn search_key(&mut self, input: &Input) {
        let Some(search) = &mut self.search else { return };
        match input.action() {
            Some(Action::Up | Action::Send | Action::Search) => self.next_match(true),
            Some(Action::Down) => self.next_match(false),
            Some(Action::Browse) => {
                self.remark = self.start_browsing().err().map(|it| it.to_string())
            }
            _ if search.query.edit_line(input) => self.search_anew(),
            _ => {}
        }
    }

    fn search_anew(&mut self) {
        let Some(search) = &mut self.search else { return };
        search.sought = Sought::new(search.query.text());
        self.view.marks.sought = search.sought.as_ref().map(|sought| sought.shown.clone());
        self.view.marks.hit = None;
        search.tally.clear();
        self.transcript.reveal(None);
        self.next_match(true);
    }

    fn next_match(&mut self, backwards: bool) {
        let Some(Search { sought, tally, miss, .. }) = &mut self.search else { return };
        *miss = "";
        let Some(sought) = sought else { return };
        let from = self.view.marks.hit;
        match self.transcript.find(sought, from.unwrap_or(Place::END), backwards) {
            Some(hit) => {
                *tally = format!("{}  ", self.transcript.tally(sought, hit));
                self.view.show_hit(hit, &mut self.transcript)
            }
            None if backwards && self.transcript.is_cut() => {
                *miss = "none in what the screen keeps; /export has all"
            }
            None if from.is_none() => *miss = "no match",
            None if backwards => *miss = "no earlier match",
            None => *miss = "no later match",
        }
    }

    /// The rows that take the draft's place, and the caret within them.
    pub(super) fn reading_lines(&self, columns: usize) -> (Vec<Rich>, Option<Position>) {
        let [enter, esc, browse] =
            [Action::Send, Action::Interrupt, Action::Browse].map(keys::name);
        let steps = keys::up_and_down();
        let Some(search) = &self.search else {
            let keys =
                [(&*steps, "choose"), (&enter, "fold or unfold"), ("c", "copy"), (&esc, "back")];
            return (hints(&keys, columns), None);
        };
        let keys = [(&*steps, "earlier, later"), (&browse, "fold or copy"), (&esc, "back")];
        let mut lines = hints(&keys, columns);
        let query = search.query.shown(columns.saturating_sub(LABEL.len()));
        let caret = Position::new((LABEL.len() + query.caret.1) as u16, lines.len() as u16);
        let line = Rich::new(LABEL, theme().dim).then(&query.lines[query.caret.0]);
        lines.push(
            line.with("  ", theme().dim)
                .with(&search.tally, theme().dim)
                .with(search.miss, theme().warning),
        );
        (lines, Some(caret))
    }
}
