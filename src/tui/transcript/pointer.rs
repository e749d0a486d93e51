//! The mouse on the transcript: a click folds or unfolds, and a drag selects.

use ratatui::layout::Position;
use unicode_segmentation::UnicodeSegmentation;

use super::Transcript;
use super::place::Place;
use super::view::{Grip, View};
use crate::tui::input::Button;
use crate::tui::layout::wrap;

impl View {
    /// Gives the text of a selection that has just been made.
    pub fn point(
        &mut self,
        button: Button,
        at: Position,
        transcript: &mut Transcript,
    ) -> Option<String> {
        match button {
            Button::Pressed => {
                let under = self
                    .under(at, transcript)
                    .filter(|_| self.area.rows().any(|row| row.y == at.y));
                self.grip = under.map(|(start, end)| Grip { cell: at, start, end });
                self.marks.selection = None;
            }
            Button::Dragged => {
                let Grip { cell: from, start, end } = self.grip?;
                if at == from && self.marks.selection.is_none() {
                    return None;
                }
                if at.y <= self.area.y && at.y < from.y {
                    self.scroll(-1, transcript);
                } else if at.y >= self.area.bottom() {
                    self.scroll(1, transcript);
                }
                let under = self.under(at, transcript)?;
                self.marks.selection = Some(start.min(under.0)..end.max(under.1));
            }
            Button::Released => {
                let start = self.grip.take()?.start;
                match &self.marks.selection {
                    Some(selection) => return Some(transcript.selected_text(selection)),
                    // The gap above an entry is no part of it.
                    None if start.para == 0
                        && transcript.paras(start.entry).first()?.body.is_empty() => {}
                    None => self.toggle(start.entry, transcript),
                }
            }
        }
        None
    }

    /// The start and end of the character in a cell, or in the nearest.
    fn under(&self, at: Position, transcript: &mut Transcript) -> Option<(Place, Place)> {
        let rows = self.visible(transcript);
        let wanted = usize::from(at.y.saturating_sub(self.area.y));
        let row = wanted.min(rows.len().checked_sub(1)?);
        let place = rows[row].0;
        let paras = transcript.paras(place.entry);
        let para = paras.get(place.para)?;
        let text = para.body.text();
        let next = rows.get(row + 1).map(|row| row.0);
        let next = next.filter(|next| (next.entry, next.para) == (place.entry, place.para));
        let end = text.floor_char_boundary(next.map_or(text.len(), |next| next.offset));
        let start = text.floor_char_boundary(place.offset).min(end);
        let column = match wanted > row {
            true => usize::MAX,
            false => {
                usize::from(at.x.saturating_sub(self.area.x)).saturating_sub(para.first.width())
            }
        };
        let offset = start + wrap::fitting(&text[start..end], column);
        let length = text[offset..end].graphemes(true).next().map_or(0, str::len);
        Some((Place { offset, ..place }, Place { offset: offset + length, ..place }))
    }
}
