//! The public form of the events, for `exec --json`. Fields may be added, and none changed.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::protocol::{Event, Level, Purpose, Reply, TotalCost, Usage};

pub struct JsonLines {
    conversation: String,
    profile: String,
    /// Whether each request to a model gets a line.
    has_requests: bool,
    usage: Usage,
    /// What the conversation had cost before this turn, and what it has cost by now.
    cost_before: Option<TotalCost>,
    cost: TotalCost,
}

impl JsonLines {
    pub fn new(conversation: String, profile: String, has_requests: bool) -> Self {
        Self {
            conversation,
            profile,
            has_requests,
            usage: Usage::default(),
            cost_before: None,
            cost: TotalCost::Nothing,
        }
    }

    /// Counts a request, and gives its line if those are wanted. Only a step of the turn has a `reply`.
    fn request(
        &mut self,
        model: &str,
        purpose: Purpose,
        usage: Usage,
        reply: Option<&Reply>,
    ) -> Option<Value> {
        self.usage = self.usage.plus(usage);
        // A reply with no model is one that Backstay made, to carry an attachment.
        (self.has_requests && !model.is_empty()).then(|| {
            let thoughts = Vec::from_iter(reply.into_iter().flat_map(Reply::thoughts));
            let calls = reply.into_iter().flat_map(Reply::calls).map(|call| &call.id);
            json!({
                "type": "request", "time": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
                "model": model, "purpose": purpose, "usage": usage,
                "reasoning": thoughts.join("\n\n"), "calls": Vec::from_iter(calls),
            })
        })
    }

    /// In dollars. `None` if a price is unknown, or a subscription pays.
    fn cost_of_turn(&self) -> Option<f64> {
        let dollars = |cost| match cost {
            TotalCost::Nothing => Some(0.0),
            TotalCost::Dollars(dollars) => Some(dollars),
            TotalCost::OnPlan | TotalCost::Unknown => None,
        };
        Some(dollars(self.cost)? - dollars(self.cost_before?)?)
    }

    pub fn of(&mut self, event: &Event) -> Vec<Value> {
        vec![match event {
            Event::TurnStarted { turn, prompt } => {
                json!({"type": "turn_started", "conversation": self.conversation, "turn": turn, "prompt": prompt, "profile": self.profile})
            }
            Event::Reply { reply } => {
                let request = self.request(reply.model(), Purpose::Step, reply.usage, Some(reply));
                let texts = reply.texts().map(|text| json!({"type": "text", "text": text}));
                return request.into_iter().chain(texts).collect();
            }
            Event::Spent { model, usage, purpose } => {
                return Vec::from_iter(self.request(model, *purpose, *usage, None));
            }
            Event::Status(status) => {
                self.cost_before.get_or_insert(status.cost);
                self.cost = status.cost;
                return Vec::new();
            }
            Event::Call(call) => {
                json!({"type": "call", "id": call.id, "tool": call.tool, "arguments": call.arguments, "task": call.task})
            }
            Event::Exit(exit) => json!({
                "type": "exit", "id": exit.call, "kind": exit.kind, "resource": exit.resource,
                "judge": exit.judge, "allowed": exit.allowed, "summary": exit.summary,
            }),
            Event::Result(result) => json!({
                "type": "result", "id": result.id, "status": result.status, "output": result.output,
                "exit_code": result.exit_code, "duration_ms": result.duration_ms, "blocked": result.blocked,
                "hit": result.hit, "diagnostics": result.diagnostics,
            }),
            Event::Notice { level, text } => {
                json!({"type": "notice", "level": level, "text": text})
            }
            Event::Error { message, fix } => {
                json!({"type": "error", "message": message, "fix": fix})
            }
            Event::Undone { summary, .. } => {
                json!({"type": "notice", "level": Level::Info, "text": summary})
            }
            Event::TurnFinished { outcome, changed, tally } => {
                let (added, removed) = tally.lines.unzip();
                let receipt = tally.receipt.clone().unwrap_or_default();
                json!({
                    "type": "turn_finished", "outcome": outcome, "changed": changed, "usage": self.usage, "cost": self.cost_of_turn(),
                    "added": added, "removed": removed, "lost": tally.lost, "uncovered": tally.uncovered, "runs_later": tally.runs_later,
                    "skipped": tally.skipped, "foreign": tally.foreign, "writable": tally.writable, "hosts": tally.hosts,
                    "ran_outside": tally.ran_outside, "serving": tally.serving, "listening": tally.listening,
                    "checks": receipt.checks, "weakened": receipt.weakened,
                })
            }
            _ => return Vec::new(),
        }]
    }
}
