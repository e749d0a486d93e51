//! Lays out the review screen: the diff beside the files on a wide terminal, and below them on a narrow one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};

use super::{Mode, ReviewScreen};
use crate::protocol::ReviewRequest;
use crate::tui::keys::{self, Action};
use crate::tui::layout::{Para, Rich, diff, paint};
use crate::tui::panel::hints;
use crate::tui::theme::{PLAIN, theme};

const SIDE_BY_SIDE: u16 = 110;
/// With fewer rows than this, there is a title, the diff and a short foot.
const LOW: u16 = 12;
const MOST_ROWS_ABOVE: usize = 8;
const MOST_REPOSITORIES: usize = 3;

impl ReviewScreen {
    /// Gives the caret while a comment is being written.
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Option<Position> {
        let columns = usize::from(area.width);
        let mut head = self.head(columns);
        let is_low = area.height < LOW;
        let (mut foot, caret) = self.foot(columns, is_low);
        if is_low {
            head.truncate(1);
            foot.truncate(if matches!(self.mode, Mode::Reading) && self.remark.is_none() {
                1
            } else {
                2
            });
        }
        let rows = |lines: &[Rich]| Constraint::Length(lines.len() as u16);
        let [top, middle, bottom] =
            Layout::vertical([rows(&head), Constraint::Fill(1), rows(&foot)]).areas(area);
        paint(&head, top, buffer);
        paint(&foot, bottom, buffer);
        let [files, diff] = if area.width >= SIDE_BY_SIDE {
            Layout::horizontal([Constraint::Length((area.width / 3).min(50)), Constraint::Fill(1)])
                .spacing(2)
                .areas(middle)
        } else {
            let height =
                self.counted.len().min(MOST_ROWS_ABOVE).min(usize::from(middle.height / 3).max(1));
            let height = if is_low { 0 } else { height };
            Layout::vertical([Constraint::Length(height as u16), Constraint::Fill(1)]).areas(middle)
        };
        paint(&self.file_rows(files), files, buffer);
        paint(&self.diff_rows(diff), diff, buffer);
        caret.map(|caret| Position::new(bottom.x + caret.x, bottom.y + caret.y))
    }

    fn head(&self, columns: usize) -> Vec<Rich> {
        let counts: Option<Vec<_>> =
            self.counted.iter().map(|it| it.as_ref().map(|it| (it.added, it.removed))).collect();
        let sum =
            counts.and_then(|counts| counts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1)));
        let totals = sum.map(|(added, removed)| diff::totals(added, removed)).unwrap_or_default();
        let title = Rich::exact(&self.review.title, theme().strong);
        let mut lines = vec![
            title.clipped(columns.saturating_sub(totals.width() + 2)).spread(&totals, columns),
        ];
        let repositories = self.review.repositories.iter().take(MOST_REPOSITORIES);
        lines.extend(
            repositories.map(|it| {
                Rich::exact(&format!("git's state in {it}"), theme().dim).clipped(columns)
            }),
        );
        lines.push(Rich::default());
        lines
    }

    fn file_rows(&mut self, area: Rect) -> Vec<Rich> {
        let columns = usize::from(area.width);
        let height = usize::from(area.height).max(1);
        self.first_file =
            self.first_file.clamp((self.chosen + 1).saturating_sub(height), self.chosen);
        let files = self.review.files.iter().zip(&self.counted).enumerate();
        let row = |(at, (name, counted)): (usize, (&String, &Option<_>))| {
            let right = match counted {
                Some(crate::protocol::FileDiff { added: 0, removed: 0, note, .. }) => {
                    Rich::exact(note.split([' ', ',']).next().unwrap_or_default(), theme().dim)
                }
                Some(counted) => diff::totals(counted.added, counted.removed),
                None => Rich::default(),
            };
            let (mark, style) = match at == self.chosen {
                true => (if self.cursor.is_none() { "› " } else { "· " }, theme().strong),
                false => ("  ", PLAIN),
            };
            let name = Rich::exact(name, style)
                .clipped_at_start(columns.saturating_sub(right.width() + 4));
            Rich::new(mark, theme().accent.bold()).then(&name).spread(&right, columns)
        };
        files.skip(self.first_file).take(height).map(row).collect()
    }

    /// Only the lines in view are wrapped.
    fn diff_rows(&mut self, area: Rect) -> Vec<Rich> {
        let Some(name) = self.review.files.get(self.chosen) else { return Vec::new() };
        let columns = usize::from(area.width);
        let note = self.counted[self.chosen]
            .as_ref()
            .map(|it| it.note.as_str())
            .filter(|it| !it.is_empty());
        let title = Rich::new("── ", theme().dim).then(&Rich::exact(name, theme().strong)).then(
            &Rich::exact(&note.map(|note| format!(" ({note})")).unwrap_or_default(), theme().dim),
        );
        let count =
            Rich::new(&format!(" {} of {}", self.chosen + 1, self.counted.len()), theme().dim);
        let title = title.clipped(columns.saturating_sub(count.width() + 1)).with(" ", PLAIN);
        let rule = "─".repeat(columns.saturating_sub(title.width() + count.width()));
        let mut rows = vec![title.with(&rule, theme().dim).then(&count)];

        self.diff_height = usize::from(area.height).saturating_sub(1).max(1);
        let height = self.diff_height;
        let lines = self.lines();
        let wrapped = |at: usize| {
            Para::lines(std::slice::from_ref(&lines[at].para), columns.saturating_sub(2))
        };
        // The earliest line from which the view still reaches this one.
        let first_showing = |last: usize| {
            let mut used = 0;
            let fits = |at: &usize| {
                used += wrapped(*at).len();
                used <= height
            };
            (0..=last).rev().take_while(fits).last().unwrap_or(last)
        };
        let Some(last) = lines.len().checked_sub(1) else { return rows };
        let mut first = self.first_line.min(first_showing(last));
        if let Some(cursor) = self.cursor {
            first = first
                .max(first_showing((cursor + 3).min(last)))
                .min(cursor.saturating_sub(3.min(height / 3)));
            first = first.max(first_showing(cursor));
        }
        let hunk = self.cursor.map(|cursor| lines[cursor].hunk);
        let marked = (first..=last).flat_map(|at| {
            let mark = match &lines[at] {
                _ if self.cursor == Some(at) => "› ",
                line if Some(line.hunk) == hunk && line.number.is_some() => "│ ",
                _ => "  ",
            };
            wrapped(at)
                .into_iter()
                .map(move |row| Rich::new(mark, theme().accent.bold()).then(&row))
        });
        rows.extend(marked.take(height));
        self.first_line = first;
        rows
    }

    fn foot(&self, columns: usize, is_low: bool) -> (Vec<Rich>, Option<Position>) {
        let [enter, esc] = [Action::Send, Action::Interrupt].map(keys::name);
        let steps = keys::up_and_down();
        let mut lines =
            Vec::from_iter((!is_low).then(|| Rich::new(&"─".repeat(columns), theme().dim)));
        lines.extend(self.remark.iter().map(|it| Rich::exact(it, theme().accent).clipped(columns)));
        let mut caret = None;
        let keys: Vec<(&str, &str)> = match &self.mode {
            Mode::Waiting => vec![(&esc, "stops any wait; restoring…")],
            Mode::Confirming(request) => {
                let is_hunk = matches!(request, ReviewRequest::TakeBack { hunk: Some(_), .. });
                let what = if is_hunk { "this hunk of " } else { "" };
                let question = format!("Take back {what}{}?", self.review.files[self.chosen]);
                lines.push(Rich::exact(&question, theme().warning).clipped(columns));
                vec![("y", "take it back"), ("n", "keep it")]
            }
            Mode::Commenting(field) => {
                let label = Rich::exact(&format!("{}: ", self.place()), theme().dim)
                    .clipped_at_start(columns / 2);
                let shown = field.shown(columns.saturating_sub(label.width()));
                caret =
                    Some(Position::new((label.width() + shown.caret.1) as u16, lines.len() as u16));
                lines.push(label.then(&shown.lines[shown.caret.0]));
                vec![(&enter, "add it to the draft"), (&esc, "drop it")]
            }
            Mode::Reading => {
                let (mut keys, undo, back) = match self.cursor {
                    None => (
                        vec![(&*steps, "file"), (&*enter, "its lines")],
                        "take back the file",
                        "close",
                    ),
                    Some(_) => {
                        (vec![(&*steps, "line"), ("n p", "hunk")], "take back the hunk", "files")
                    }
                };
                keys.extend(self.review.can_take_back.then_some(("u", undo)));
                keys.push(("c", "comment"));
                keys.retain(|_| !self.review.files.is_empty());
                keys.extend(self.review.can_redo.then_some(("r", "redo")));
                keys.push((&esc, back));
                keys
            }
        };
        lines.extend(hints(&keys, columns));
        (lines, caret)
    }
}
