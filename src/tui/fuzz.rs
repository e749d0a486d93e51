//! The fuzz target for text on the screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::layout::{Para, Rich, markdown, output, paint};
use crate::text::is_disguise;

/// As an answer and as output, at any width, no cell holds a control or bidi character.
pub fn text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let columns = 1 + bytes.len() % 60;
    let mut paras = markdown::paras(&text, 2, Style::new());
    paras.extend(Para::text(Rich::blank(2), &output::settled(&text), Style::new()));
    let lines = Para::lines(&paras, columns);
    let area = Rect::new(0, 0, columns as u16, lines.len().min(500) as u16);
    let mut buffer = Buffer::empty(area);
    paint(&lines, area, &mut buffer);
    for cell in buffer.content {
        assert!(!cell.symbol().contains(|c: char| is_disguise(c) || c.is_control()), "{cell:?}");
    }
}
