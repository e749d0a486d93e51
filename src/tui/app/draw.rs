//! Shares the screen among the layers, from the foot up:
//!
//! ```text
//! the transcript, with any dialog, picker or help over its end
//! a rule
//! the model's plan, while a turn runs
//! waiting messages, the status row, the completion menu
//! the draft
//! the footer
//! ```
//!
//! Since the plan stands here, a folded update of it in the transcript shows only the current
//! step.

use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};

use super::{App, SPINNER_STEP, Waiting};
use crate::protocol::StepStatus;
use crate::text::counted;
use crate::tui::keys::{self, Action};
use crate::tui::layout::{Para, Rich, paint};
use crate::tui::theme::{PLAIN, theme};
use crate::tui::transcript::plan_line;
use crate::tui::{footer, help};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
/// The key is named once a turn has run this long.
const OFFERS_BACKGROUND: Duration = Duration::from_secs(5);
const MOST_QUEUED: usize = 3;

/// Takes up to `rows` from the bottom of `area`.
fn take(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame, now: Instant) {
        let whole = frame.area();
        let mut area = whole.inner(Margin::new(u16::from(whole.width >= 20), 0));
        let columns = usize::from(area.width);
        self.columns = area.width;
        let buffer = frame.buffer_mut();

        let footer_area = take(&mut area, usize::from(whole.height >= 4));
        if let Some(status) = &self.status {
            footer::line(status, columns).paint(footer_area, buffer);
        }
        if let Some(review) = &mut self.review {
            let caret = review.draw(area, buffer).filter(|caret| whole.contains(*caret));
            return caret.into_iter().for_each(|caret| frame.set_cursor_position(caret));
        }
        let caret = self.draw_input(&mut area, whole.height, buffer);

        let mut lines = vec![self.rule(columns)];
        lines.extend(self.plan_lines(columns, usize::from(area.height / 4)));
        if self.turn.is_some() && self.dialog.is_none() {
            lines.extend(self.task_rows.lines(columns));
        }
        lines.extend(self.queue_lines(columns));
        lines.extend(self.status_lines(columns, now));
        if self.remark.is_none()
            && self.picker.is_none()
            && self.dialog.is_none()
            && !self.is_reading()
        {
            let room = usize::from(area.height / 2).saturating_sub(lines.len());
            lines.extend(self.composer.menu.lines(columns, room));
        }
        let rows = lines.len().min(usize::from(area.height / 2));
        paint(&lines[lines.len() - rows..], take(&mut area, rows), buffer);

        let caret = self.draw_top(area, caret, now, buffer);
        if let Some(caret) = caret.filter(|_| !whole.is_empty()) {
            frame
                .set_cursor_position((caret.x.min(whole.width - 1), caret.y.min(whole.height - 1)));
        }
    }

    /// The draft, or what stands in for it while the user reads. Gives the caret.
    fn draw_input(
        &mut self,
        area: &mut Rect,
        height: u16,
        buffer: &mut Buffer,
    ) -> Option<Position> {
        if self.is_reading() {
            let (mut lines, caret) = self.reading_lines(area.width.into());
            if self.picker.is_some() {
                lines.fill(Rich::default());
            }
            let place = take(area, lines.len());
            paint(&lines, place, buffer);
            return caret.map(|caret| Position::new(place.x + caret.x, place.y + caret.y));
        }
        let draft = self.composer.lay_out(area.width);
        let most = if self.dialog.is_some() { 2 } else { usize::from(height / 3).max(1) };
        let place = take(area, draft.lines.len().min(most));
        Some(self.composer.draw(&draft, &self.placeholder(), place, buffer))
    }

    /// The transcript and any box over it. Gives the caret of whatever takes the next letter.
    fn draw_top(
        &mut self,
        mut area: Rect,
        mut caret: Option<Position>,
        now: Instant,
        buffer: &mut Buffer,
    ) -> Option<Position> {
        if let Some(dialog) =
            self.leaving.as_mut().and_then(|it| it.dialog.as_mut()).or(self.dialog.as_mut())
        {
            let (covered, note) = dialog.draw(now, area, buffer);
            caret = note.or(dialog.deaf_until(now).and(caret));
            take(&mut area, covered.height.into());
        } else if let Some((_, picker)) = &mut self.picker {
            let (covered, search) = picker.draw(area, buffer);
            caret = Some(search);
            take(&mut area, covered.height.into());
        } else if let Some(help) = &mut self.help {
            let covered = help.draw(area, buffer);
            take(&mut area, covered.height.into());
        }
        if !self.transcript.has_begun() {
            let welcome = Para::lines(&help::welcome(self.status.as_ref()), area.width.into());
            // Whatever was said before the first prompt matters more than a greeting.
            let needed = self.view.height_within(&mut self.transcript, area);
            if welcome.len() + needed <= area.height.into() {
                paint(&welcome, area, buffer);
                let rows = usize::from(area.height) - welcome.len();
                area = take(&mut area, rows);
            }
        }
        self.view.draw(&mut self.transcript, area, buffer);
        caret
    }

    fn placeholder(&self) -> String {
        match (&self.dialog, &self.turn) {
            _ if self.picker.is_some() => String::new(),
            (Some(_), _) => String::new(),
            _ if self.composer.is_shell() => "A command; a second ! lends it the terminal".into(),
            (None, Some(_)) => {
                let [enter, tab] = [Action::Send, Action::Complete].map(keys::name);
                format!("Type: {enter} steers this turn, {tab} queues the next")
            }
            (None, None) if self.transcript.has_begun() => String::new(),
            (None, None) => "Describe a change, or ask about the code".into(),
        }
    }

    fn rule(&self, columns: usize) -> Rich {
        let mut label = Rich::default();
        if self.view.is_scrolled() {
            label.push(&format!(" ↓ more below · {} ", keys::name(Action::Bottom)), theme().accent);
            label.push("──", theme().dim);
        }
        Rich::new(&"─".repeat(columns.saturating_sub(label.width())), theme().dim).then(&label)
    }

    /// The checklist around its current step, while a turn works on it.
    fn plan_lines(&self, columns: usize, rows: usize) -> Vec<Rich> {
        let Some(status) =
            self.status.as_ref().filter(|_| self.turn.is_some() && self.dialog.is_none())
        else {
            return Vec::new();
        };
        let open = status.plan.iter().position(|step| step.status != StepStatus::Completed);
        let Some(open) = open else { return Vec::new() };
        let first = open.saturating_sub(1).min(status.plan.len().saturating_sub(rows));
        let steps = status.plan.iter().skip(first).take(rows);
        steps.map(|step| Rich::blank(2).then(&plan_line(step)).clipped(columns)).collect()
    }

    fn queue_lines(&self, columns: usize) -> Vec<Rich> {
        let line = |Waiting { text: prompt, steers }: &Waiting| {
            let start = &prompt[..prompt.floor_char_boundary(columns * 4)];
            Rich::new(if *steers { "  at the next step: " } else { "  queued: " }, theme().dim)
                .with(&start.replace('\n', " ↵ "), PLAIN)
                .clipped(columns)
        };
        let mut lines: Vec<_> = self.queued.iter().take(MOST_QUEUED).map(line).collect();
        if self.queued.len() > MOST_QUEUED {
            let more = counted(self.queued.len() - MOST_QUEUED, "more message");
            lines.push(Rich::new(&format!("  and {more}"), theme().dim));
        }
        lines
    }

    /// What the turn is doing, then a remark or a word on the user's own shell.
    fn status_lines(&self, columns: usize, now: Instant) -> Vec<Rich> {
        let mut lines = Vec::new();
        if let Some(turn) =
            self.turn.as_ref().filter(|_| self.dialog.is_none() && self.picker.is_none())
        {
            let elapsed = now.saturating_duration_since(turn.started);
            let step = (elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize;
            let time = match elapsed.as_secs() {
                seconds @ 0..60 => format!("{seconds}s"),
                seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
            };
            let how = if turn.stopping { " at once" } else { "" };
            let may_background = elapsed >= OFFERS_BACKGROUND
                && !turn.stopping
                && self.transcript.has_running_command();
            let background =
                may_background.then(|| format!(" · {} background", keys::name(Action::Background)));
            let right = Rich::new(
                &format!(
                    "  {time}{} · {} stops{how}",
                    background.unwrap_or_default(),
                    keys::name(Action::Interrupt)
                ),
                theme().dim,
            );
            let activity = if turn.stopping { "stopping" } else { &turn.activity };
            let left = Rich::new(SPINNER[step % SPINNER.len()], theme().accent)
                .with(&format!(" {}", activity.replace('\n', " ↵ ")), PLAIN);
            lines.push(
                left.clipped(columns.saturating_sub(right.width()).max(12)).spread(&right, columns),
            );
        }
        if let Some(remark) = &self.remark {
            lines.extend(Para::lines(&Para::text(Rich::blank(2), remark, theme().accent), columns));
        } else if self.composer.is_shell() {
            let note = "your own shell: no sandbox, no undo, and the model sees none of it";
            lines.extend(Para::lines(&Para::text(Rich::blank(2), note, theme().warning), columns));
        } else if self.own_command.is_some() {
            let note = format!("  your command runs · {} stops it", keys::name(Action::Interrupt));
            lines.push(Rich::new(&note, theme().dim).clipped(columns));
        }
        lines
    }
}
