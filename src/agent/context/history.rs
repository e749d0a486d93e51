//! Folds events into the messages that the model gets. After any event, they are a history that a
//! strict server accepts, so no kill can leave one that needs repair.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::mcp_tools::{self, McpTools};
use super::side_results;
use crate::agent::spending::Spending;
use crate::call::filter::path_aliases::PathAliases;
use crate::model::{Message, ToolResult};
use crate::protocol::{
    CallStatus, Check, CheckKind, Event, Image, Judge, PlanStep, Rewind, Stop, Usage,
};

const NOT_RUN: &str = "This call was not run: the turn ended first.";
const CUT: &str = "<backstay>Your answer was cut at the output limit, and a call that it cut was not run. Work in smaller steps.</backstay>";
const UNFINISHED: &str =
    "Backstay was stopped during this call. It may have run in part; check before you repeat it.";

#[derive(Default)]
pub struct History {
    pub thread: Thread,
    pub turns: u32,
    /// What the model was last told about its situation.
    pub context: String,
    /// That of the last turn; `None` while all have run in the default.
    pub profile: Option<String>,
    /// Of the last answer, while the messages have only grown since.
    pub usage: Usage,
    pub spent: Spending,
    /// The last undo or redo that it has heard of.
    pub operation: i64,
    /// Who decided the latest exit.
    pub last_judge: Option<Judge>,
    pub permits: Vec<crate::protocol::Permit>,
    /// Each host that an exit has opened.
    pub known_hosts: Vec<String>,
    /// The version of each file that the model last read or wrote.
    pub seen: std::sync::Arc<crate::protocol::Seen>,
    pub path_aliases: PathAliases,
    /// The skills and commands whose hooks apply, since they have run.
    pub invoked: BTreeSet<String>,
    /// Whether the last turn has neither an answer nor an end.
    pub is_unanswered: bool,
    /// The jobs that the model takes to be running.
    pub jobs: BTreeSet<u32>,
    /// The last test that a turn ran, or rather the last that passed in that turn.
    pub last_test: Option<Check>,
    /// What each rewind took out, while a redo can still put it back.
    rewound: Vec<Thread>,
}

/// What a rewind takes back.
#[derive(Default, Clone)]
pub struct Thread {
    pub messages: Vec<Message>,
    pub plan: Vec<PlanStep>,
    pub mcp_tools: McpTools,
    starts: Vec<Start>,
    /// The instructions among the messages: their turn, their source and their text.
    told: Vec<(u32, String, String)>,
    /// The turn in which the bearings were told, while they are among the messages.
    bearings_turn: Option<u32>,
    /// As it was before its last compaction.
    uncompacted: Option<Arc<Thread>>,
}

/// Where a turn begins: after this many messages, and this much of the last one's text.
#[derive(Clone)]
struct Start {
    turn: u32,
    /// The prompt, what was said during the turn, the notes in its dialogs, and typed answers.
    words: Vec<String>,
    /// The calls whose results had an injection hit that the user has not cleared.
    hits: Vec<String>,
    has_changed_files: bool,
    messages: usize,
    text: usize,
    plan: Vec<PlanStep>,
}

impl History {
    /// All that the user typed, and nothing else: the only source of consent.
    pub fn user_words(&self) -> Vec<&str> {
        self.thread.starts.iter().flat_map(|start| &start.words).map(String::as_str).collect()
    }

    /// Each turn's number and prompt.
    pub fn prompts(&self) -> impl DoubleEndedIterator<Item = (u32, &str)> {
        self.thread
            .starts
            .iter()
            .filter_map(|start| Some((start.turn, start.words.first()?.as_str())))
    }

    /// The numbers of the turns that changed files.
    pub fn changing_turns(&self) -> impl Iterator<Item = u32> {
        self.thread.starts.iter().filter(|start| start.has_changed_files).map(|start| start.turn)
    }

    pub fn hits(&self) -> impl Iterator<Item = &str> {
        self.thread.starts.iter().flat_map(|start| &start.hits).map(String::as_str)
    }

    /// A hit counts for as long as its result is among the messages.
    pub fn has_hit(&self) -> bool {
        self.hits().next().is_some()
    }

    /// The instructions that the model has, each source's latest only.
    pub fn instructions(&self) -> BTreeMap<&str, &str> {
        self.thread.told.iter().map(|(_, source, text)| (source.as_str(), text.as_str())).collect()
    }

    pub fn apply(&mut self, event: &Event) {
        self.spent.count(event);
        if let Event::Exit(exit) = event
            && exit.allowed
            && exit.kind == crate::protocol::ExitKind::Host
            && !self.known_hosts.contains(&exit.resource)
        {
            self.known_hosts.push(exit.resource.clone());
        }
        match event {
            Event::Permitted { permit } => {
                // A line's new permit takes the place of the one that has lapsed.
                self.permits.retain(|known| !known.is_renewed_by(permit));
                self.permits.push(permit.clone());
            }
            Event::PermitDropped { permit } => self.permits.retain(|known| known != permit),
            Event::TurnStarted { turn, prompt } => {
                self.turns = *turn;
                self.is_unanswered = true;
                self.rewound.clear();
                let text = if let Some(Message::User { text, .. }) = self.thread.messages.last() {
                    text.len()
                } else {
                    0
                };
                self.thread.starts.push(Start {
                    turn: *turn,
                    words: vec![prompt.clone()],
                    hits: Vec::new(),
                    has_changed_files: false,
                    plan: self.thread.plan.clone(),
                    messages: self.thread.messages.len(),
                    text,
                });
                self.say(prompt);
            }
            Event::Context { text } => {
                self.context.clone_from(text);
                self.say(text);
            }
            Event::TurnFinished { changed, tally, .. } => {
                let checks = tally.receipt.iter().flat_map(|receipt| &receipt.checks);
                let test =
                    checks.filter(|it| it.kind == CheckKind::Test).max_by_key(|it| it.passed);
                self.last_test = test.cloned().or(self.last_test.take());
                self.is_unanswered = false;
                if let Some(start) = self.thread.starts.last_mut() {
                    start.has_changed_files = !changed.is_empty();
                }
            }
            Event::Profile { name } => self.profile = Some(name.clone()),
            Event::Steered { text } => {
                self.thread.add_words(text);
                self.say(text);
            }
            Event::Answered { text } => self.thread.add_words(text),
            Event::Bearings { text } => {
                self.thread.bearings_turn = Some(self.turns);
                self.say(text);
            }
            Event::Remark { text } => self.say(text),
            Event::JobEnded { job, text } => {
                self.jobs.remove(job);
                text.iter().for_each(|text| self.say(text));
            }
            Event::Instructions { source, text } => {
                self.thread.told.push((self.turns, source.clone(), text.clone()));
                self.say(&format!(
                    "<instructions from={source:?}>\n{}\n</instructions>",
                    text.trim()
                ));
            }
            Event::McpTools { tools, is_late: false } => self.thread.mcp_tools.declare(tools),
            Event::McpTools { tools, is_late: true } => {
                self.thread.mcp_tools.announce(self.turns, tools);
                self.say(&mcp_tools::announcement(tools));
            }
            Event::Plan { steps } => self.thread.plan.clone_from(steps),
            Event::Compacted { text, kept, keeps_hits } => self.compact(text, *kept, *keeps_hits),
            Event::Reply { reply } => {
                self.is_unanswered = false;
                if reply.usage != Usage::default() {
                    self.usage = reply.usage;
                }
                // Each call has its result from the start; the real one replaces it.
                let not_run = |call: &crate::protocol::ToolCall| ToolResult {
                    call_id: call.id.clone(),
                    output: NOT_RUN.into(),
                    is_error: true,
                    images: Vec::new(),
                };
                let results: Vec<_> = reply.calls().map(not_run).collect();
                if !results.is_empty() || reply.texts().next().is_some() {
                    self.thread.messages.push(Message::Assistant(reply.clone()));
                }
                if !results.is_empty() {
                    self.thread.messages.push(Message::User { results, text: String::new() });
                }
                if reply.stop == Stop::Length {
                    self.say(CUT);
                }
            }
            Event::Exit(exit) => {
                self.last_judge = Some(exit.judge);
                exit.note.iter().for_each(|note| self.thread.add_words(note));
                if exit.overrides {
                    let note = exit
                        .note
                        .as_ref()
                        .map(|note| format!(" They added: {note}"))
                        .unwrap_or_default();
                    self.say(&format!("<backstay>The user overrode the reviewer's refusal of {} {}. If the task still needs it, make the same call again.{note}</backstay>", exit.kind.name(), exit.resource));
                }
            }
            Event::Call(call) => self.answer(&call.id, UNFINISHED, true, &[]),
            Event::Result(result) => {
                if let Some(start) = self.thread.starts.last_mut() {
                    // A task's report can pass on what it read in words that score no hit.
                    let id = result.id.split_once('/').map_or(&*result.id, |(task, _)| task);
                    start.hits.extend(result.hit.as_ref().map(|_| id.to_owned()));
                }
                self.jobs.extend(result.job);
                std::sync::Arc::make_mut(&mut self.seen).extend(result.seen.clone());
                side_results::report(result, &self.seen).iter().for_each(|report| self.say(report));
                let is_error = result.status != CallStatus::Ok;
                self.answer(&result.id, &result.output, is_error, &result.images)
            }
            Event::Withdrawn { turn } => {
                self.thread.cut_before(*turn);
                self.context.clear();
            }
            Event::Invoked { source } => drop(self.invoked.insert(source.clone())),
            Event::Trusted => self.thread.starts.iter_mut().for_each(|start| start.hits.clear()),
            Event::Undone { operation, rewind, summary } => {
                self.operation = *operation;
                self.rewind(*rewind);
                self.say(&format!("<backstay>The user {summary}. Read files again before you rely on them.</backstay>"));
            }
            _ => {}
        }
    }

    fn compact(&mut self, text: &str, kept: usize, keeps_hits: bool) {
        let thread = &mut self.thread;
        thread.uncompacted = Some(Arc::new(thread.clone()));
        let tail = thread.messages.split_off(thread.messages.len().saturating_sub(kept));
        let is_kept = |id: &String| {
            tail.iter().any(|message| match message {
                Message::User { results, text } => {
                    results.iter().any(|it| it.call_id == *id)
                        || side_results::place(id, text).is_some()
                }
                Message::Assistant(_) => false,
            })
        };
        thread.starts.iter_mut().for_each(|it| it.hits.retain(|id| keeps_hits || is_kept(id)));
        thread.messages =
            vec![Message::User { results: Vec::new(), text: self.path_aliases.cover(text) }];
        thread.messages.extend(tail);
        thread.told.clear();
        thread.bearings_turn = None;
        thread.mcp_tools = McpTools::default();
        (self.context, self.usage) = Default::default();
    }

    fn rewind(&mut self, rewind: Rewind) {
        match rewind {
            Rewind::No => return,
            Rewind::ToBefore(turn) => {
                self.rewound.push(self.thread.clone());
                self.thread.cut_before(turn);
            }
            Rewind::Reversed => {
                if let Some(earlier) = self.rewound.pop() {
                    self.thread = earlier;
                }
            }
        }
        self.usage = Usage::default();
        // It may have gone with those turns, so it is told again.
        self.context.clear();
    }

    fn say(&mut self, words: &str) {
        let words = &self.path_aliases.cover(words);
        match self.thread.messages.last_mut() {
            Some(Message::User { text, .. }) if text.is_empty() => words.clone_into(text),
            Some(Message::User { text, .. }) => *text = format!("{text}\n\n{words}"),
            _ => self
                .thread
                .messages
                .push(Message::User { results: Vec::new(), text: words.to_owned() }),
        }
    }

    fn answer(&mut self, id: &str, output: &str, is_error: bool, images: &[Image]) {
        if let Some(Message::User { results, .. }) = self.thread.messages.last_mut()
            && let Some(result) = results.iter_mut().find(|result| result.call_id == id)
        {
            (result.output, result.is_error) = (self.path_aliases.cover(output), is_error);
            result.images = images.to_vec();
        }
    }
}

impl Thread {
    pub fn has_bearings(&self) -> bool {
        self.bearings_turn.is_some()
    }

    fn add_words(&mut self, typed: &str) {
        self.starts.last_mut().into_iter().for_each(|start| start.words.push(typed.to_owned()));
    }

    fn cut_before(&mut self, turn: u32) {
        // A summary that holds something of that turn must go too.
        let has_turn =
            |thread: &mut Arc<Self>| thread.starts.last().is_some_and(|it| it.turn >= turn);
        while let Some(earlier) = self.uncompacted.take_if(has_turn) {
            *self = Arc::unwrap_or_clone(earlier);
        }
        let kept = self.starts.partition_point(|start| start.turn < turn);
        if let Some(start) = self.starts.drain(kept..).next() {
            self.messages.truncate(start.messages);
            if let Some(Message::User { text, .. }) = self.messages.last_mut() {
                text.truncate(text.floor_char_boundary(start.text));
            }
            self.plan = start.plan;
        }
        self.told.retain(|(told_in, ..)| *told_in < turn);
        self.bearings_turn.take_if(|told_in| *told_in >= turn);
        self.mcp_tools.forget_from(turn);
    }
}
