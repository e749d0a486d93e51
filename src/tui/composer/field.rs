//! Editable text with readline keys. The caret moves by grapheme, and a folded paste counts as one.

use std::ops::Range;

use ratatui::layout::Position;
use unicode_segmentation::UnicodeSegmentation;

use crate::text::counted;
use crate::tui::input::{Handled, Input};
use crate::tui::keys::{self, Action};
use crate::tui::layout::{Rich, wrap};
use crate::tui::theme::{PLAIN, theme};

/// A paste with more lines or bytes than this is folded.
const FOLD_LINES: usize = 8;
const FOLD_BYTES: usize = 1500;

#[derive(Clone, Default)]
pub struct Field {
    text: String,
    caret: usize,
    /// The folded pastes, in order and apart.
    folds: Vec<Range<usize>>,
    cut: String,
    masked: bool,
}

/// A field at some width.
#[derive(Default)]
pub struct Shown {
    pub lines: Vec<Rich>,
    /// Row and column.
    pub caret: (usize, usize),
    /// Each place that the caret can take: its row and column, and its offset in the text.
    stops: Vec<((usize, usize), usize)>,
}

impl Field {
    pub fn masked() -> Self {
        Self { masked: true, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    /// The text before the caret, from the last folded paste on.
    pub fn before_caret(&self) -> &str {
        let fold = self.folds.iter().rfind(|fold| fold.end <= self.caret);
        &self.text[fold.map_or(0, |fold| fold.end)..self.caret]
    }

    /// Replaces the word at the caret, of which `typed` bytes lie before it, and a space after it.
    pub fn complete(&mut self, typed: usize, text: &str) {
        let end = self.on_while(self.caret, |unit| !unit.contains(char::is_whitespace));
        let end = end + usize::from(self.text[end..].starts_with(' '));
        self.replace(self.caret - typed..end, &format!("{text} "));
    }

    /// For a field of one line. Says whether its text changed.
    pub fn edit_line(&mut self, input: &Input) -> bool {
        let before = self.text.clone();
        match input {
            Input::Paste(text) => self.paste(&text.replace('\n', " ")),
            Input::Action(Action::Newline) => {}
            other => drop(self.handle(other)),
        }
        self.text != before
    }

    /// Removes a backslash just before the caret, and says whether there was one.
    pub fn take_backslash(&mut self) -> bool {
        let before = self.before(self.caret);
        let found = &self.text[before..self.caret] == "\\";
        if found {
            self.replace(before..self.caret, "");
        }
        found
    }

    pub fn handle(&mut self, input: &Input) -> Handled {
        match input {
            Input::Character(character) => self.insert(character.encode_utf8(&mut [0; 4])),
            Input::Paste(text) => self.paste(text),
            Input::Action(action) => return self.act(*action),
            Input::Wheel(_) | Input::Mouse(..) | Input::Focus(_) => return Handled::Passed,
        }
        Handled::Consumed
    }

    fn act(&mut self, action: Action) -> Handled {
        let caret = self.caret;
        match action {
            Action::Newline => self.insert("\n"),
            Action::Left => self.caret = self.before(caret),
            Action::Right => self.caret = self.after(caret),
            Action::WordLeft => self.caret = self.word_start(char::is_alphanumeric),
            Action::WordRight => self.caret = self.word_end(),
            Action::LineStart => self.caret = self.back_while(caret, |unit| unit != "\n"),
            Action::LineEnd => self.caret = self.on_while(caret, |unit| unit != "\n"),
            Action::Backspace => self.replace(self.before(caret)..caret, ""),
            Action::Delete => self.replace(caret..self.after(caret), ""),
            Action::DeleteOrQuit if !self.text.is_empty() => return self.act(Action::Delete),
            Action::CutWordLeft => self.cut(self.word_start(|c| !c.is_whitespace())..caret),
            Action::CutWordRight => self.cut(caret..self.word_end()),
            // At the edge of a line, these take the newline.
            Action::CutToStart => {
                self.cut(
                    self.back_while(caret, |unit| unit != "\n").min(self.before(caret))..caret,
                );
            }
            Action::CutToEnd => {
                self.cut(caret..self.on_while(caret, |unit| unit != "\n").max(self.after(caret)));
            }
            Action::Cancel if !self.text.is_empty() => self.cut(0..self.text.len()),
            Action::Yank => self.paste(&self.cut.clone()),
            Action::Unfold if !self.folds.is_empty() => self.folds.clear(),
            _ => return Handled::Passed,
        }
        Handled::Consumed
    }

    /// Moves the caret a row up or down, if there is such a row.
    pub fn move_rows(&mut self, rows: isize, columns: usize) -> bool {
        let shown = self.shown(columns);
        let (row, column) = shown.caret;
        let stops =
            shown.stops.iter().filter(|stop| Some(stop.0.0) == row.checked_add_signed(rows));
        let nearest = stops.min_by_key(|stop| stop.0.1.abs_diff(column));
        nearest.map(|stop| self.caret = stop.1).is_some()
    }

    fn insert(&mut self, text: &str) {
        self.replace(self.caret..self.caret, text);
    }

    fn paste(&mut self, text: &str) {
        let start = self.caret;
        self.insert(text);
        if !self.masked && (text.len() > FOLD_BYTES || text.lines().count() > FOLD_LINES) {
            let index = self.folds.partition_point(|fold| fold.start < start);
            self.folds.insert(index, start..start + text.len());
        }
    }

    fn cut(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.text[range.clone()].to_owned();
            self.replace(range, "");
        }
    }

    fn replace(&mut self, range: Range<usize>, text: &str) {
        self.folds.retain(|fold| fold.end <= range.start || fold.start >= range.end);
        for fold in self.folds.iter_mut().filter(|fold| fold.start >= range.end) {
            *fold = fold.start - range.len() + text.len()..fold.end - range.len() + text.len();
        }
        self.caret = range.start + text.len();
        self.text.replace_range(range, text);
    }

    fn before(&self, at: usize) -> usize {
        let floor = match self.folds.iter().rfind(|fold| fold.end <= at) {
            Some(fold) if fold.end == at => return fold.start,
            fold => fold.map_or(0, |fold| fold.end),
        };
        at - self.text[floor..at].graphemes(true).next_back().map_or(0, str::len)
    }

    fn after(&self, at: usize) -> usize {
        let ceiling = match self.folds.iter().find(|fold| fold.start >= at) {
            Some(fold) if fold.start == at => return fold.end,
            fold => fold.map_or(self.text.len(), |fold| fold.start),
        };
        at + self.text[at..ceiling].graphemes(true).next().map_or(0, str::len)
    }

    fn back_while(&self, mut at: usize, test: impl Fn(&str) -> bool) -> usize {
        while at > 0 && test(&self.text[self.before(at)..at]) {
            at = self.before(at);
        }
        at
    }

    fn on_while(&self, mut at: usize, test: impl Fn(&str) -> bool) -> usize {
        while at < self.text.len() && test(&self.text[at..self.after(at)]) {
            at = self.after(at);
        }
        at
    }

    fn word_start(&self, in_word: fn(char) -> bool) -> usize {
        let end = self.back_while(self.caret, |unit| !unit.contains(in_word));
        self.back_while(end, |unit| unit.contains(in_word))
    }

    fn word_end(&self) -> usize {
        let start = self.on_while(self.caret, |unit| !unit.contains(char::is_alphanumeric));
        self.on_while(start, |unit| unit.contains(char::is_alphanumeric))
    }

    /// Wraps one column short of `columns`, which leaves the caret a cell at the end of a full row.
    pub fn shown(&self, columns: usize) -> Shown {
        let mut shown = Shown::default();
        let mut line = Rich::default();
        let mut stops = Vec::new();
        let mut at = 0;
        loop {
            stops.push((line.text().len(), at));
            let next = self.after(at);
            match &self.text[at..next] {
                "" | "\n" => {
                    shown.add_line(&std::mem::take(&mut line), &std::mem::take(&mut stops), columns)
                }
                unit if self.folds.contains(&(at..next)) => {
                    line.push(&fold_label(unit), theme().accent)
                }
                _ if self.masked => line.push("•", PLAIN),
                unit => line.push(unit, PLAIN),
            }
            if next == at {
                break;
            }
            at = next;
        }
        let stop = shown.stops.iter().find(|stop| stop.1 >= self.caret);
        shown.caret = stop.map_or((0, 0), |stop| stop.0);
        shown
    }
}

impl Shown {
    /// `stops` pairs an offset in `line` with its offset in the field's text.
    fn add_line(&mut self, line: &Rich, stops: &[(usize, usize)], columns: usize) {
        let mut stops = stops.iter().peekable();
        for row in wrap::keeping_spaces(line.text(), columns.saturating_sub(1)) {
            let is_last = row.end == line.text().len();
            let mut column = 0;
            let mut measured = row.start;
            while let Some(&(offset, source)) = stops.next_if(|stop| is_last || stop.0 < row.end) {
                column += wrap::width(&line.text()[measured..offset]);
                measured = offset;
                self.stops.push(((self.lines.len(), column), source));
            }
            self.lines.push(line.slice(row));
        }
    }

    /// Where the caret is when row `top` is drawn at `origin`.
    pub fn cursor(&self, origin: Position, top: usize) -> Position {
        let add = |base: u16, more: usize| base.saturating_add(more.try_into().unwrap_or(u16::MAX));
        Position::new(add(origin.x, self.caret.1), add(origin.y, self.caret.0.saturating_sub(top)))
    }
}

fn fold_label(text: &str) -> String {
    let size = match text.lines().count() {
        lines @ 2.. => counted(lines, "pasted line"),
        _ => counted(text.chars().count(), "pasted character"),
    };
    format!("[{size} · {} opens]", keys::name(Action::Unfold))
}
