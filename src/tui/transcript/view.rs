//! The window on the transcript. It walks out from one place, so its work grows with the height of
//! the screen and not with the length of the conversation.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::Transcript;
use super::marks::Marks;
use super::place::Place;
use crate::tui::input::{Handled, Input};
use crate::tui::keys::Action;
use crate::tui::layout::{Para, Rich, Row, paint};
use crate::tui::theme::theme;

#[derive(Default)]
pub struct View {
    /// What the top row holds. `None` follows the end.
    anchor: Option<Place>,
    pub(super) area: Rect,
    pub marks: Marks,
    /// The entry that keys act on.
    pub chosen: Option<usize>,
    pub(super) grip: Option<Grip>,
}

impl View {
    pub fn is_scrolled(&self) -> bool {
        self.anchor.is_some()
    }

    pub fn follow(&mut self) {
        self.anchor = None;
    }

    pub fn handle(&mut self, input: &Input, transcript: &mut Transcript) -> Handled {
        if input.action() == Some(Action::Unfold) {
            transcript.toggle_folds();
            return Handled::Consumed;
        }
        self.handle_scrolling(input, transcript)
    }

    pub fn handle_scrolling(&mut self, input: &Input, transcript: &mut Transcript) -> Handled {
        match (input.action(), input.scroll(self.area.height.into())) {
            (Some(Action::Top), _) => self.settle(Place::default(), transcript),
            (Some(Action::Bottom), _) => self.follow(),
            (_, Some(rows)) => self.scroll(rows, transcript),
            _ => return Handled::Passed,
        }
        Handled::Consumed
    }

    /// Folds or unfolds one entry, whose first row stays in view.
    pub fn toggle(&mut self, entry: usize, transcript: &mut Transcript) {
        let Some(&(top, _)) = self.visible(transcript).first() else { return };
        if transcript.entry(entry).is_some_and(|entry| entry.can_fold()) {
            transcript.toggle_fold(entry);
            self.settle(top.min(Place::of(entry)), transcript);
            self.bring_into_view(Place::of(entry), transcript);
        }
    }

    pub fn last_in_view(&self, transcript: &mut Transcript) -> Option<usize> {
        let bottom = self.visible(transcript).last()?.0.entry;
        transcript.block_beside(bottom + 1, true)
    }

    /// Chooses the neighbour of the chosen entry, or one in view if that has been scrolled away.
    pub fn choose_next(&mut self, backwards: bool, transcript: &mut Transcript) {
        let rows = self.visible(transcript);
        let (Some(chosen), Some(top), Some(bottom)) = (self.chosen, rows.first(), rows.last())
        else {
            return;
        };
        let nearest = chosen.clamp(top.0.entry, bottom.0.entry);
        if nearest != chosen {
            self.chosen = Some(nearest);
        } else if let Some(next) = transcript.block_beside(chosen, backwards) {
            self.chosen = Some(next);
            self.bring_into_view(Place::of(next), transcript);
        }
    }

    pub fn show_hit(&mut self, hit: Place, transcript: &mut Transcript) {
        self.marks.hit = Some(hit);
        self.bring_into_view(hit, transcript);
    }

    /// If its row and the next are not in view, puts it a third of the way down.
    fn bring_into_view(&mut self, place: Place, transcript: &mut Transcript) {
        let rows = self.visible(transcript);
        let (Some(top), Some(bottom)) = (rows.first(), rows.last()) else { return };
        if place < top.0 || (place >= bottom.0 && self.is_scrolled()) {
            let above = self.rows_before(place, usize::from(self.area.height / 3), transcript);
            self.settle(above.first().map_or(place, |row| row.0), transcript);
        }
    }

    pub fn draw(&mut self, transcript: &mut Transcript, area: Rect, buffer: &mut Buffer) {
        self.area = area;
        let rows = self.visible(transcript);
        paint(rows.iter().map(|row| &row.1), area, buffer);
        self.mark_chosen(&rows, buffer);
        if let (Some((top, _)), Some((bottom, _))) = (rows.first(), rows.last()) {
            let near = top.entry.saturating_sub(1)..=bottom.entry + 1;
            transcript.laid_out.retain(|number, _| near.contains(number));
        }
    }

    /// A bar in the margin, or over the first column where there is none.
    fn mark_chosen(&self, rows: &[(Place, Rich)], buffer: &mut Buffer) {
        for ((place, line), row) in rows.iter().zip(self.area.rows()) {
            if Some(place.entry) == self.chosen && !(place.para == 0 && line.is_empty()) {
                let margin = Rect { x: row.x.saturating_sub(1), ..row };
                Rich::new("▌", theme().accent).paint(margin, buffer);
            }
        }
    }

    fn rows(&self, content: &Para, entry: usize, para: usize) -> Vec<Row> {
        self.marks.on(content, Place { entry, para, offset: 0 }).rows(self.area.width.into())
    }

    /// The rows that the transcript would fill in `area`.
    pub fn height_within(&mut self, transcript: &mut Transcript, area: Rect) -> usize {
        self.area = area;
        self.visible(transcript).len()
    }

    pub(super) fn visible(&self, transcript: &mut Transcript) -> Vec<(Place, Rich)> {
        let height = self.area.height.into();
        let anchored = self.anchor.map(|anchor| self.rows_from(anchor, height, transcript));
        anchored
            .filter(|rows| rows.len() == height)
            .unwrap_or_else(|| self.rows_before(Place::END, height, transcript))
    }

    pub(super) fn scroll(&mut self, rows: isize, transcript: &mut Transcript) {
        let Some(&(top, _)) = self.visible(transcript).first() else { return };
        let target = if rows < 0 {
            self.rows_before(top, rows.unsigned_abs(), transcript).into_iter().next()
        } else {
            self.rows_from(top, rows.unsigned_abs() + 1, transcript).pop()
        };
        self.settle(target.map_or(top, |row| row.0), transcript);
    }

    /// Anchors at `top`, or follows again when the end is in view from there.
    fn settle(&mut self, top: Place, transcript: &mut Transcript) {
        let height = usize::from(self.area.height);
        self.anchor = (self.rows_from(top, height + 1, transcript).len() > height).then_some(top);
    }

    /// Up to `wanted` rows, from the one that holds `start`.
    fn rows_from(
        &self,
        start: Place,
        wanted: usize,
        transcript: &mut Transcript,
    ) -> Vec<(Place, Rich)> {
        let mut found = Vec::new();
        let numbers = transcript.numbers();
        'walk: for entry in start.entry.max(numbers.start)..numbers.end {
            let paras = transcript.paras(entry);
            // A fold may have taken the para away.
            let first = if entry == start.entry {
                start.para.min(paras.len().saturating_sub(1))
            } else {
                0
            };
            for (para, content) in paras.iter().enumerate().skip(first) {
                for row in self.rows(content, entry, para) {
                    let place = Place { entry, para, offset: row.offset };
                    if place <= start {
                        found.clear();
                    } else if found.len() >= wanted {
                        break 'walk;
                    }
                    found.push((place, row.line));
                }
            }
        }
        found.truncate(wanted);
        found
    }

    /// Up to `wanted` rows that end just above `end`, top first.
    fn rows_before(
        &self,
        end: Place,
        wanted: usize,
        transcript: &mut Transcript,
    ) -> Vec<(Place, Rich)> {
        let mut found = Vec::new();
        let numbers = transcript.numbers();
        'walk: for entry in (numbers.start..numbers.end.min(end.entry.saturating_add(1))).rev() {
            let paras = transcript.paras(entry);
            let count = if entry == end.entry { end.para + 1 } else { paras.len() };
            for (para, content) in paras.iter().enumerate().take(count).rev() {
                for row in self.rows(content, entry, para).into_iter().rev() {
                    let place = Place { entry, para, offset: row.offset };
                    if found.len() == wanted {
                        break 'walk;
                    } else if place < end {
                        found.push((place, row.line));
                    }
                }
            }
        }
        found.reverse();
        found
    }
}

/// Where the mouse button went down: the cell, and the start and end of its character.
#[derive(Clone, Copy)]
pub(super) struct Grip {
    pub cell: Position,
    pub start: Place,
    pub end: Place,
}
