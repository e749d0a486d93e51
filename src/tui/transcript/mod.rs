//! The conversation so far: a fold over events, of bounded size.
//!
//! Start with `Transcript::apply`. Each `entry` is kept as source text, and laid out only when
//! `view` comes near it; `call` lays out a tool call. Command output loses its colour codes there,
//! and a progress line shows only its last state.

mod call;
mod entry;
mod marks;
mod place;
mod pointer;
mod search;
mod source;
mod turn_end;
mod view;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

pub use call::{CallBlock, plan_line};
pub use entry::TranscriptItem;
pub use place::Place;
pub use search::Sought;
use turn_end::TurnEnd;
pub use view::View;

use super::layout::Para;
use super::theme::theme;
use crate::protocol::{Block, Event, Level, Outcome, is_event_hook};

/// Past this many bytes, the oldest entries leave the screen. They stay in the store.
const BUDGET: usize = 24 * 1024 * 1024;

#[derive(Default)]
pub struct Transcript {
    entries: VecDeque<TranscriptItem>,
    /// The number of the first entry. Numbers do not shift when old entries go.
    first: usize,
    size: usize,
    /// Entries that deltas made, which the next `Reply` replaces.
    streamed: Vec<usize>,
    running: HashMap<String, usize>,
    /// The hooks that are running, and are shown only if they have something to say.
    unshown: HashMap<String, CallBlock>,
    has_begun: bool,
    unfolded: bool,
    /// The entries that are folded the other way from the rest.
    toggled: HashSet<usize>,
    /// The entry that a search has unfolded.
    revealed: Option<usize>,
    /// The paras of the entries in and near view.
    laid_out: HashMap<usize, Rc<[Para]>>,
}

impl Transcript {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::TurnStarted { prompt, .. } | Event::Steered { text: prompt } => {
                self.has_begun = true;
                self.push(TranscriptItem::Prompt(prompt))
            }
            Event::TextDelta(text) => self.stream(TranscriptItem::Answer(text)),
            Event::ReasoningDelta(text) => self.stream(TranscriptItem::Reasoning(text)),
            Event::Discard => self.replace_streamed(Vec::new()),
            Event::Reply { reply } => {
                let entries = reply.blocks.into_iter().filter_map(|block| match block {
                    Block::Text { text, .. } if !text.trim().is_empty() => {
                        Some(TranscriptItem::Answer(text))
                    }
                    Block::Reasoning { text, .. } if !text.trim().is_empty() => {
                        Some(TranscriptItem::Reasoning(text))
                    }
                    _ => None,
                });
                self.replace_streamed(entries.collect());
            }
            Event::Call(call) if is_event_hook(&call.id) => {
                self.unshown.insert(call.id.clone(), CallBlock::new(call));
            }
            Event::Exit(exit) if let Some(hook) = self.unshown.get_mut(&exit.call) => {
                hook.exits.push(exit)
            }
            Event::Result(result) if let Some(mut hook) = self.unshown.remove(&result.id) => {
                if !result.is_of_quiet_hook() {
                    hook.finish(result);
                    self.push(TranscriptItem::Call(Box::new(hook)));
                }
            }
            Event::Call(call) => {
                self.running.insert(call.id.clone(), self.numbers().end);
                self.push(TranscriptItem::Call(Box::new(CallBlock::new(call))));
            }
            Event::Output { call, text } => self.change_call(&call, |call| call.live.push(&text)),
            Event::Exit(exit) if self.running.contains_key(&exit.call) => {
                self.change_call(&exit.call.clone(), |call| call.exits.push(exit));
            }
            Event::Exit(exit) => self.push(TranscriptItem::Exit(Box::new(exit))),
            Event::Result(result) => {
                let id = result.id.clone();
                self.change_call(&id, |call| call.finish(result));
                self.running.remove(&id);
            }
            Event::Notice { level, text } => self.push(TranscriptItem::Notice(level, text)),
            Event::Error { message, fix } => self.push(TranscriptItem::Error { message, fix }),
            Event::Job(text) => self.push(TranscriptItem::Listing(text)),
            Event::TurnFinished { outcome, changed, tally } => {
                self.finish_turn(TurnEnd { outcome, changed, tally })
            }
            Event::Undone { summary, .. } => self.push(TranscriptItem::Undone(summary)),
            Event::Plan { steps } => {
                let id = self
                    .running
                    .iter()
                    .max_by_key(|(_, number)| **number)
                    .map(|(id, _)| id.clone());
                self.change_call(&id.unwrap_or_default(), |call| call.plan = steps);
            }
            Event::Instructions { .. }
            | Event::Compacted { .. }
            | Event::Spent { .. }
            | Event::McpTools { .. }
            | Event::Withdrawn { .. }
            | Event::Invoked { .. }
            | Event::Bearings { .. }
            | Event::Remark { .. }
            | Event::JobEnded { .. }
            | Event::Answered { .. }
            | Event::Mention(_)
            | Event::Models(_)
            | Event::Settled
            | Event::Busy(_)
            | Event::Files(_)
            | Event::Switch(_)
            | Event::Review(_)
            | Event::ReviewCounted { .. }
            | Event::ReviewOpened { .. }
            | Event::Draft(_)
            | Event::Context { .. }
            | Event::Profile { .. }
            | Event::Trusted
            | Event::Permitted { .. }
            | Event::PermitDropped { .. }
            | Event::Rehearsed(_)
            | Event::Status(_)
            | Event::Activity(_)
            | Event::TaskActivity { .. }
            | Event::Question(_)
            | Event::QuestionDropped(_) => {}
        }
    }

    /// For a turn whose end was never stored, since Backstay was killed.
    pub fn abandon_turn(&mut self) {
        let outcome = Outcome::Interrupted;
        self.finish_turn(TurnEnd { outcome, changed: Vec::new(), tally: Default::default() });
    }

    fn finish_turn(&mut self, end: TurnEnd) {
        for id in self.running.keys().cloned().collect::<Vec<_>>() {
            self.change_call(&id, CallBlock::abandon);
        }
        self.running.clear();
        self.unshown.clear();
        self.streamed.clear();
        if !end.lines().is_empty() {
            self.push(TranscriptItem::TurnEnd(Box::new(end)));
        }
    }

    pub fn push(&mut self, entry: TranscriptItem) {
        self.size += entry.size();
        self.entries.push_back(entry);
        while self.size > BUDGET && self.entries.len() > 1 {
            self.size -= self.entries.pop_front().map_or(0, |entry| entry.size());
            self.toggled.remove(&self.first);
            self.first += 1;
            self.laid_out.remove(&self.first);
        }
    }

    /// Adds the block of the user's own command, and gives its number.
    pub fn push_own(&mut self, block: CallBlock) -> usize {
        self.has_begun = true;
        self.push(TranscriptItem::Call(Box::new(block)));
        self.numbers().end - 1
    }

    pub fn toggle_folds(&mut self) {
        self.unfolded = !self.unfolded;
        self.toggled = HashSet::new();
        self.revealed = None;
        self.forget_layout();
    }

    fn toggle_fold(&mut self, number: usize) {
        if self.is_unfolded(number) == self.unfolded {
            self.toggled.insert(number);
        } else {
            self.toggled.remove(&number);
        }
        self.revealed.take_if(|revealed| *revealed == number);
        self.laid_out.remove(&number);
    }

    fn is_unfolded(&self, number: usize) -> bool {
        self.revealed == Some(number) || self.unfolded != self.toggled.contains(&number)
    }

    pub fn reveal(&mut self, number: Option<usize>) {
        self.revealed = number;
        self.forget_layout();
    }

    pub fn forget_layout(&mut self) {
        self.laid_out.clear();
    }

    /// Whether the user has sent or run anything.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Whether old entries have left the screen.
    pub fn is_cut(&self) -> bool {
        self.first > 0
    }

    /// The model's answers, newest first.
    pub fn answers(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().rev().filter_map(|entry| match entry {
            TranscriptItem::Answer(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn last_command(&self) -> Option<&str> {
        self.entries.iter().rev().find_map(|entry| match entry {
            TranscriptItem::Call(call) if call.is_command() => Some(call.title.as_str()),
            _ => None,
        })
    }

    pub fn has_running_command(&self) -> bool {
        let mut running = self.running.values().filter_map(|number| self.entry(*number));
        running.any(|entry| matches!(entry, TranscriptItem::Call(call) if call.is_command()))
    }

    /// The next entry that is worth choosing: a dim remark is not, nor a discarded stream.
    fn block_beside(&self, number: usize, backwards: bool) -> Option<usize> {
        let is_block = |number: &usize| match self.entry(*number) {
            None | Some(TranscriptItem::Notice(Level::Info, _)) => false,
            Some(TranscriptItem::Answer(text)) => !text.trim().is_empty(),
            Some(_) => true,
        };
        let Range { start, end } = self.numbers();
        if backwards { (start..number).rfind(is_block) } else { (number + 1..end).find(is_block) }
    }

    fn numbers(&self) -> Range<usize> {
        self.first..self.first + self.entries.len()
    }

    pub fn entry(&self, number: usize) -> Option<&TranscriptItem> {
        self.entries.get(number.checked_sub(self.first)?)
    }

    fn change(&mut self, number: usize, change: impl FnOnce(&mut TranscriptItem)) {
        if let Some(entry) = number.checked_sub(self.first).and_then(|at| self.entries.get_mut(at))
        {
            self.size -= entry.size();
            change(entry);
            self.size += entry.size();
            self.laid_out.remove(&number);
        }
    }

    fn change_call(&mut self, id: &str, change: impl FnOnce(&mut CallBlock)) {
        if let Some(&number) = self.running.get(id) {
            self.change_block(number, change);
        }
    }

    pub fn change_block(&mut self, number: usize, change: impl FnOnce(&mut CallBlock)) {
        self.change(number, |entry| {
            if let TranscriptItem::Call(call) = entry {
                change(call);
            }
        });
    }

    fn stream(&mut self, delta: TranscriptItem) {
        let same_kind = |entry| std::mem::discriminant(entry) == std::mem::discriminant(&delta);
        let open =
            self.streamed.last().filter(|&&number| self.entry(number).is_some_and(same_kind));
        match (open.copied(), &delta) {
            (Some(number), TranscriptItem::Answer(more) | TranscriptItem::Reasoning(more)) => self
                .change(number, |entry| {
                    if let TranscriptItem::Answer(text) | TranscriptItem::Reasoning(text) = entry {
                        text.push_str(more);
                    }
                }),
            _ => {
                self.streamed.push(self.numbers().end);
                self.push(delta);
            }
        }
    }

    /// In place, so that a reader who has scrolled into the stream stays where they are.
    fn replace_streamed(&mut self, entries: Vec<TranscriptItem>) {
        let mut entries = entries.into_iter();
        for number in std::mem::take(&mut self.streamed) {
            let whole = entries.next().unwrap_or(TranscriptItem::Answer(String::new()));
            self.change(number, |entry| *entry = whole);
            self.laid_out.remove(&(number + 1));
        }
        entries.for_each(|entry| self.push(entry));
    }

    /// An entry's paras with the gap above them. Empty for an entry that shows nothing.
    fn paras(&mut self, number: usize) -> Rc<[Para]> {
        if let Some(paras) = self.laid_out.get(&number) {
            return paras.clone();
        }
        let paras = self.lay_out(number, self.is_unfolded(number));
        self.laid_out.entry(number).insert_entry(paras.into()).get().clone()
    }

    fn lay_out(&self, number: usize, unfolded: bool) -> Vec<Para> {
        let Some(entry) = self.entry(number) else { return Vec::new() };
        let mut paras = entry.paras(unfolded);
        let earlier = number.checked_sub(1).and_then(|number| self.entry(number));
        if !paras.is_empty() && !earlier.is_some_and(|earlier| entry.follows_closely(earlier)) {
            paras.insert(0, Para::default());
        }
        if number == self.first && number > 0 {
            let text = "… the start of this conversation is saved, but too long to show";
            paras.insert(0, Para::indented(2, text, theme().dim));
        }
        paras
    }
}

#[cfg(test)]
impl Transcript {
    /// The bytes held, and how many entries are laid out.
    pub fn footprint(&self) -> (usize, usize) {
        let live = self.entries.iter().map(|entry| match entry {
            TranscriptItem::Call(call) => call.live.text.capacity(),
            _ => 0,
        });
        (self.size + live.sum::<usize>(), self.laid_out.len())
    }
}
