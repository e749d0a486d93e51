//! The review screen: the changed files with their counts, and the chosen one's diff.
//!
//! The core sends only the names at first. This asks for the counts of the rows in view and for one
//! diff, each once the last answer has come, so a held key queues no work.
//!
//! `draw` puts the files beside the diff, or above it in a terminal of less than 112 columns.

mod draw;

use std::ops::Range;

use super::composer::Field;
use super::input::{Handled, Input};
use super::keys::Action;
use super::layout::diff::{self, Line};
use crate::protocol::{Command, FileDiff, Review, ReviewRequest, Span};

/// Counts are asked for so many rows on each side of the chosen one.
const COUNTED_AROUND: usize = 100;
/// How much a comment quotes of the line that it is about.
const QUOTED_BYTES: usize = 200;

pub struct ReviewScreen {
    review: Review,
    /// Each file's note and counts, once they are known.
    counted: Vec<Option<FileDiff>>,
    chosen: usize,
    opened: Option<Opened>,
    /// The line under the cursor, while the keys move through the diff and not through the files.
    cursor: Option<usize>,
    mode: Mode,
    is_opening: bool,
    is_counting: bool,
    remark: Option<String>,
    first_file: usize,
    first_line: usize,
    /// How many rows the diff had in the last frame.
    diff_height: usize,
    pub outcomes: Vec<Outcome>,
}

struct Opened {
    file: usize,
    lines: Vec<Line>,
    spans: Vec<Span>,
}

enum Mode {
    Reading,
    Confirming(ReviewRequest),
    Commenting(Field),
    /// The core is taking something back, and will send a new list.
    Waiting,
}

/// What the screen asks the app to do.
pub enum Outcome {
    Send(Command),
    Comment(String),
    Close,
}

impl ReviewScreen {
    pub fn new(mut review: Review) -> Self {
        let mut counted: Vec<_> = review.counted.drain(..).map(Some).collect();
        counted.resize(review.files.len(), None);
        let mut screen = Self {
            remark: review.follows.take(),
            review,
            counted,
            chosen: 0,
            opened: None,
            cursor: None,
            mode: Mode::Reading,
            is_opening: false,
            is_counting: false,
            first_file: 0,
            first_line: 0,
            diff_height: 1,
            outcomes: Vec::new(),
        };
        screen.ask_for_what_is_missing();
        screen
    }

    /// The list after a change, at the same place as far as that is still there.
    pub fn renew(&mut self, review: Review) {
        let name = self.review.files.get(self.chosen);
        let same = review.files.iter().position(|file| Some(file) == name);
        let chosen = same.unwrap_or(self.chosen.min(review.files.len().saturating_sub(1)));
        let (cursor, first_line) = same.map_or((None, 0), |_| (self.cursor, self.first_line));
        *self =
            Self { chosen, cursor, first_line, first_file: self.first_file, ..Self::new(review) };
    }

    pub fn learn_counts(&mut self, review: u64, first: usize, counted: Vec<FileDiff>) {
        if review == self.review.id {
            self.counted
                .iter_mut()
                .skip(first)
                .zip(counted)
                .for_each(|(slot, it)| *slot = Some(it));
            self.is_counting = false;
            self.ask_for_what_is_missing();
        }
    }

    pub fn learn_diff(&mut self, review: u64, file: usize, diff: &FileDiff, spans: Vec<Span>) {
        if review != self.review.id {
            return;
        }
        if file == self.chosen {
            let lines = diff::lines(diff, 0);
            self.cursor =
                self.cursor.zip(lines.len().checked_sub(1)).map(|(at, last)| at.min(last));
            self.opened = Some(Opened { file, lines, spans });
        }
        self.is_opening = false;
        self.ask_for_what_is_missing();
    }

    fn lines(&self) -> &[Line] {
        self.opened.as_ref().filter(|it| it.file == self.chosen).map_or(&[], |it| &it.lines)
    }

    fn line_at_cursor(&self) -> Option<&Line> {
        self.lines().get(self.cursor?)
    }

    fn ask_for_what_is_missing(&mut self) {
        let is_open = self.opened.as_ref().is_some_and(|opened| opened.file == self.chosen);
        if !is_open && !self.is_opening && !self.review.files.is_empty() {
            self.is_opening = true;
            self.request(ReviewRequest::Open(self.chosen));
        }
        if let Some(files) = self.uncounted().filter(|_| !self.is_counting) {
            self.is_counting = true;
            self.request(ReviewRequest::Count(files));
        }
    }

    fn uncounted(&self) -> Option<Range<usize>> {
        let end = (self.chosen + COUNTED_AROUND).min(self.counted.len());
        let mut missing = (self.chosen.saturating_sub(COUNTED_AROUND)..end)
            .filter(|at| self.counted[*at].is_none());
        let first = missing.next()?;
        Some(first..missing.next_back().unwrap_or(first) + 1)
    }

    fn request(&mut self, request: ReviewRequest) {
        self.outcomes.push(Outcome::Send(Command::Review { review: self.review.id, request }));
    }

    /// It takes every input but a suspend or a redraw, and an interrupt while it waits.
    pub fn handle(&mut self, input: &Input) -> Handled {
        let is_escape = matches!(input.action(), Some(Action::Interrupt | Action::Cancel));
        if matches!(input.action(), Some(Action::Suspend | Action::Redraw)) {
            return Handled::Passed;
        }
        self.remark = None;
        match std::mem::replace(&mut self.mode, Mode::Reading) {
            Mode::Waiting if is_escape => {
                self.outcomes.push(Outcome::Close);
                return Handled::Passed;
            }
            Mode::Waiting => self.mode = Mode::Waiting,
            Mode::Confirming(request) if *input == Input::Character('y') => self.change(request),
            Mode::Confirming(_) => {}
            Mode::Commenting(_) if is_escape => {}
            Mode::Commenting(field) if input.action() == Some(Action::Send) => {
                self.comment(field.text())
            }
            Mode::Commenting(mut field) => {
                field.edit_line(input);
                self.mode = Mode::Commenting(field);
            }
            Mode::Reading => self.read(input),
        }
        self.ask_for_what_is_missing();
        Handled::Consumed
    }

    fn read(&mut self, input: &Input) {
        let in_diff = self.cursor.is_some();
        match input {
            Input::Action(Action::Interrupt | Action::Left | Action::Complete) if in_diff => {
                self.cursor = None
            }
            Input::Action(Action::Interrupt | Action::Cancel) | Input::Character('q') => {
                self.outcomes.push(Outcome::Close)
            }
            Input::Action(Action::Up) | Input::Character('k') => self.step(-1),
            Input::Action(Action::Down) | Input::Character('j') => self.step(1),
            Input::Action(Action::Top | Action::LineStart) => self.step(isize::MIN),
            Input::Action(Action::Bottom | Action::LineEnd) => self.step(isize::MAX),
            Input::Action(Action::Send | Action::Right | Action::Complete) if !in_diff => {
                self.go_to_hunk(true)
            }
            Input::Character(key @ ('n' | 'p')) => self.go_to_hunk(*key == 'n'),
            Input::Character('u') if self.review.can_take_back && !self.review.files.is_empty() => {
                self.offer_to_take_back()
            }
            Input::Character('r') if self.review.can_redo => self.change(ReviewRequest::Redo),
            Input::Character('c') if !self.review.files.is_empty() => {
                self.mode = Mode::Commenting(Field::default())
            }
            Input::Wheel(rows) if !in_diff => {
                self.first_line = self.first_line.saturating_add_signed(*rows)
            }
            _ => input.scroll(self.diff_height).into_iter().for_each(|rows| self.step(rows)),
        }
    }

    fn step(&mut self, rows: isize) {
        let within =
            |at: usize, count: usize| at.saturating_add_signed(rows).min(count.saturating_sub(1));
        match self.cursor {
            Some(line) => self.cursor = Some(within(line, self.lines().len())),
            None => (self.chosen, self.first_line) = (within(self.chosen, self.counted.len()), 0),
        }
    }

    /// To the first changed line of the next hunk, or of the one before.
    fn go_to_hunk(&mut self, forwards: bool) {
        let lines = self.lines();
        let now = self.line_at_cursor().map(|line| line.hunk);
        let hunk = now.map_or(0, |hunk| if forwards { hunk + 1 } else { hunk.saturating_sub(1) });
        self.cursor =
            lines.iter().position(|line| line.hunk == hunk && line.is_changed).or(self.cursor);
    }

    fn offer_to_take_back(&mut self) {
        let hunk = self.line_at_cursor().map(|line| line.hunk);
        let span = hunk.map(|hunk| self.opened.as_ref()?.spans.get(hunk).cloned());
        match span {
            Some(None) => self.remark = Some("this file can only be taken back whole".into()),
            span => {
                self.mode = Mode::Confirming(ReviewRequest::TakeBack {
                    file: self.chosen,
                    hunk: span.flatten(),
                })
            }
        }
    }

    fn change(&mut self, request: ReviewRequest) {
        self.mode = Mode::Waiting;
        self.request(request);
    }

    /// Such as `src/a.rs:12`.
    fn place(&self) -> String {
        let name = &self.review.files[self.chosen];
        match self.line_at_cursor().and_then(|line| line.number.zip(Some(line))) {
            Some((number, line)) if line.is_removed => format!("{name}, removed line {number}"),
            Some((number, _)) => format!("{name}:{number}"),
            None => name.clone(),
        }
    }

    fn comment(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let line = self.line_at_cursor().filter(|it| it.number.is_some());
        let code = line.map(|line| line.para.body.text().trim()).filter(|code| !code.is_empty());
        let quote = code.map(|code| format!(" (`{}`)", crate::text::clipped(code, QUOTED_BYTES)));
        let comment = format!("{}{}: {}", self.place(), quote.unwrap_or_default(), text.trim());
        self.outcomes.push(Outcome::Comment(comment));
        self.remark = Some("the comment is in your draft".into());
    }
}
