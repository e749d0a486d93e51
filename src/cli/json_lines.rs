//! The public form of the events, for `exec --json`. Fields may be added, and none changed.

use serde_json::{Value, json};

use crate::protocol::{Event, Level, Usage};

pub struct JsonLines {
    conversation: String,
    usage: Usage,
}

impl JsonLines {
    pub fn new(conversation: String) -> Self {
        Self { conversation, usage: Usage::default() }
    }

    pub fn of(&mut self, event: &Event) -> Vec<Value> {
        vec![match event {
            Event::TurnStarted { turn, prompt } => {
                json!({"type": "turn_started", "conversation": self.conversation, "turn": turn, "prompt": prompt})
            }
            Event::Reply { reply } => {
                self.usage = self.usage.plus(reply.usage);
                return reply.texts().map(|text| json!({"type": "text", "text": text})).collect();
            }
            Event::Spent { usage, .. } => {
                self.usage = self.usage.plus(*usage);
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
                    "type": "turn_finished", "outcome": outcome, "changed": changed, "usage": self.usage,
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
