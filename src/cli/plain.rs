//! A turn's events as text, for `exec` and for the tour without a terminal.

use std::collections::HashMap;

use super::print;
use crate::problem::Problem;
use crate::protocol::{
    CallResult, CallStatus, EndLine, Ending, Event, Level, PlanStep, Reader, Reply, is_event_hook,
};
use crate::text::{clipped, counted};
use crate::tui;

const SHOWN_THOUGHT: usize = 400;
const SHOWN_LINES: usize = 8;
const SHOWN_DIFF_LINES: usize = 40;

/// The model's words go to stdout, and everything else to `progress`.
pub struct Plain {
    progress: fn(String) -> bool,
    titles: HashMap<String, String>,
    /// The call whose title was printed last.
    last: String,
}

impl Plain {
    pub fn new(progress: fn(String) -> bool) -> Self {
        Self { progress, titles: HashMap::new(), last: String::new() }
    }

    /// The last line of each thought. That is where a model such as Claude says what it will do next.
    pub fn show_thoughts(&self, reply: &Reply) -> bool {
        let mut lines = reply.thoughts().filter_map(|thought| thought.trim().lines().next_back());
        lines.all(|line| (self.progress)(format!("~ {}", clipped(line, SHOWN_THOUGHT))))
    }

    pub fn show(&mut self, event: &Event) -> bool {
        let text = match event {
            Event::Reply { reply } => {
                return self.show_thoughts(reply)
                    && reply.texts().all(|text| print::out(text.trim_end()));
            }
            Event::Call(call) => {
                self.titles.insert(call.id.clone(), call.numbered_title());
                if is_event_hook(&call.id) {
                    return true;
                }
                self.last.clone_from(&call.id);
                format!("● {}", call.numbered_title())
            }
            Event::Plan { steps } => {
                let line = |step: &PlanStep| format!("    {} {}", step.status.mark(), step.step);
                steps.iter().map(line).collect::<Vec<_>>().join("\n")
            }
            Event::Exit(exit) if exit.allowed && !is_event_hook(&exit.call) => {
                format!("  {}", exit.summary)
            }
            Event::Result(result) if result.is_of_quiet_hook() => {
                self.titles.remove(&result.id);
                return true;
            }
            Event::Result(result) => {
                // Calls that ran side by side end in any order.
                let title = self
                    .titles
                    .remove(&result.id)
                    .filter(|_| self.last != result.id)
                    .map(|title| format!("● {title}\n"));
                self.last.clone_from(&result.id);
                format!(
                    "{}{}",
                    title.unwrap_or_default(),
                    print::indented(&result_text(result), "    ")
                )
            }
            Event::Notice { level: Level::Info, text } => text.clone(),
            Event::Notice { text, .. } => format!("warning: {text}"),
            Event::Error { message, fix } => {
                format!("error: {}", Problem { fix: fix.clone(), ..Problem::failed(message) })
            }
            Event::Undone { summary, .. } => summary.clone(),
            Event::TurnFinished { outcome, changed, tally } => {
                let lines = Ending { outcome: *outcome, changed, tally }.lines(Reader::Shell);
                return lines.iter().map(EndLine::text).all(self.progress);
            }
            _ => return true,
        };
        (self.progress)(text)
    }
}

fn result_text(result: &CallResult) -> String {
    let diffs = tui::diff_text(&result.diffs, false);
    let lines: Vec<&str> = diffs.lines().collect();
    let hidden = lines.len().saturating_sub(SHOWN_DIFF_LINES);
    let more = (hidden > 0).then(|| format!("… {}", counted(hidden, "more line")));
    // An edit's output says no more than its diff.
    let has_output =
        result.exit_code.is_some() || (lines.is_empty() && result.diagnostics.is_empty());
    let output = has_output.then(|| output_text(result));
    output
        .into_iter()
        .chain(lines.iter().take(SHOWN_DIFF_LINES).map(|line| (*line).to_owned()))
        .chain(more)
        .chain(result.diagnostics.iter().map(|error| format!("✗ {error}")))
        .collect::<Vec<_>>()
        .join("\n")
}

fn output_text(result: &CallResult) -> String {
    if result.status == CallStatus::Ok && !result.summary.is_empty() && result.exit_code.is_none() {
        return result.summary.clone();
    }
    let output = result.output_without_errors();
    let lines: Vec<&str> = output.lines().collect();
    match lines.len().saturating_sub(SHOWN_LINES) {
        0 => lines.join("\n"),
        earlier => {
            format!("… {}\n{}", counted(earlier, "earlier line"), lines[earlier..].join("\n"))
        }
    }
}
