//! A `shell` call or job in the sandbox: its launch, what the model is told of it, and the folder and
//! variables that it leaves for the next call.

use std::ffi::OsStr;
use std::io::PipeReader;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::request::Shell;
use super::script;
use super::secrets::Given;
use super::state::{MAX_VALUE, ShellState};
use crate::planner::{Scope, View};
use crate::policy::command::Line;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Region};
use crate::problem::Cause;
use crate::protocol::ExitKind;
use crate::sandbox::blocks::{self, report};
use crate::sandbox::egress::traffic;
use crate::sandbox::{
    self, COMMAND_VARIABLE, Invocation, Launch, Process, Role, TerminalOrder, Waited,
};
use crate::sync::lock;
use crate::tools::checks::CheckWatch;
use crate::tools::context::{Context, named_paths};
use crate::tools::job::screen;
use crate::tools::job::table::{Jobs, NewJob};
use crate::tools::outcome::{Failure, Outcome, Reach};
use crate::tools::output::Capture;
use crate::tools::process::{self, bash, outcome, streams};
use crate::tools::toolbox::Toolbox;
use crate::tools::writable::Writable;
use crate::workspace::Workspace;
use crate::workspace::capabilities::JobSees;
use crate::workspace::locations::OWN_FOLDER;

pub fn scope(request: &Shell, folder: &Path, context: &Context) -> Scope {
    let words = request.line.words.iter().chain(&request.needs.write).map(String::as_str);
    let scope = context.scope(named_paths(words, folder, &context.workspace));
    // The user wrote a hook's line, though not the names of the files that it is given.
    let own_line = request.is_hook.then(|| Line::read(&request.command));
    let words = own_line.iter().flat_map(|line| &line.words).map(String::as_str);
    Scope { opened: context.workspace.needed_by_hook(words), ..scope }
}

fn set_variables(plan: &mut Plan, state: &ShellState, workspace: &Workspace) {
    plan.environment.set_unattended();
    for (name, root) in workspace.aliases() {
        plan.environment.set(&name, workspace.inside(&root));
    }
    state.apply(&mut plan.environment);
}

/// A command that has started, with what its result will need.
struct Started {
    process: Process,
    view: View,
    output: PipeReader,
    folder: PathBuf,
    /// Where the shell leaves its folder and variables.
    state_file: String,
    writable: Option<Writable>,
    checks: Option<CheckWatch>,
    has_secret: bool,
}

pub fn run(toolbox: &Toolbox, request: &Shell, context: &Context) -> Result<Outcome, Failure> {
    let capabilities = &context.workspace.capabilities;
    if !capabilities.confines && context.read_only && !request.line.is_plainly_read_only() {
        return Err(Failure::Refused("refused: with no sandbox to keep the project read-only, only plainly read-only commands run in this mode".into()));
    }
    let is_capped =
        capabilities.writable.as_ref().is_some_and(|folders| folders.max_size.is_some());
    if !request.is_job() {
        let started = start(toolbox, request, None, context)?;
        // An install's pass rests on inputs that the model's next call could change.
        let has_trust = started.has_secret || context.exit_requests.install_pass.is_some();
        let may_become_job = !(is_capped || request.is_hook || has_trust || context.is_rehearsal);
        return wait(started, may_become_job, toolbox, request, context);
    }
    if is_capped {
        return Err(Failure::error(
            "with docker.max_writable_size there are no jobs or terminals, since what one writes could not be trimmed",
        ));
    }
    toolbox.jobs.check_room()?;
    let (input, feed) = (!request.has_terminal()).then(Jobs::make_input).transpose()?.unzip();
    let Started { process, view, output, checks, .. } = start(toolbox, request, input, context)?;
    // It may reach them at any time from now on.
    let reach = Reach::of(&view, &view.plan.hosts);
    let job = NewJob {
        command: &request.command,
        process,
        view,
        output: Some(output),
        input: feed,
        limit: request.asked_limit().filter(|_| request.is_background()),
        checks,
    };
    let mut started = match request.is_background() {
        true => toolbox.jobs.start_in_background(job, context)?,
        false => {
            toolbox.jobs.start_on_terminal(job, request.time_limit(&context.workspace), context)?
        }
    };
    started.remarks.extend(toolbox.publish(request, context));
    Ok(Outcome { reach, ..started })
}

fn start(
    toolbox: &Toolbox,
    request: &Shell,
    input: Option<OwnedFd>,
    context: &Context,
) -> Result<Started, Failure> {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let workspace = &context.workspace;
    let command_file = format!("{OWN_FOLDER}/command");
    let state_file = format!("{OWN_FOLDER}/shell/{}", CALLS.fetch_add(1, Ordering::Relaxed));
    let mut state = if request.is_hook { Default::default() } else { lock(&toolbox.shell).clone() };
    let secrets = Given::to(context)?;
    if secrets.needs_fresh_shell {
        state.forget_variables();
    }
    let trust = secrets.has_bound.then(|| sandbox::Trust::of(workspace)).transpose();
    let trust = trust.map_err(Failure::error)?;
    let folder = state.folder(workspace);
    let (output, mut streams) = streams(input)?;
    request.exchange.iter().try_for_each(|exchange| exchange.connect(&mut streams))?;
    // Any variable may hold a secret by the end, and so may the folder's name.
    let keeps_state = !request.is_job() && !request.is_hook && secrets.is_empty();
    let dump = if keeps_state { state_file.as_str() } else { "" };
    let checks = CheckWatch::of(request, &folder, &state_file, workspace);
    let arguments = bash(&[&script::contained(), "bash", &command_file, dump, &state_file])?;
    let has_terminal = request.has_terminal();
    let terminal =
        TerminalOrder { rows: screen::ROWS, columns: screen::COLUMNS, replaces: [true; 3] };
    let invocation = Invocation {
        terminal: has_terminal.then_some(terminal),
        ..Invocation::new(arguments, folder.clone(), streams)
    };
    let line = checks.as_ref().map_or(&request.handles.script, |checks| &checks.script);
    let command = if has_terminal { script::on_terminal(line) } else { line.clone() };
    let has_secret = !secrets.is_empty();
    if has_secret && workspace.capabilities.job_sees > JobSees::Nothing {
        // A language server runs the project's code, which could watch this call.
        toolbox.lsp.stop_all();
    }
    let writable = workspace.capabilities.writable.as_ref();
    let writable =
        writable.map(|folders| Writable::open(folders, workspace, toolbox, context)).transpose()?;
    let removable = context.removable();
    let restriction = writable.clone();
    let place = workspace.clone();
    let adjust = move |plan: &mut Plan| {
        restriction.iter().for_each(|writable| writable.restrict(plan, &place));
        set_variables(plan, &state, &place);
        if has_terminal {
            plan.environment.set("TERM", "xterm-256color");
        }
        plan.environment.0.extend(secrets.variables.0.clone());
        trust.iter().for_each(|trust| trust.apply(plan));
        plan.removable.clone_from(&removable);
        if command.len() <= MAX_VALUE && !command.contains('\0') {
            plan.environment.set(COMMAND_VARIABLE, &command);
        } else {
            plan.environment.0.remove(OsStr::new(COMMAND_VARIABLE));
            let region = Region::new(Access::Read, "it holds the command");
            plan.set(&command_file, region.showing(command.as_bytes()));
        }
    };
    // Nobody can decide for a job, which outlives its turn.
    let judge = (!request.is_job()).then(|| context.exit_requests.clone());
    let role = judge.clone().map_or(Role::Job, Role::Call);
    let launch = Launch::new(scope(request, &folder, context), invocation, role).adjusting(adjust);
    let launch = Launch { planned_since: Some(context.began), ..launch };
    match process::start(&toolbox.sandbox, &toolbox.undo, launch, judge) {
        Ok((process, view)) => {
            Ok(Started { process, view, output, folder, state_file, writable, checks, has_secret })
        }
        // To run it somewhere else instead could do harm.
        Err(problem) if folder != workspace.folder && problem.is(Cause::NoWorkingFolder) => {
            lock(&toolbox.shell).forget_folder();
            Err(format!(
                "not run: the shell's folder {} is gone. The next call starts in {}",
                workspace.show(&folder),
                workspace.dirs.show(&workspace.folder)
            )
            .into())
        }
        Err(problem) => Err(problem.into()),
    }
}

/// Waits for the command, and names all that differed from a run outside.
fn wait(
    started: Started,
    may_become_job: bool,
    toolbox: &Toolbox,
    request: &Shell,
    context: &Context,
) -> Result<Outcome, Failure> {
    let Started { process, view, output, folder, state_file, writable, checks, .. } = started;
    let workspace = &context.workspace;
    let release = match may_become_job && toolbox.jobs.check_room().is_ok() {
        true => toolbox.jobs.offer_release(),
        false => Arc::default(),
    };
    let mut capture = Capture::new(&view.scratch, &*context.live);
    let limit = Some(request.time_limit(workspace));
    let waited = process.killed_by(&context.kill).wait_or_release(
        Some(output),
        limit,
        &context.stop,
        &release,
        &mut |bytes| capture.push(bytes),
    );
    let output = capture.text();
    let finished = match waited {
        Waited::Ended(finished) => *finished,
        Waited::Released(mut process) => {
            toolbox.sandbox.make_job(&mut process);
            let reach = Reach::of(&view, &view.plan.hosts);
            let command = &request.command;
            let job = NewJob {
                command,
                process: *process,
                view,
                output: None,
                input: None,
                limit: None,
                checks,
            };
            return Ok(Outcome { reach, ..toolbox.jobs.adopt(job, &output, context)? });
        }
    };
    let checks = checks.map(|watch| watch.results(&view, &finished)).unwrap_or_default();
    let blocks = blocks::find(&view, &finished, &request.command, &output);
    let carried = match request.is_hook {
        true => Vec::new(),
        false => carry_over(toolbox, &view, state_file.as_ref(), context, &folder),
    };
    let folder = lock(&toolbox.shell).folder(workspace);
    let left_folder = (folder != workspace.folder).then(|| workspace.dirs.show(&workspace.folder));
    let next = blocks::block::NextCall {
        left_folder: left_folder.as_deref(),
        is_read_only: context.read_only,
        is_rehearsal: context.is_rehearsal,
    };
    let mut notes: Vec<String> = blocks.iter().map(|block| block.advice(next)).collect();
    notes.extend(report::full_folders(&view));
    notes.extend(writable.iter().flat_map(|writable| writable.tidy(toolbox, workspace)));
    notes.extend(view.overlays.iter().flat_map(|overlays| overlays.untold_limits()));
    if finished.left_running {
        notes.push(match workspace.is_disposable() {
            true => "some of its processes run on, and their output is no longer shown".into(),
            false => {
                "processes that were still running ended with the call; to keep one, use background"
                    .into()
            }
        });
    }
    notes.extend(carried);
    let hosts = finished.traffic.troubles.iter().filter_map(|trouble| trouble.brief());
    let stopped = blocks.into_iter().filter(|block| !block.is_remark).map(|block| block.brief);
    // These tell the model what to do, and in the output they would be taken for an injection.
    let mut remarks = traffic::notes(workspace, &finished, &output);
    remarks.extend(toolbox.publish(request, context));
    let outcome = Outcome {
        reach: Reach::of(&view, &finished.traffic.reached),
        blocked: stopped.chain(hosts).collect(),
        wanted: if context.is_rehearsal {
            sandbox::wanted_exits(&view, &finished)
        } else {
            Vec::new()
        },
        folder: Some(folder),
        remarks,
        ..outcome(output, notes, finished, workspace)
    };
    Ok(outcome.with_checks(checks, &request.command))
}

/// Keeps the shell's folder and variables for the next call, and says what the model should know of that.
fn carry_over(
    toolbox: &Toolbox,
    view: &View,
    file: &Path,
    context: &Context,
    before: &Path,
) -> Vec<String> {
    let dump = process::take_file(view, file);
    let mut state = lock(&toolbox.shell);
    let has_read_mask = context
        .granted
        .iter()
        .any(|exit| exit.kind == ExitKind::MaskedRead && !context.lasting.contains(&exit.grant));
    if has_read_mask {
        // It may have put the contents in any variable, and the next call must not read them.
        let mut next = state.clone();
        let is_changed = !next.take_in(&dump, &view.plan.environment).is_empty()
            || next.folder(&context.workspace) != before
            || next.changed().ne(state.changed());
        let note =
            "this call could read a masked file, so its folder and variables do not carry over";
        return Vec::from_iter(is_changed.then(|| note.to_owned()));
    }
    let withheld = state.take_in(&dump, &view.plan.environment);
    let now = state.folder(&context.workspace);
    let moved = (now != before)
        .then(|| format!("the shell is now in {}", context.workspace.dirs.show(&now)));
    let held = (!withheld.is_empty()).then(|| {
        format!(
            "not carried over, as too large or like a secret: {}",
            withheld[..withheld.len().min(10)].join(", ")
        )
    });
    moved.into_iter().chain(held).collect()
}
