//! What is highlighted in the transcript: the matches of a search, and the mouse's selection.

use std::borrow::Cow;
use std::ops::Range;

use regex::Regex;

use super::Transcript;
use super::place::Place;
use crate::tui::layout::{Flow, Para};
use crate::tui::theme::theme;

#[derive(Default)]
pub struct Marks {
    pub sought: Option<Regex>,
    /// The match that the search is at.
    pub hit: Option<Place>,
    pub selection: Option<Range<Place>>,
}

impl Marks {
    /// `start` is the para's own place.
    pub fn on<'a>(&self, para: &'a Para, start: Place) -> Cow<'a, Para> {
        let selected = self.selection.as_ref().and_then(|it| part_within(it, para, start));
        if self.sought.is_none() && selected.is_none() {
            return Cow::Borrowed(para);
        }
        let mut para = para.clone();
        let is_table = matches!(para.flow, Flow::Table(_));
        for text in para.texts_mut() {
            let found = self.sought.iter().flat_map(|sought| sought.find_iter(text.text()));
            let found: Vec<_> = found.map(|found| found.range()).collect();
            let is_hit = |part: &&Range<usize>| {
                self.hit == Some(Place { offset: if is_table { 0 } else { part.start }, ..start })
            };
            let hits: Vec<_> = found.iter().filter(is_hit).cloned().collect();
            *text = text.marked(&found, theme().found).marked(&hits, theme().found.reversed());
            if let Some(part) = &selected {
                let part = if is_table { 0..text.text().len() } else { part.clone() };
                *text = text.marked(&[part], theme().selection);
            }
        }
        Cow::Owned(para)
    }
}

/// The bytes of the para's body that lie in the selection, if it reaches the para.
fn part_within(selection: &Range<Place>, para: &Para, start: Place) -> Option<Range<usize>> {
    let text = para.body.text();
    let offset = |place: Place| match (Place { offset: 0, ..place }).cmp(&start) {
        std::cmp::Ordering::Less => 0,
        std::cmp::Ordering::Equal => text.floor_char_boundary(place.offset),
        std::cmp::Ordering::Greater => text.len(),
    };
    (start <= selection.end && Place { offset: 0, ..selection.start } <= start)
        .then(|| offset(selection.start)..offset(selection.end))
}

impl Transcript {
    /// Without the gutters, and without the breaks that only wrapping made.
    pub fn selected_text(&mut self, selection: &Range<Place>) -> String {
        let mut lines = Vec::new();
        for entry in selection.start.entry..=selection.end.entry {
            for (at, para) in self.paras(entry).iter().enumerate() {
                let start = Place { entry, para: at, offset: 0 };
                let Some(part) = part_within(selection, para, start) else { continue };
                let gutter = para.first.text().trim_start();
                let is_item = part.start == 0 && (gutter.ends_with("• ") || gutter.ends_with(". "));
                lines.push(match &para.flow {
                    Flow::Table(row) => row.text(),
                    _ => [if is_item { gutter } else { "" }, &para.body.text()[part]].concat(),
                });
            }
        }
        lines.join("\n").trim_matches('\n').to_owned()
    }
}
