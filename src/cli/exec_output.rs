//! What `exec` prints of a turn: text or JSON lines, with a rehearsal's report and a schema's checked answer.

use std::sync::Arc;

use serde_json::Value;

use super::json_lines::JsonLines;
use super::plain::Plain;
use super::print;
use super::rehearsal::Report;
use crate::agent::OutputSchema;
use crate::protocol::{Event, Outcome, Receipt, Reply};
use crate::text::inert;

pub enum Form {
    Text(Plain),
    Json(JsonLines),
}

pub struct Output {
    form: Form,
    is_dry: bool,
    pub report: Report,
    is_rehearsed: bool,
    schema: Option<Arc<OutputSchema>>,
    /// The JSON of the latest reply, if that fits the schema. A hook can still send the model back to work.
    answer: Option<Value>,
}

impl Output {
    pub fn new(form: Form, is_dry: bool, schema: Option<Arc<OutputSchema>>) -> Self {
        Self { form, is_dry, report: Report::default(), is_rehearsed: false, schema, answer: None }
    }

    /// Returns whether it could be written.
    pub fn show(&mut self, event: &Event) -> bool {
        match event {
            Event::Exit(exit) if self.is_dry => self.report.exits.push(exit.clone()),
            Event::Rehearsed(result) => {
                self.report.result = result.clone();
                self.is_rehearsed = true;
            }
            Event::Reply { reply } => {
                let schema = self.schema.as_ref().filter(|_| reply.calls().next().is_none());
                self.answer = schema.and_then(|schema| schema.check(reply).ok());
            }
            Event::TurnFinished { outcome, .. } if *outcome != Outcome::Done => self.answer = None,
            _ => {}
        }
        let is_last = matches!(event, Event::TurnFinished { .. });
        match (&mut self.form, event) {
            (Form::Json(lines), _) => lines.of(event).into_iter().all(|mut line| {
                if is_last && self.is_dry {
                    line["rehearsal"] = self.report.json();
                }
                if let Some(answer) = self.answer.take_if(|_| is_last) {
                    line["output"] = answer;
                }
                print::json(&line)
            }),
            (Form::Text(plain), Event::Reply { reply }) if self.schema.is_some() => {
                plain.show_thoughts(reply) && self.show_other_words(reply)
            }
            // The line that ends a turn would say that files have changed.
            (Form::Text(_), Event::TurnFinished { tally, .. }) if self.is_dry => {
                let mut checks = tally.receipt.iter().flat_map(Receipt::details);
                checks.all(|line| print::err(inert(&line))) && self.finish_text()
            }
            (Form::Text(plain), _) => plain.show(event) && (!is_last || self.finish_text()),
        }
    }

    /// Under a schema, stdout is kept for the answer. A reply that is just that answer is not printed twice.
    fn show_other_words(&self, reply: &Reply) -> bool {
        let is_answer = |text: &str| {
            self.answer.is_some() && serde_json::from_str::<Value>(text).ok() == self.answer
        };
        reply.texts().filter(|text| !is_answer(text)).all(|text| print::err(text.trim_end()))
    }

    fn finish_text(&self) -> bool {
        let write: fn(String) -> bool = if self.schema.is_some() { print::err } else { print::out };
        (!self.is_rehearsed || self.report.print(write)) && self.answer.iter().all(print::json)
    }
}
