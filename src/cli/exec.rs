//! `backstay exec`: one turn with nobody attached, as text or as JSON lines.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use serde_json::json;

use super::app::{App, Resume, no_model};
use super::exec_output::{Form, Output};
use super::json_lines::JsonLines;
use super::plain::Plain;
use super::runtime::termination;
use super::{print, rehearsal, slash, stdin, worktree};
use crate::agent::OutputSchema;
use crate::problem::Problem;
use crate::protocol::{Command, Event, Handle, MAX_PROMPT, Outcome};
use crate::{agent, model};

#[derive(clap::Args)]
pub struct Args {
    /// What to do; `-` reads it from stdin, which is otherwise attached as untrusted text
    prompt: String,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// With --json, also print each request to a model, with its tokens and reasoning
    #[arg(long, requires = "json")]
    requests: bool,
    /// Print only the last answer, as JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    output_schema: Option<PathBuf>,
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
    print::notes(app.greeting.take());
    let turn = start(app, &args, resume).await.inspect_err(|problem| {
        if args.json {
            print::json(&json!({"type": "error", "message": problem.message, "fix": problem.fix}));
        }
    });
    let Turn { handle, prompt, mut output, checkout } = turn?;
    let status = drive(handle, prompt, |event| output.show(event)).await?;
    print::notes(checkout.map(|checkout| worktree::tell_kept(&checkout, app)));
    Ok(args.rehearsal.status(&output.report, status))
}

/// A turn that is ready to run.
struct Turn {
    handle: Handle,
    prompt: Command,
    output: Output,
    checkout: Option<worktree::Checkout>,
}

async fn start(app: &mut App, args: &Args, resume: Resume) -> Result<Turn, Problem> {
    args.rehearsal.check()?;
    let output_schema =
        args.output_schema.as_ref().map(|file| read_schema(app, file)).transpose()?;
    let prompt = read_prompt(&args.prompt)?;
    let (workspace, resume) = app.conversation(resume)?;
    slash::check(&prompt, &workspace)?;
    let endpoint =
        model::resolve(&workspace.settings.model, &workspace).await?.ok_or_else(no_model)?;
    // The wait for input comes last, so that a mistake above is told at once.
    let piped = if args.prompt == "-" { None } else { stdin::gather().await? };
    let is_dry = args.rehearsal.dry_run;
    let checkout = worktree::Checkout::around(&workspace);
    let profile = workspace.settings.permissions.profile.clone();
    let started = agent::start(agent::Setup {
        is_dry,
        budget: agent::Budget::new(args.max_steps, args.max_cost),
        script: agent::Script { piped, output_schema: output_schema.clone() },
        ..app.setup(workspace, endpoint, resume, false)
    })?;
    let form = if args.json {
        Form::Json(JsonLines::new(started.conversation, profile, args.requests))
    } else {
        Form::Text(Plain::new(print::err))
    };
    Ok(Turn {
        checkout,
        handle: started.handle,
        prompt: if is_dry { Command::Rehearse(prompt) } else { Command::Prompt(prompt) },
        output: Output::new(form, is_dry, output_schema),
    })
}

fn read_schema(app: &App, file: &Path) -> Result<Arc<OutputSchema>, Problem> {
    let path = app.path(Some(file.to_owned()))?;
    OutputSchema::read(&path).map(Arc::new).map_err(|bad| bad.problem(file))
}

fn read_prompt(given: &str) -> Result<String, Problem> {
    let mut prompt = given.to_owned();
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
