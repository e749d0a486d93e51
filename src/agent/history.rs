//! Folds events into the messages that the model gets. After any event, they are a history that a
//! strict server accepts, so no kill can leave one that needs repair.

use super::protocol::{CallStatus, Event, Judge, Rewind, Usage};
use super::veil::Veil;
use crate::model::{Message, Stop, ToolResult};

const NOT_RUN: &str = "This call was not run: the turn ended first.";
const CUT: &str = "<backstay>Your answer was cut at the output limit, and a call that it cut was not run. Work in smaller steps.</backstay>";
const UNFINISHED: &str =
    "Backstay was stopped during this call. It may have run in part; check before you repeat it.";

#[derive(Default)]
pub struct History {
    pub messages: Vec<Message>,
    pub turns: u32,
    /// What the model was last told about its situation.
    pub context: String,
    pub usage: Usage,
    /// The last undo or redo that it has heard of.
    pub operation: i64,
    /// Who decided the latest exit.
    pub last_judge: Option<Judge>,
    pub veil: Veil,
    starts: Vec<Start>,
    /// What each rewind took out, while a redo can still put it back.
    rewound: Vec<(Vec<Message>, Vec<Start>)>,
}

/// Where a turn begins: after this many messages, and this much of the last one's text.
#[derive(Clone)]
struct Start {
    turn: u32,
    /// The prompt, and the notes in the turn's dialogs.
    words: Vec<String>,
    /// Whether one of its results had an injection hit that the user has not cleared.
    has_hit: bool,
    messages: usize,
    text: usize,
}

impl History {
    /// All that the user typed, and nothing else: the only source of consent.
    pub fn user_words(&self) -> Vec<&str> {
        self.starts.iter().flat_map(|start| &start.words).map(String::as_str).collect()
    }

    /// A hit counts for as long as its turn is among the messages.
    pub fn has_hit(&self) -> bool {
        self.starts.iter().any(|start| start.has_hit)
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::TurnStarted { turn, prompt } => {
                self.turns = *turn;
                self.rewound.clear();
                let text = if let Some(Message::User { text, .. }) = self.messages.last() {
                    text.len()
                } else {
                    0
                };
                self.starts.push(Start {
                    turn: *turn,
                    words: vec![prompt.clone()],
                    has_hit: false,
                    messages: self.messages.len(),
                    text,
                });
                self.say(prompt);
            }
            Event::Context { text } => {
                self.context.clone_from(text);
                self.say(text);
            }
            Event::Reply { reply } => {
                if reply.usage != Usage::default() {
                    self.usage = reply.usage;
                }
                // Each call has its result from the start; the real one replaces it.
                let not_run = |call: &crate::model::ToolCall| ToolResult {
                    call_id: call.id.clone(),
                    output: NOT_RUN.into(),
                    is_error: true,
                };
                let results: Vec<_> = reply.calls().map(not_run).collect();
                if !results.is_empty() || reply.texts().next().is_some() {
                    self.messages.push(Message::Assistant(reply.clone()));
                }
                if !results.is_empty() {
                    self.messages.push(Message::User { results, text: String::new() });
                }
                if reply.stop == Stop::Length {
                    self.say(CUT);
                }
            }
            Event::Exit(exit) => {
                self.last_judge = Some(exit.judge);
                if let Some(start) = self.starts.last_mut() {
                    start.words.extend(exit.note.clone());
                }
                if exit.overrides {
                    let note = exit
                        .note
                        .as_ref()
                        .map(|note| format!(" They added: {note}"))
                        .unwrap_or_default();
                    self.say(&format!("<backstay>The user overrode the reviewer's refusal of {} {}. If the task still needs it, make the same call again.{note}</backstay>", exit.kind.name(), exit.resource));
                }
            }
            Event::Call(call) => self.answer(&call.id, UNFINISHED, true),
            Event::Result(result) => {
                if let Some(start) = self.starts.last_mut() {
                    start.has_hit |= result.hit.is_some();
                }
                self.answer(&result.id, &result.output, result.status != CallStatus::Ok)
            }
            Event::Trusted => self.starts.iter_mut().for_each(|start| start.has_hit = false),
            Event::Undone { operation, rewind, summary } => {
                self.operation = *operation;
                self.rewind(*rewind);
                self.say(&format!("<backstay>The user {summary}. Read files again before you rely on them.</backstay>"));
            }
            _ => {}
        }
    }

    fn rewind(&mut self, rewind: Rewind) {
        match rewind {
            Rewind::No => return,
            Rewind::ToBefore(turn) => {
                self.rewound.push((self.messages.clone(), self.starts.clone()));
                let kept = self.starts.partition_point(|start| start.turn < turn);
                if let Some(start) = self.starts.split_off(kept).first() {
                    self.messages.truncate(start.messages);
                    if let Some(Message::User { text, .. }) = self.messages.last_mut() {
                        text.truncate(text.floor_char_boundary(start.text));
                    }
                }
            }
            Rewind::Reversed => {
                if let Some(earlier) = self.rewound.pop() {
                    (self.messages, self.starts) = earlier;
                }
            }
        }
        // It may have gone with those turns, so it is told again.
        self.context.clear();
    }

    fn say(&mut self, words: &str) {
        let words = &self.veil.cover(words);
        match self.messages.last_mut() {
            Some(Message::User { text, .. }) if text.is_empty() => words.clone_into(text),
            Some(Message::User { text, .. }) => *text = format!("{text}\n\n{words}"),
            _ => self.messages.push(Message::User { results: Vec::new(), text: words.to_owned() }),
        }
    }

    fn answer(&mut self, id: &str, output: &str, is_error: bool) {
        if let Some(Message::User { results, .. }) = self.messages.last_mut()
            && let Some(result) = results.iter_mut().find(|result| result.call_id == id)
        {
            (result.output, result.is_error) = (self.veil.cover(output), is_error);
        }
    }
}
