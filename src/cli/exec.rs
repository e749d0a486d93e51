//! `backstay exec`: one turn with nobody attached, as text or as JSON lines.

use std::io::{self, Read};
use std::pin::pin;

use serde_json::json;

use super::app::{App, Resume, no_model};
use super::json_lines::JsonLines;
use super::plain::Plain;
use super::runtime::termination;
use super::{print, rehearsal};
use crate::problem::Problem;
use crate::protocol::{Command, Event, Handle, MAX_PROMPT, Outcome};
use crate::{agent, model};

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

pub async fn run(app: &mut App, args: Args, resume: Resume) -> Result<u8, Problem> {
    let started = async {
        args.rehearsal.check()?;
        let prompt = read_prompt(args.prompt)?;
        let (workspace, resume) = app.conversation(resume)?;
        let endpoint =
            model::resolve(&workspace.settings, &app.dirs).await?.ok_or_else(no_model)?;
        let setup = app.setup(workspace, endpoint, resume, false);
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
        let mut lines = JsonLines::new(started.conversation);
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
    let mut lines = JsonLines::new(started.conversation);
    let mut plain = Plain::new(print::err);
    let mut report = rehearsal::Report::default();
    let mut has_result = false;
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
/// The status is then 1 even if the model had finished, since its answer may be what was not written.
pub async fn drive(
    handle: Handle,
    prompt: Command,
    mut show: impl FnMut(&Event) -> bool,
) -> Result<u8, Problem> {
    let Handle { commands, mut events } = handle;
    let mut signalled = pin!(termination()?);
    let _ = commands.send(prompt);
    let mut commands = Some(commands);
    let mut is_done = false;
    let mut is_read = true;
    loop {
        tokio::select! {
            _ = &mut signalled, if commands.is_some() => commands = None,
            event = events.recv() => {
                let Some(event) = event else { return Ok(u8::from(!(is_done && is_read))) };
                is_read &= show(&event);
                if let Event::TurnFinished { outcome, .. } = event {
                    is_done = outcome == Outcome::Done;
                }
                commands.take_if(|_| !is_read || matches!(event, Event::TurnFinished { .. }));
            }
        }
    }
}
