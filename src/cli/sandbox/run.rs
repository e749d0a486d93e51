//! `backstay sandbox run`: one command, no model, in the same sandbox as a call.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use super::program::{UsersProgram, exit_status, own_streams};
use super::relay::Relay;
use crate::call::{Pending, Runner, Unattended, quarantine};
use crate::cli::app::App;
use crate::cli::runtime::termination;
use crate::cli::{print, rehearsal};
use crate::planner::Scope;
use crate::policy::command::Line;
use crate::problem::Problem;
use crate::protocol::{Mode, Rehearsed};
use crate::sandbox::policy_file::{Learner, Proof};
use crate::sandbox::{Invocation, Sandbox};
use crate::store::Store;
use crate::sync::lock;
use crate::tools::{Failure, Tool, named_paths};
use crate::undo::NewTurn;
use crate::workspace::Folder;
use crate::workspace::current::real_folder;

#[derive(clap::Args)]
pub struct Args {
    /// Run it in this folder, which is then its project
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    #[command(flatten)]
    rehearsal: rehearsal::Flags,
    /// With --dry-run, print JSON, and send the command's own output to stderr
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Write the policy that the command's writes and hosts would need
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    learn: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub async fn run(app: &App, args: Args) -> Result<u8, Problem> {
    args.rehearsal.check()?;
    let (mut workspace, peeked) = app.workspace_at(&real_folder(&app.path(args.workdir)?)?)?;
    // In a folder of a registered project, that project is where `undo` will look.
    let mut turn = NewTurn::new(&workspace, None, String::new());
    workspace.adopt_folder()?;
    app.apply_policy(&mut workspace, Proof::Launch)?;
    let learner = args.learn.map(|file| Learner::new(&app.path(Some(file))?)).transpose()?;
    crate::cli::readiness::make_ready(&workspace)?;
    let signalled = termination()?;
    let data = &app.dirs.data;
    let is_dry = args.rehearsal.dry_run;
    let (store, folder) = match is_dry {
        true => (peeked, Folder::traceless(data)?),
        false => (Store::open(data)?, Folder::passing(data)?),
    };
    let runner = Runner::passing(Sandbox::start(workspace.clone(), folder, store)?);
    runner.tools.sandbox.put_off_watching();

    let words: Vec<String> =
        args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    // An argument may itself be a shell line, as after `bash -c`.
    let inner =
        words.iter().filter(|word| word.contains(' ')).flat_map(|word| Line::read(word).words);
    let all: Vec<String> = words.iter().cloned().chain(inner).collect();
    let named = named_paths(all.iter().map(String::as_str), &workspace.folder, &workspace);
    let scope = Scope {
        read_only: workspace.settings.permissions.mode == Mode::Plan,
        named,
        opened: workspace.paths_named(all.iter().map(String::as_str)),
        grants: Vec::new(),
    };
    let streams = own_streams(args.json)?;
    let relay = Relay::for_streams(&streams);
    let invocation = Invocation {
        terminal: relay.as_ref().map(|relay| relay.order),
        ..Invocation::new(args.command, workspace.folder.clone(), streams)
    };
    let program = Arc::new(UsersProgram {
        line: shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
        scope,
        invocation: Mutex::new(Some(invocation)),
        is_attended: io::stdin().is_terminal(),
        relay,
        learner,
        finished: Mutex::default(),
    });
    let mut client = Unattended::with_notices(workspace, |text| print::notes([text]));
    client.conditions.is_rehearsal = is_dry;
    client.said = vec![program.line.clone()];
    turn.title.clone_from(&program.line);
    let mut running = pin!(async {
        match is_dry {
            true => rehearse(&runner, &program, &client).await.map(Some),
            false => as_turn(&runner, &program, turn, &client).await.map(|()| None),
        }
    });
    let (report, signal) = tokio::select! {
        report = &mut running => (report?, None),
        signal = signalled => {
            client.conditions.stop.cancel();
            (running.await?, Some(signal))
        }
    };
    let finished = lock(&program.finished).take().map(|(finished, _)| finished).unwrap_or_default();
    let status = exit_status(&finished, signal);
    let Some(report) = report else { return Ok(status) };
    if args.json {
        let mut object = report.json();
        object["status"] = status.into();
        print::json(&object);
    } else {
        print::notes(report.result.warnings());
        report.print(print::out);
    }
    Ok(args.rehearsal.status(&report, status))
}

async fn call(
    runner: &Runner,
    program: &Arc<UsersProgram>,
    client: &Unattended,
) -> Result<(), Problem> {
    let pending = Pending::new("", program.name(), Default::default(), Ok(program.clone()));
    runner.run(&pending, client).await.and_then(|ended| ended.problem).map_or(Ok(()), Err)
}

/// Runs the program as a turn of its own, which `backstay undo` takes back.
async fn as_turn(
    runner: &Runner,
    program: &Arc<UsersProgram>,
    turn: NewTurn,
    client: &Unattended,
) -> Result<(), Problem> {
    let tools = &runner.tools;
    tools.sandbox.open()?;
    quarantine::recover(runner, client).await?;
    tools.undo.waits.attend(client.conditions.stop.clone(), |text| print::notes([text]));
    tools.undo.announce_turn(turn);
    let called = call(runner, program, client).await;
    let workspace = client.conditions.workspace.clone();
    let finishing = runner.with_recorder(move |recorder| {
        // A command that changed nothing has had no snapshot, and makes no turn.
        if !recorder.tools.undo.has_begun() {
            return Default::default();
        }
        let (_, tally) = recorder.finish_turn(&workspace);
        recorder.tools.undo.collect();
        tally
    });
    let tally = finishing.await?;
    runner.pass_on_notices(client).await;
    print::notes(tally.remarks().into_iter().filter(|(_, warns)| *warns).map(|(remark, _)| remark));
    called?;
    if let (Some(learner), Some((finished, view))) = (&program.learner, &*lock(&program.finished)) {
        print::notes(learner.finish(view, finished)?);
    }
    Ok(())
}

/// `--dry-run`. The exits are those that a `shell` call of the line would need, and those that the program ran into.
async fn rehearse(
    runner: &Runner,
    program: &Arc<UsersProgram>,
    client: &Unattended,
) -> Result<rehearsal::Report, Problem> {
    let sandbox = &runner.tools.sandbox;
    let layers = sandbox.begin_rehearsal()?;
    match runner.foresee(&program.line, client) {
        Ok(foreseen) => runner.withhold_for(&program.line, &foreseen, client).await,
        Err(Failure::Problem(problem)) => return Err(problem),
        Err(failure) => print::notes([format!("as a shell call, it would not run: {failure}")]),
    }
    call(runner, program, client).await?;
    Ok(rehearsal::Report {
        result: Rehearsed::of(sandbox, &layers)?,
        exits: runner.memory.withheld.take(),
    })
}
