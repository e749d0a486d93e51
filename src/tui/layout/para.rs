//! A logical line with its gutter, and how it becomes rows at some width.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::rich::Rich;
use super::table::TableRow;
use super::wrap;
use crate::tui::theme::theme;

/// With less room than this beside the gutter, the gutter gives way.
const LEAST_ROOM: usize = 6;
/// Longer lines are split, so that wrapping what is in view stays cheap.
const LONGEST: usize = 8 * 1024;

/// A logical line. `first` is the gutter of its first row, such as a bullet.
#[derive(Clone, Default)]
pub struct Para {
    pub first: Rich,
    /// The gutter of the later rows, as wide as `first`.
    pub rest: Rich,
    pub body: Rich,
    /// Sits at the right edge of the last row, or below it.
    pub right: Rich,
    pub flow: Flow,
}

/// How a para's body fills its rows.
#[derive(Clone, Default)]
pub enum Flow {
    #[default]
    Prose,
    /// Every space is kept.
    Verbatim,
    /// One row, cut with `…`.
    Clipped,
    Rule,
    Table(TableRow),
}

/// One screen row of a wrapped para.
pub struct Row {
    /// Where in the body the row starts: a place that means the same at any width.
    pub offset: usize,
    pub line: Rich,
}

impl Para {
    pub fn new(first: Rich, body: Rich, flow: Flow) -> Self {
        Self { rest: Rich::blank(first.width()), first, body, right: Rich::default(), flow }
    }

    pub fn indented(columns: usize, text: &str, style: Style) -> Self {
        Self::new(Rich::blank(columns), Rich::new(text, style), Flow::Prose)
    }

    /// A para for each line, with `mark` before the first.
    pub fn marked(mark: Rich, lines: impl Iterator<Item = Rich>, flow: Flow) -> Vec<Self> {
        let mut paras = Vec::new();
        let blank = Rich::blank(mark.width());
        for line in lines {
            let gutter = if paras.is_empty() { &mark } else { &blank };
            Self::new(gutter.clone(), line, flow.clone()).add_to(&mut paras);
        }
        paras
    }

    pub fn text(mark: Rich, text: &str, style: Style) -> Vec<Self> {
        Self::marked(mark, text.lines().map(|line| Rich::new(line, style)), Flow::Prose)
    }

    pub fn add_to(mut self, paras: &mut Vec<Self>) {
        if self.body.text().len() <= LONGEST || matches!(self.flow, Flow::Clipped) {
            return paras.push(self);
        }
        let body = std::mem::take(&mut self.body);
        for part in wrap::keeping_spaces(body.text(), LONGEST) {
            paras.push(Self { body: body.slice(part), ..self.clone() });
            self.first = self.rest.clone();
        }
    }

    /// Its body, or a table's cells.
    pub fn texts_mut(&mut self) -> &mut [Rich] {
        match &mut self.flow {
            Flow::Table(row) => &mut row.cells,
            _ => std::slice::from_mut(&mut self.body),
        }
    }

    /// Never empty.
    pub fn rows(&self, columns: usize) -> Vec<Row> {
        let gutter = self.first.width();
        if gutter > 0 && columns < gutter + LEAST_ROOM {
            let indent = self.first.text().len() - self.first.text().trim_start().len();
            let body = self.first.slice(indent..self.first.text().len()).then(&self.body);
            let right = self.right.clone();
            let flow = self.flow.clone();
            return Self { body, right, flow, ..Self::default() }.rows(columns);
        }
        let room = columns - gutter;
        let mut rows = self.body_rows(room);
        self.add_right(&mut rows, room);
        for (index, row) in rows.iter_mut().enumerate() {
            row.line = if index == 0 { &self.first } else { &self.rest }.clone().then(&row.line);
        }
        rows
    }

    fn body_rows(&self, room: usize) -> Vec<Row> {
        let single = |line| vec![Row { offset: 0, line }];
        let parts = match &self.flow {
            Flow::Prose => wrap::prose(self.body.text(), room),
            Flow::Verbatim => wrap::keeping_spaces(self.body.text(), room),
            Flow::Clipped => return single(self.body.clipped(room)),
            Flow::Rule => return single(Rich::new(&"─".repeat(room), theme().dim)),
            Flow::Table(row) => {
                let lines = row.lines(room).into_iter().enumerate();
                return lines.map(|(offset, line)| Row { offset, line }).collect();
            }
        };
        parts
            .into_iter()
            .map(|part| Row { offset: part.start, line: self.body.slice(part) })
            .collect()
    }

    fn add_right(&self, rows: &mut Vec<Row>, room: usize) {
        if self.right.is_empty() {
            return;
        }
        if let Some(last) = rows.last_mut()
            && last.line.width() + 2 + self.right.width() <= room
        {
            last.line = std::mem::take(&mut last.line).spread(&self.right, room);
            return;
        }
        for part in wrap::prose(self.right.text(), room) {
            let offset = self.body.text().len() + 1 + part.start;
            rows.push(Row { offset, line: Rich::default().spread(&self.right.slice(part), room) });
        }
    }

    pub fn lines(paras: &[Self], columns: usize) -> Vec<Rich> {
        paras.iter().flat_map(|para| para.rows(columns)).map(|row| row.line).collect()
    }
}

/// Draws as many lines as `area` holds, from its top.
pub fn paint<'a>(lines: impl IntoIterator<Item = &'a Rich>, area: Rect, buffer: &mut Buffer) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        line.paint(row, buffer);
    }
}
