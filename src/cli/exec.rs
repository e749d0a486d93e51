//! `backstay exec`: one turn with nobody attached, as text or as JSON lines.

use std::collections::HashMap;
use std::io::{self, Read};
use std::pin::pin;

use serde_json::{Value, json};

use super::{App, Resume, no_model, print, rehearsal, termination};
use crate::agent::protocol::{
    CallResult, CallStatus, Command, Event, Handle, Level, MAX_PROMPT, Outcome, PlanStep, Tally,
    Usage,
};
use crate::problem::Problem;
use crate::text::counted;
use crate::undo::listed;
use crate::{agent, model, tui};

const SHOWN_LINES: usize = 8;
const SHOWN_DIFF_LINES: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// What to do; `-` reads it from stdin
    prompt: String,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Fail rather than make more than N requests to the model
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: Option<u32>,
    /// Fail rather than make another request once this many dollars are spent
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    #[command(flatten)]
    pub rehearsal: rehearsal::Flags,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("write an amount above 0, like 2.50")
}

pub async fn run(app: &App, args: Args, resume: Resume) -> Result<u8, Problem> {
    let started = async {
        args.rehearsal.check()?;
        let prompt = read_prompt(args.prompt)?;
        let (site, resume) = app.conversation(resume)?;
        let endpoint = model::resolve(&site.settings, &app.dirs).await?.ok_or_else(no_model)?;
        let setup = app.setup(site, endpoint, resume, false);
        let budget = agent::Budget::new(args.max_steps, args.max_cost);
        Ok((
            prompt,
            agent::start(agent::Setup { is_dry: args.rehearsal.dry_run, budget, ..setup })?,
        ))
    };
    let (prompt, started) = started.await.inspect_err(|problem: &Problem| {
        if args.json {
            print::json(&json!({"type": "error", "message": problem.message, "fix": problem.fix}));
        }
    })?;
    if args.rehearsal.dry_run {
        return rehearse(started, prompt, args.json, &args.rehearsal).await;
    }
    let prompt = Command::Prompt(prompt);
    if args.json {
        let mut lines = JsonLines { conversation: started.conversation, usage: Usage::default() };
        drive(started.handle, prompt, |event| lines.of(event).iter().all(print::json)).await
    } else {
        let mut plain = Plain::new(print::err);
        drive(started.handle, prompt, |event| plain.show(event)).await
    }
}

async fn rehearse(
    started: agent::Started,
    prompt: String,
    json: bool,
    flags: &rehearsal::Flags,
) -> Result<u8, Problem> {
    let mut lines = JsonLines { conversation: started.conversation, usage: Usage::default() };
    let (mut plain, mut report, mut has_result) =
        (Plain::new(print::err), rehearsal::Report::default(), false);
    let show = |event: &Event| {
        match event {
            Event::Exit(exit) => report.exits.push(exit.clone()),
            Event::Rehearsed(result) => (report.result, has_result) = (result.clone(), true),
            _ => {}
        }
        let is_last = matches!(event, Event::TurnFinished { .. });
        if !json {
            // Its line would say that files have changed.
            return is_last || plain.show(event);
        }
        lines.of(event).into_iter().all(|mut line| {
            if is_last {
                line["rehearsal"] = report.json();
            }
            print::json(&line)
        })
    };
    let status = drive(started.handle, Command::Rehearse(prompt), show).await?;
    if has_result && !json {
        report.print();
    }
    Ok(flags.status(&report, status))
}

fn read_prompt(given: String) -> Result<String, Problem> {
    let mut prompt = given;
    if prompt == "-" {
        let mut bytes = Vec::new();
        io::stdin()
            .take(MAX_PROMPT as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| Problem::caused("cannot read the prompt", &error))?;
        if bytes.len() > MAX_PROMPT {
            return Err(Problem::usage(format!("the prompt is over {} MB", MAX_PROMPT >> 20))
                .fix("put the text in a file, and name the file in the prompt"));
        }
        prompt =
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end().to_owned();
    }
    if prompt.trim().is_empty() {
        return Err(Problem::usage("the prompt is empty")
            .fix("say what to do, as in: backstay exec \"make the failing test pass\""));
    }
    Ok(prompt)
}

/// Runs one turn and returns the exit status. The turn ends early on a signal, or when `show` has no reader.
pub async fn drive(
    handle: Handle,
    prompt: Command,
    mut show: impl FnMut(&Event) -> bool,
) -> Result<u8, Problem> {
    let Handle { commands, mut events } = handle;
    let mut signalled = pin!(termination()?);
    let _ = commands.send(prompt);
    let (mut commands, mut status) = (Some(commands), 1);
    loop {
        tokio::select! {
            _ = &mut signalled, if commands.is_some() => commands = None,
            event = events.recv() => {
                let Some(event) = event else { return Ok(status) };
                let is_read = show(&event);
                if let Event::TurnFinished { outcome, .. } = event {
                    status = u8::from(outcome != Outcome::Done);
                }
                commands.take_if(|_| !is_read || matches!(event, Event::TurnFinished { .. }));
            }
        }
    }
}

/// The public form of the events. Fields may be added, and none changed.
struct JsonLines {
    conversation: String,
    usage: Usage,
}

impl JsonLines {
    fn of(&mut self, event: &Event) -> Vec<Value> {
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
                "hit": result.hit,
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
                json!({
                    "type": "turn_finished", "outcome": outcome, "changed": changed, "usage": self.usage,
                    "added": added, "removed": removed, "lost": tally.lost, "uncovered": tally.uncovered, "runs_later": tally.runs_later,
                    "skipped": tally.skipped, "foreign": tally.foreign,
                })
            }
            _ => return Vec::new(),
        }]
    }
}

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

    pub fn show(&mut self, event: &Event) -> bool {
        let text = match event {
            Event::Reply { reply } => return reply.texts().all(|text| print::out(text.trim_end())),
            Event::Call(call) => {
                self.titles.insert(call.id.clone(), call.title.clone());
                self.last.clone_from(&call.id);
                format!("● {}", call.title)
            }
            Event::Plan { steps } => {
                let line = |step: &PlanStep| format!("    {} {}", step.status.mark(), step.step);
                steps.iter().map(line).collect::<Vec<_>>().join("\n")
            }
            Event::Exit(exit) if exit.allowed => format!("  {}", exit.summary),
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
                let interrupted =
                    (*outcome == Outcome::Interrupted).then(|| "interrupted".to_owned());
                return interrupted.into_iter().chain(ending(changed, tally)).all(self.progress);
            }
            _ => return true,
        };
        (self.progress)(text)
    }
}

/// The lines that say what a turn changed.
pub fn ending(changed: &[String], tally: &Tally) -> Vec<String> {
    let names = if changed.is_empty() { String::new() } else { format!(": {}", listed(changed)) };
    let line = tally
        .phrase(changed.len())
        .map(|phrase| format!("changed {phrase}{names} · backstay diff · backstay undo"));
    line.into_iter().chain(tally.remarks().into_iter().map(|(remark, _)| remark)).collect()
}

fn result_text(result: &CallResult) -> String {
    let diffs = tui::diff_text(&result.diffs, false);
    let lines: Vec<&str> = diffs.lines().collect();
    let hidden = lines.len().saturating_sub(SHOWN_DIFF_LINES);
    let more = (hidden > 0).then(|| format!("… {}", counted(hidden, "more line")));
    // An edit's output says no more than its diff.
    let output = (result.exit_code.is_some() || lines.is_empty()).then(|| output_text(result));
    output
        .into_iter()
        .chain(lines.iter().take(SHOWN_DIFF_LINES).map(|line| (*line).to_owned()))
        .chain(more)
        .collect::<Vec<_>>()
        .join("\n")
}

fn output_text(result: &CallResult) -> String {
    if result.status == CallStatus::Ok && !result.summary.is_empty() {
        return result.summary.clone();
    }
    let lines: Vec<&str> = result.output.lines().collect();
    match lines.len().saturating_sub(SHOWN_LINES) {
        0 => lines.join("\n"),
        earlier => {
            format!("… {}\n{}", counted(earlier, "earlier line"), lines[earlier..].join("\n"))
        }
    }
}
