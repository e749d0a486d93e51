//! A box over the transcript, with a body that scrolls and a foot that stays.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::input::{Handled, Input};
use super::keys::{self, Action};
use super::layout::{Para, Rich, paint};
use super::theme::theme;
use crate::text::counted;

const WIDEST: u16 = 110;

pub struct Panel {
    title: Rich,
    border: Style,
    body: Vec<Para>,
    /// The body's lines, and the width that they are for.
    wrapped: Option<(u16, Vec<Rich>)>,
    top: usize,
    height: usize,
}

impl Panel {
    pub fn new(title: &str, border: Style, body: Vec<Para>) -> Self {
        Self {
            title: Rich::new(title, theme().strong),
            border,
            body,
            wrapped: None,
            top: 0,
            height: 1,
        }
    }

    pub fn handle(&mut self, input: &Input) -> Handled {
        let rows = match (input.action(), input.scroll(self.height)) {
            (Some(Action::Up), _) => -1,
            (Some(Action::Down), _) => 1,
            (Some(Action::Top), _) => isize::MIN,
            (Some(Action::Bottom), _) => isize::MAX,
            (_, Some(rows)) => rows,
            _ => return Handled::Passed,
        };
        self.top = self.top.saturating_add_signed(rows).min(self.last_top());
        Handled::Consumed
    }

    fn last_top(&self) -> usize {
        self.wrapped.as_ref().map_or(0, |(_, lines)| lines.len().saturating_sub(self.height.max(1)))
    }

    /// The width of the text in a panel drawn in `area`.
    pub fn columns(area: Rect) -> u16 {
        area.width.min(WIDEST) - 2 * Self::margin(area).horizontal
    }

    /// On a tiny screen the border gives its room to the text.
    fn margin(area: Rect) -> Margin {
        if area.width < 16 || area.height < 6 { Margin::new(0, 0) } else { Margin::new(2, 1) }
    }

    /// Draws at the bottom of `area`. Gives the whole box and its foot.
    pub fn draw(&mut self, foot: &[Rich], area: Rect, buffer: &mut Buffer) -> (Rect, Rect) {
        let margin = Self::margin(area);
        let columns = Self::columns(area);
        let title_fits = margin.vertical > 0 && self.title.width() <= columns.into();
        self.wrapped.take_if(|wrapped| wrapped.0 != columns);
        let (_, lines) = self.wrapped.get_or_insert_with(|| {
            let title = Para { body: self.title.clone(), ..Para::default() };
            let mut lines =
                if title_fits { Vec::new() } else { Para::lines(&[title], columns.into()) };
            lines.extend(Para::lines(&self.body, columns.into()));
            (columns, lines)
        });
        let frame_rows = usize::from(2 * margin.vertical) + 1 + foot.len();
        self.height = lines.len().min(usize::from(area.height).saturating_sub(frame_rows).max(1));
        self.top = self.top.min(lines.len() - self.height);
        let height = (self.height + frame_rows).min(area.height.into()) as u16;
        let outer = Rect::new(area.x, area.bottom() - height, area.width.min(WIDEST), height);
        Clear.render(Rect { width: area.width, ..outer }, buffer);
        let inner = outer.inner(margin);
        if margin.vertical > 0 {
            Block::bordered()
                .border_type(BorderType::Rounded)
                .border_style(self.border)
                .render(outer, buffer);
        }
        if title_fits {
            let place = Rect { x: outer.x + 1, width: outer.width - 2, ..outer };
            let reset = Style::reset();
            let title = Rich::new(" ", reset).with(self.title.text(), reset.patch(theme().strong));
            title.with(" ", reset).paint(place, buffer);
        }
        let more = more(self.top, lines.len() - self.height - self.top);
        let shown = lines[self.top..].iter().take(self.height);
        paint(shown.chain([&more]).chain(foot), inner, buffer);
        let above = (self.height + 1).min(inner.height.into()) as u16;
        (outer, Rect { y: inner.y + above, height: inner.height - above, ..inner })
    }
}

/// The row that counts the lines out of view. It is loud, since those may be the part that matters.
fn more(above: usize, below: usize) -> Rich {
    match (above, below) {
        (0, 0) => Rich::default(),
        (_, 0) => Rich::new(&format!("↑ {} above", counted(above, "line")), theme().dim),
        _ => Rich::new(&format!(" ↓ {} ", counted(below, "more line")), theme().strong.reversed())
            .with(&format!(" {} scroll", keys::up_and_down()), theme().dim),
    }
}

/// Keys with their meanings, on as few rows as hold them.
pub fn hints(keys: &[(&str, &str)], columns: usize) -> Vec<Rich> {
    let mut lines: Vec<Rich> = Vec::new();
    for (key, meaning) in keys {
        let hint = Rich::new(key, theme().accent.bold()).with(&format!(" {meaning}"), Style::new());
        match lines.last_mut() {
            Some(line) if line.width() + 3 + hint.width() <= columns => {
                line.append(&Rich::blank(3).then(&hint));
            }
            _ => lines.push(hint),
        }
    }
    lines
}
