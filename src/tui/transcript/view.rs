//! The window on the transcript. It walks out from one place, so its work grows with the height of
//! the screen and not with the length of the conversation.

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};

use super::Transcript;
use crate::tui::input::{Handled, Input};
use crate::tui::keys::Action;
use crate::tui::layout::{Rich, paint};

/// A place in the source text, which is the same place at any width.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    entry: usize,
    para: usize,
    offset: usize,
}

const END: Place = Place { entry: usize::MAX, para: 0, offset: 0 };

#[derive(Default)]
pub struct View {
    /// What the top row holds. `None` follows the end.
    anchor: Option<Place>,
    size: Size,
}

impl View {
    pub fn is_scrolled(&self) -> bool {
        self.anchor.is_some()
    }

    pub fn follow(&mut self) {
        self.anchor = None;
    }

    pub fn handle(&mut self, input: &Input, transcript: &mut Transcript) -> Handled {
        match (input.action(), input.scroll(self.size.height.into())) {
            (Some(Action::Top), _) => self.settle(Place::default(), transcript),
            (Some(Action::Bottom), _) => self.follow(),
            (Some(Action::Unfold), _) => transcript.toggle_folds(),
            (_, Some(rows)) => self.scroll(rows, transcript),
            _ => return Handled::Passed,
        }
        Handled::Consumed
    }

    pub fn draw(&mut self, transcript: &mut Transcript, area: Rect, buffer: &mut Buffer) {
        self.size = area.as_size();
        let rows = self.visible(transcript);
        paint(rows.iter().map(|row| &row.1), area, buffer);
        if let (Some((top, _)), Some((bottom, _))) = (rows.first(), rows.last()) {
            let near = top.entry.saturating_sub(1)..=bottom.entry + 1;
            transcript.laid_out.retain(|number, _| near.contains(number));
        }
    }

    /// The rows that the transcript would fill in `area`.
    pub fn height_within(&mut self, transcript: &mut Transcript, area: Rect) -> usize {
        self.size = area.as_size();
        self.visible(transcript).len()
    }

    fn visible(&self, transcript: &mut Transcript) -> Vec<(Place, Rich)> {
        let height = self.size.height.into();
        let anchored = self.anchor.map(|anchor| self.rows_from(anchor, height, transcript));
        anchored
            .filter(|rows| rows.len() == height)
            .unwrap_or_else(|| self.rows_before(END, height, transcript))
    }

    fn scroll(&mut self, rows: isize, transcript: &mut Transcript) {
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
        let height = usize::from(self.size.height);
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
                for row in content.rows(self.size.width.into()) {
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
                for row in content.rows(self.size.width.into()).into_iter().rev() {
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
