//! The modal question. Only a deliberate `y` says yes: never a key meant for the draft, nor a paste.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::composer::Field;
use super::input::{Handled, Input};
use super::keys::{self, Action};
use super::layout::{Flow, Para, Rich, diff};
use super::panel::{Panel, hints};
use super::theme::{PLAIN, theme};
use crate::protocol::{Command, Confirm, Review};

/// A key this soon after the dialog opens was on its way before the dialog could be read.
const AFTER_OPENING: Duration = Duration::from_millis(400);
/// The pause in typing after which keys answer.
pub const AFTER_TYPING: Duration = Duration::from_millis(800);
const NOTE_ROWS: usize = 3;

pub struct Dialog {
    pub id: u64,
    question: Confirm,
    panel: Panel,
    listens_from: Instant,
    note: Field,
    writing_note: bool,
    answer: Option<bool>,
    choice: Option<char>,
    /// The option under the pointer.
    option: usize,
    wants_review: bool,
}

impl Dialog {
    pub fn new(id: u64, question: Confirm, now: Instant, last_typed: Option<Instant>) -> Self {
        let mut dialog = Self {
            panel: Panel::new(&question.title, theme().warning, body(&question)),
            id,
            question,
            listens_from: now + AFTER_OPENING,
            note: Field::default(),
            writing_note: false,
            answer: None,
            choice: None,
            option: 0,
            wants_review: false,
        };
        if let Some(text) = &dialog.question.input {
            dialog.note.handle(&Input::Paste(text.clone()));
            dialog.writing_note = true;
        }
        if let Some(typed) = last_typed {
            dialog.wait_for_pause(typed);
        }
        dialog
    }

    pub fn wait_for_pause(&mut self, typed: Instant) {
        // An input method sends a whole word at once, and it belongs to the answer that is being typed.
        if !(self.writing_note && typed >= self.listens_from) {
            self.listens_from = self.listens_from.max(typed + AFTER_TYPING);
        }
    }

    /// When it will begin to take keys, if it does not yet.
    pub fn deaf_until(&self, now: Instant) -> Option<Instant> {
        // A line that is asked for has the keys at once, unless Enter alone would answer.
        let has_keys = self.writing_note && self.question.options.is_empty();
        (now < self.listens_from && !has_keys).then_some(self.listens_from)
    }

    pub fn answer(&self) -> Option<Command> {
        let note = Some(self.note.text().trim().to_owned()).filter(|note| !note.is_empty());
        let question = self.id;
        let chosen = self.choice.map(|key| Command::Choose { question, key });
        let picked = self.picked().filter(|_| self.answer == Some(true));
        let picked = picked.map(|option| Command::Pick { question, option });
        chosen.or(picked).or(self.answer.map(|allow| Command::Answer { question, allow, note }))
    }

    /// Once for each time that the user asks to look through the changes.
    pub fn wanted_review(&mut self) -> Option<Review> {
        self.question.review.as_deref().filter(|_| std::mem::take(&mut self.wants_review)).cloned()
    }

    /// An offer comes just when the user may start a message, so no letter answers it.
    pub fn is_offer(&self) -> bool {
        self.question.input.is_none() && !self.question.options.is_empty()
    }

    pub fn handle(&mut self, input: &Input, now: Instant) -> Handled {
        let listening = self.deaf_until(now).is_none();
        if self.is_offer() {
            match input.action() {
                Some(Action::Send) if listening => self.answer = Some(true),
                Some(Action::Interrupt) => self.answer = Some(false),
                _ => return self.pick(input),
            }
            return Handled::Consumed;
        }
        if self.writing_note && listening {
            return self.pick(input).or(|| self.write_note(input));
        }
        match input {
            Input::Action(Action::Interrupt) => self.answer = Some(false),
            Input::Character('y' | 'Y') if listening => self.answer = Some(true),
            Input::Character('n' | 'N') if listening => self.answer = Some(false),
            Input::Character(key)
                if listening && self.question.choices.iter().any(|(known, _)| known == key) =>
            {
                self.choice = Some(*key)
            }
            Input::Character('d') if listening && self.question.review.is_some() => {
                self.wants_review = true
            }
            Input::Action(Action::Complete) if listening && self.question.takes_note => {
                self.writing_note = true;
            }
            _ => return self.panel.handle(input),
        }
        Handled::Consumed
    }

    /// Until an answer is typed, the arrows move among the options, and past either end scroll the question.
    fn pick(&mut self, input: &Input) -> Handled {
        let count = self.question.options.len();
        let option = match input {
            _ if !self.note.text().is_empty() || count == 0 => return Handled::Passed,
            Input::Action(Action::Up) if self.option > 0 => self.option - 1,
            Input::Action(Action::Down) if self.option + 1 < count => self.option + 1,
            Input::Action(Action::Up | Action::Down) => return self.panel.handle(input),
            _ => return Handled::Passed,
        };
        self.option = option;
        Handled::Consumed
    }

    /// The option that Enter would take: the one whose number is typed, or with nothing typed the one under the pointer.
    fn picked(&self) -> Option<usize> {
        let option = match self.note.text().trim() {
            "" => self.option,
            // Among choices that are numbers, one that is typed is the answer itself.
            _ if self.question.options.iter().any(|it| it.trim().parse::<f64>().is_ok()) => {
                return None;
            }
            typed => typed.parse::<usize>().ok()?.checked_sub(1)?,
        };
        (option < self.question.options.len()).then_some(option)
    }

    fn write_note(&mut self, input: &Input) -> Handled {
        let is_answer = self.question.input.is_some();
        match input.action() {
            Some(Action::Send) if is_answer => self.answer = Some(true),
            Some(Action::Complete) if is_answer => {}
            Some(Action::Cancel) if is_answer && self.note.text().is_empty() => {
                self.answer = Some(false)
            }
            Some(Action::Send | Action::Complete) => self.writing_note = false,
            Some(Action::Interrupt) => self.answer = Some(false),
            Some(Action::Cancel) if self.note.text().is_empty() => self.writing_note = false,
            Some(Action::Suspend | Action::Redraw) => return Handled::Passed,
            _ => drop(self.note.handle(input).or(|| self.panel.handle(input))),
        }
        Handled::Consumed
    }

    /// Gives the box, and the caret while a note is being written.
    pub fn draw(
        &mut self,
        now: Instant,
        area: Rect,
        buffer: &mut Buffer,
    ) -> (Rect, Option<Position>) {
        let label = if self.question.input.is_some() { "answer  " } else { "note  " };
        let columns = usize::from(Panel::columns(area));
        let note = self.note.shown(columns.saturating_sub(label.len()));
        let top = (note.caret.0 + 1).saturating_sub(NOTE_ROWS);
        let options = self.question.options.iter().enumerate().map(|(at, option)| {
            let (mark, style) =
                if self.picked() == Some(at) { ('›', theme().strong) } else { (' ', PLAIN) };
            let number = if self.is_offer() { String::new() } else { format!("{} ", at + 1) };
            Para::new(
                Rich::new(&format!("{mark} {number}"), theme().accent.bold()),
                Rich::exact(option, style),
                Flow::Prose,
            )
        });
        let options: Vec<Para> = options.collect();
        let mut foot = Para::lines(&options, columns);
        // Many long options leave the question and the keys half of the room, and follow the pointer.
        let room = usize::from(area.height / 2).max(1);
        let pointer = Para::lines(&options[..self.option], columns).len();
        foot.drain(..pointer.saturating_sub(room / 2).min(foot.len().saturating_sub(room)));
        foot.truncate(room);
        let option_rows = foot.len();
        if self.writing_note || !self.note.text().is_empty() {
            for line in note.lines.iter().skip(top).take(NOTE_ROWS) {
                let start = if foot.len() == option_rows {
                    Rich::new(label, theme().dim)
                } else {
                    Rich::blank(label.len())
                };
                foot.push(start.then(line));
            }
        }
        foot.extend(self.hints(now, columns));
        let (outer, foot) = self.panel.draw(&foot, area, buffer);
        let origin = Position::new(foot.x + label.len() as u16, foot.y + option_rows as u16);
        (outer, self.writing_note.then(|| note.cursor(origin, top)))
    }

    fn hints(&self, now: Instant, columns: usize) -> Vec<Rich> {
        let Confirm { yes, no, takes_note, choices, .. } = &self.question;
        let [enter, esc, tab] = [Action::Send, Action::Interrupt, Action::Complete].map(keys::name);
        if self.question.input.is_some() {
            let steps = format!("{} or a number", keys::up_and_down());
            let picks = (!self.question.options.is_empty()).then_some((&*steps, "pick, or type"));
            let keys = Vec::from_iter(
                picks.into_iter().chain([(&*enter, yes.as_str()), (&*esc, no.as_str())]),
            );
            return self.once_listening(hints(&keys, columns), now);
        } else if self.is_offer() {
            let steps = keys::up_and_down();
            let keys = [(&*steps, "pick"), (&*enter, yes.as_str()), (&*esc, no.as_str())];
            return self.once_listening(hints(&keys, columns), now);
        } else if self.writing_note {
            return hints(&[(&enter, "keep the note"), (&esc, &format!("{no} with it"))], columns);
        }
        let note = if self.note.text().is_empty() { "add a note" } else { "edit the note" };
        let choices: Vec<_> = choices.iter().map(|(key, label)| (key.to_string(), label)).collect();
        let mut keys = vec![("y", yes.as_str())];
        keys.extend(choices.iter().map(|(key, label)| (key.as_str(), label.as_str())));
        keys.extend(self.question.review.as_ref().map(|_| ("d", "diffs")));
        keys.extend([("n", no.as_str())].into_iter().chain(takes_note.then_some((&*tab, note))));
        self.once_listening(hints(&keys, columns), now)
    }

    fn once_listening(&self, mut lines: Vec<Rich>, now: Instant) -> Vec<Rich> {
        if self.deaf_until(now).is_some() {
            // As many rows as the keys will take, so that the box does not jump.
            lines.fill(Rich::default());
            lines[0] = Rich::new("keys answer after a pause…", theme().dim);
        }
        lines
    }
}

fn body(question: &Confirm) -> Vec<Para> {
    let mut paras = Vec::new();
    if let Some(warning) = &question.warning {
        paras.extend(Para::text(Rich::new("! ", theme().bad.bold()), warning, theme().bad.bold()));
        paras.push(Para::default());
    }
    // A mark tells a real line break from a wrap, and the bar keeps a command from posing as a fact.
    let bar = Rich::new("┃ ", theme().accent);
    for line in question.action.split_inclusive('\n') {
        let text = match line.strip_suffix('\n') {
            Some(line) => Rich::exact(line, theme().strong).with("↵", theme().dim),
            None => Rich::exact(line, theme().strong),
        };
        Para { rest: bar.clone(), ..Para::new(bar.clone(), text, Flow::Verbatim) }
            .add_to(&mut paras);
    }
    if !question.facts.is_empty() {
        paras.push(Para::default());
    }
    let labels = question.facts.iter().map(|(label, _)| Rich::new(label, theme().dim));
    let widest = labels.clone().map(|label| label.width()).max().unwrap_or(0);
    for (label, (_, fact)) in labels.zip(&question.facts) {
        let label = label.spread(&Rich::default(), widest + 2);
        Para::new(label, Rich::exact(fact, PLAIN), Flow::Prose).add_to(&mut paras);
    }
    if let Some(claim) = &question.claim {
        let words = claim.split_whitespace().collect::<Vec<_>>().join(" ");
        let quoted =
            Rich::new("the model says: ", theme().dim).with(&format!("“{words}”"), theme().claim);
        paras.push(Para::default());
        Para {
            rest: Rich::new("> ", theme().dim),
            ..Para::new(Rich::new("> ", theme().dim), quoted, Flow::Prose)
        }
        .add_to(&mut paras);
    }
    paras.extend((!question.diffs.is_empty()).then(Para::default));
    paras.extend(match question.diffs.as_slice() {
        [only]
            if only.note.is_empty()
                && question.review.is_none()
                && question.action.ends_with(&only.path) =>
        {
            diff::paras(only, 0)
        }
        diffs => diff::titled(diffs, 0),
    });
    paras
}
