//! A `shell` call that was allowed to run with no sandbox.

use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use super::request::Shell;
use super::secrets::Given;
use super::terminal::Terminal;
use crate::planner::Scope;
use crate::policy::command::OutsideLine;
use crate::protocol::ExitKind;
use crate::sandbox::blocks::report;
use crate::sandbox::{Cut, Invocation, Launch, Process, Role};
use crate::sync::lock;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::output::Capture;
use crate::tools::process::{bash, outcome, streams};
use crate::tools::toolbox::Toolbox;

/// It starts in the shell's folder, and gets none of its variables, which a contained command may have shaped.
pub fn run(toolbox: &Toolbox, request: &Shell, context: &Context) -> Result<Outcome, Failure> {
    let workspace = &context.workspace;
    let limit = request.time_limit(workspace);
    let scratch = toolbox.sandbox.view(Scope::default())?.scratch;
    let mut environment = workspace.variables.outside();
    if !context.is_users_choice {
        environment = environment.without_secrets(&workspace.settings.sandbox);
    }
    environment.set_unattended();
    environment.set("SCRATCH", &scratch);
    workspace.aliases().into_iter().for_each(|(name, root)| environment.set(&name, root));
    environment.0.extend(Given::to(context)?.variables.0);
    let is_in_shell = context.contained && !request.is_hook;
    let folder =
        if is_in_shell { lock(&toolbox.shell).folder(workspace) } else { workspace.folder.clone() };
    let parts = OutsideLine::read(&request.handles.script).filter(|_| is_in_shell);
    let script = parts.as_ref().map_or(&*request.handles.script, |parts| parts.head);
    let (reader, mut streams) = streams(None)?;
    request.exchange.iter().try_for_each(|exchange| exchange.connect(&mut streams))?;
    let filters = parts.as_ref().and_then(|parts| Some((parts, parts.filters?)));
    let filters = filters.map(|(parts, text)| -> Result<_, Failure> {
        // The filters start where the command does.
        let filters = Filters::start(toolbox, &format!("{}{text}", parts.cd), &folder, context)?;
        if !parts.pipes_errors {
            streams[2] = filters.errors.try_clone().map_err(Failure::error)?;
        }
        Ok(filters)
    });
    let filters = filters.transpose()?;
    // A window must outlive its call, and a terminal's end would hang it up.
    let opens_window =
        context.granted.iter().any(|exit| matches!(exit.kind, ExitKind::Desktop | ExitKind::Bus));
    let mut terminal = context
        .questions
        .clone()
        .filter(|_| !opens_window)
        .and_then(|prompts| Terminal::open(prompts).ok());
    let attached = terminal.as_ref().and_then(|terminal| terminal.attach(script).ok());
    let arguments = bash(&[&super::script::outside(attached.as_deref().unwrap_or(script))])?;
    let invocation = Invocation::new(arguments, folder, streams);
    let process = toolbox.sandbox.launch_outside(invocation, environment)?.killed_by(&context.kill);
    let mut capture = Capture::new(&scratch, &*context.live);
    let Some(Filters { process: filters, mut input, output, .. }) = filters else {
        let finished = process.wait(Some(reader), Some(limit), &context.stop, &mut |bytes| {
            terminal.iter_mut().for_each(Terminal::look);
            capture.push(bytes)
        });
        return Ok(outcome(capture.text(), Vec::new(), finished, workspace));
    };
    // The output passes through the scrubber on its way in, so that no filter sees a secret.
    let stop = context.stop.child_token();
    let (command, filtered) = std::thread::scope(|scope| {
        let command = scope.spawn(move || {
            process.wait(Some(reader), Some(limit), &stop, &mut |bytes| {
                terminal.iter_mut().for_each(Terminal::look);
                // As SIGPIPE would, once `head` has read enough.
                if input.write_all(bytes).is_err() {
                    stop.cancel();
                }
            })
        });
        let filtered = filters
            .wait(Some(output), Some(limit), &context.stop, &mut |bytes| capture.push(bytes));
        (command.join().unwrap_or_default(), filtered)
    });
    let failure = (command.status != 0 && command.cut.is_none())
        .then(|| format!("the command outside ended with exit status {}", command.status));
    let cut = command.cut.as_ref().filter(|cut| **cut != Cut::Stopped && filtered.cut.is_none());
    let notes = failure.into_iter().chain(cut.map(|cut| report::cut(cut, workspace))).collect();
    Ok(outcome(capture.text(), notes, filtered, workspace))
}

/// The rest of a pipeline, in the sandbox. It finds the project read-only, since the guard takes
/// whatever changes during a run outside for allowed.
struct Filters {
    process: Process,
    input: PipeWriter,
    output: PipeReader,
    /// Leads past the filters, to their output.
    errors: OwnedFd,
}

impl Filters {
    fn start(
        toolbox: &Toolbox,
        text: &str,
        folder: &Path,
        context: &Context,
    ) -> Result<Self, Failure> {
        let failed = |error: std::io::Error| format!("cannot make a pipe for the filters: {error}");
        let (read_end, input) = std::io::pipe().map_err(failed)?;
        let (output, streams) = streams(Some(read_end.into()))?;
        let errors = streams[2].try_clone().map_err(failed)?;
        let invocation = Invocation::new(bash(&[text])?, folder.to_owned(), streams);
        let scope = Scope { read_only: true, ..Scope::default() };
        let launch = Launch::new(scope, invocation, Role::Alone);
        let (process, _) =
            toolbox.sandbox.launch(launch.adjusting(|plan| plan.environment.set_unattended()))?;
        Ok(Self { process: process.killed_by(&context.kill), input, output, errors })
    }
}
