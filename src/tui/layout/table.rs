//! Markdown tables: columns that share the width, or labelled lines when they cannot.

use std::rc::Rc;

use pulldown_cmark::Alignment;

use super::rich::Rich;
use super::wrap;
use crate::tui::theme::theme;

const GAP: usize = 2;
/// A column is not squeezed below this.
const NARROWEST: usize = 10;

struct Column {
    title: Rich,
    width: usize,
    alignment: Alignment,
}

#[derive(Clone)]
pub struct TableRow {
    columns: Rc<[Column]>,
    pub cells: Vec<Rich>,
    is_head: bool,
}

/// The first of `rows` is the head.
pub fn table(rows: Vec<Vec<Rich>>, alignments: &[Alignment]) -> Vec<TableRow> {
    let column = |(index, &alignment): (usize, &Alignment)| {
        let cells = || rows.iter().filter_map(|row| row.get(index));
        let width = cells().map(Rich::width).max().unwrap_or(0).max(1);
        Column { title: cells().next().cloned().unwrap_or_default(), width, alignment }
    };
    let columns: Rc<[Column]> = alignments.iter().enumerate().map(column).collect();
    let row = |(index, cells)| TableRow { columns: columns.clone(), cells, is_head: index == 0 };
    rows.into_iter().enumerate().map(row).collect()
}

impl TableRow {
    /// With a tab between cells.
    pub fn text(&self) -> String {
        self.cells.iter().map(Rich::text).collect::<Vec<_>>().join("\t")
    }

    /// Never empty.
    pub fn lines(&self, room: usize) -> Vec<Rich> {
        let Some(widths) = self.widths(room) else { return self.stacked(room) };
        let cells: Vec<_> =
            self.cells.iter().zip(&widths).map(|(cell, &width)| wrapped(cell, width)).collect();
        let mut lines = vec![Rich::default(); cells.iter().map(Vec::len).max().unwrap_or(1)];
        let mut rule = Rich::default();
        let mut left = 0;
        for ((parts, &width), column) in cells.iter().zip(&widths).zip(self.columns.iter()) {
            for (line, part) in lines.iter_mut().zip(parts) {
                let spare = width.saturating_sub(part.width());
                let lead = match column.alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                line.append(&Rich::blank((left + lead).saturating_sub(line.width())).then(part));
            }
            rule = rule.spread(&Rich::new(&"─".repeat(width), theme().dim), left + width);
            left += width + GAP;
        }
        lines.extend(self.is_head.then_some(rule));
        lines
    }

    /// Caps the widest columns until all fit.
    fn widths(&self, room: usize) -> Option<Vec<usize>> {
        let room = room.checked_sub(GAP * self.columns.len().saturating_sub(1))?;
        let capped = |cap: usize| self.columns.iter().map(move |column| column.width.min(cap));
        let cap =
            (NARROWEST..=room.max(NARROWEST)).rfind(|&cap| capped(cap).sum::<usize>() <= room)?;
        Some(capped(cap).collect())
    }

    fn stacked(&self, room: usize) -> Vec<Rich> {
        if self.is_head {
            let titles = self.cells.iter().map(Rich::text).collect::<Vec<_>>().join(" · ");
            return wrapped(&Rich::new(&titles, theme().strong), room);
        }
        let labelled = self.columns.iter().zip(&self.cells).flat_map(|(column, cell)| {
            wrapped(
                &Rich::new(column.title.text(), theme().dim).with(": ", theme().dim).then(cell),
                room,
            )
        });
        std::iter::once(Rich::default()).chain(labelled).collect()
    }
}

fn wrapped(text: &Rich, width: usize) -> Vec<Rich> {
    wrap::prose(text.text(), width).into_iter().map(|part| text.slice(part)).collect()
}
