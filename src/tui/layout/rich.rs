//! One line of styled text. Everything on screen is built from it, and it is inert by construction.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;

use super::wrap;
use crate::text::inert;
use crate::tui::theme::PLAIN;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rich {
    text: String,
    /// Where each stretch ends, and its style.
    runs: Vec<(usize, Style)>,
}

impl Rich {
    pub fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub fn blank(columns: usize) -> Self {
        Self::new(&" ".repeat(columns), PLAIN)
    }

    /// For a command or a path: also names the joiners, fillers and odd spaces that prose may keep.
    pub fn exact(text: &str, style: Style) -> Self {
        let mut shown = String::with_capacity(text.len());
        for grapheme in text.graphemes(true) {
            let unseen = !grapheme.is_ascii() && wrap::width(grapheme) == 0;
            for character in grapheme.chars() {
                if unseen || is_faint(character) {
                    shown.push_str(&format!("<U+{:04X}>", u32::from(character)));
                } else {
                    shown.push(character);
                }
            }
        }
        Self::new(&shown, style)
    }

    pub fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub fn push(&mut self, text: &str, style: Style) {
        let text = inert(text);
        if text.contains(['\t', '\n']) {
            self.push_inert(&text.replace('\t', "    ").replace('\n', "␊"), style);
        } else {
            self.push_inert(&text, style);
        }
    }

    fn push_inert(&mut self, text: &str, style: Style) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            _ if text.is_empty() => {}
            Some((end, last)) if *last == style => *end = self.text.len(),
            _ => self.runs.push((self.text.len(), style)),
        }
    }

    pub fn append(&mut self, other: &Self) {
        for (text, style) in other.stretches(0..other.text.len()) {
            self.push_inert(text, style);
        }
    }

    pub fn then(mut self, other: &Self) -> Self {
        self.append(other);
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn width(&self) -> usize {
        wrap::width(&self.text)
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let mut part = Self::default();
        for (text, style) in self.stretches(range) {
            part.push_inert(text, style);
        }
        part
    }

    /// At most `columns` wide, ending in `…` when something is cut.
    pub fn clipped(&self, columns: usize) -> Self {
        if wrap::fitting(&self.text, columns) == self.text.len() {
            return self.clone();
        }
        let Some(room) = columns.checked_sub(1) else { return Self::default() };
        let part = self.slice(0..wrap::fitting(&self.text, room));
        let style = part.runs.last().map_or(PLAIN, |run| run.1);
        part.with("…", style)
    }

    /// Like `clipped`, but it keeps the end.
    pub fn clipped_at_start(&self, columns: usize) -> Self {
        let Some(excess @ 1..) = self.width().checked_sub(columns) else { return self.clone() };
        // One more for the mark, and one in case the cut falls within a wide character.
        let rest = self.slice(wrap::fitting(&self.text, excess + 2)..self.text.len());
        Self::new("…", rest.runs.first().map_or(PLAIN, |run| run.1)).then(&rest)
    }

    pub fn restyled(mut self, change: impl Fn(Style) -> Style) -> Self {
        self.runs.iter_mut().for_each(|run| run.1 = change(run.1));
        self
    }

    /// With `style` laid over `parts`, which are in order and apart.
    pub fn marked(&self, parts: &[Range<usize>], style: Style) -> Self {
        let mut marked = Self::default();
        let mut done = 0;
        for part in parts {
            marked.append(&self.slice(done..part.start));
            marked.append(&self.slice(part.clone()).restyled(|own| own.patch(style)));
            done = part.end;
        }
        marked.then(&self.slice(done..self.text.len()))
    }

    /// `right` ends at column `columns`, if there is room.
    pub fn spread(self, right: &Self, columns: usize) -> Self {
        let gap = columns.saturating_sub(self.width() + right.width());
        self.then(&Self::blank(gap)).then(right)
    }

    /// Draws on the first row of `area`.
    pub fn paint(&self, area: Rect, buffer: &mut Buffer) {
        let area = area.intersection(buffer.area);
        if area.is_empty() {
            return;
        }
        // By grapheme and not by run: a change of style inside a grapheme must not change its width.
        let mut x = usize::from(area.x);
        let mut run = 0;
        for (at, grapheme) in self.text.grapheme_indices(true) {
            let width = wrap::width(grapheme);
            if x + width > usize::from(area.right()) {
                break;
            }
            while self.runs[run].0 <= at {
                run += 1;
            }
            if width > 0 {
                buffer.set_stringn(x as u16, area.y, grapheme, width, self.runs[run].1);
            }
            x += width;
        }
    }

    fn stretches(&self, range: Range<usize>) -> impl Iterator<Item = (&str, Style)> {
        let mut start = range.start;
        let first = self.runs.partition_point(|run| run.0 <= start);
        self.runs[first..].iter().map_while(move |&(end, style)| {
            let stretch = start..end.min(range.end);
            start = end;
            (stretch.start < stretch.end).then(|| (&self.text[stretch], style))
        })
    }
}

fn is_faint(character: char) -> bool {
    matches!(character,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{200c}' | '\u{200d}' | '\u{2800}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}'
    ) || (character.is_whitespace() && !character.is_ascii())
}
