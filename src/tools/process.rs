//! The one way in which a tool runs a command: its streams, its start under the journal, the wait for
//! its output, and its outcome.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::output::Capture;
use crate::diagnostics::OrLog;
use crate::fs::observer::FsObserver;
use crate::net::ExitRequests;
use crate::planner::{Node, View};
use crate::problem::Problem;
use crate::protocol::CallStatus;
use crate::sandbox::blocks::report;
use crate::sandbox::{Cut, Finished, Launch, Process, Sandbox};
use crate::undo::Undo;
use crate::workspace::{Workspace, locations};

const NO_COLOURS: &str = "colour codes are left out; cat -v shows them";

/// Standard streams with this input, and both outputs in one pipe, in the order they were written.
pub fn streams(input: Option<OwnedFd>) -> Result<(PipeReader, [OwnedFd; 3]), Failure> {
    let made = || -> io::Result<_> {
        let (reader, writer) = io::pipe()?;
        let input = input.map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok)?;
        Ok((reader, [input, writer.try_clone()?.into(), writer.into()]))
    };
    made().map_err(|error| format!("cannot make a pipe for the command: {error}").into())
}

pub fn bash(arguments: &[&str]) -> Result<Vec<OsString>, Failure> {
    let fixed = ["--noprofile", "--norc", "-c"].iter().chain(arguments).map(OsString::from);
    Ok([locations::bash()?.into()].into_iter().chain(fixed).collect())
}

/// Starts a command whose changes undo hears of before they are made. On overlays, those hear
/// of them instead. `judge` decides on a change that cannot be kept; without one, that is refused.
pub fn start(
    sandbox: &Sandbox,
    undo: &Undo,
    launch: Launch,
    judge: Option<ExitRequests>,
) -> Result<(Process, View), Problem> {
    start_observed(sandbox, undo.journal.clone(), launch, judge)
}

/// The same, with another observer in the place of undo's journal.
pub fn start_observed(
    sandbox: &Sandbox,
    observer: Arc<dyn FsObserver>,
    launch: Launch,
    judge: Option<ExitRequests>,
) -> Result<(Process, View), Problem> {
    let (process, view) = sandbox.launch(launch)?;
    let process = match view.overlays.clone() {
        Some(overlays) => process.recorded(overlays, None, view.workspace.clone()),
        None => process.recorded(observer, judge, view.workspace.clone()),
    };
    Ok((process, view))
}

/// Waits for a command while the user watches its output. Gives as much of that as the model gets;
/// the whole goes to a file in `scratch`.
pub fn collect(
    process: Process,
    output: PipeReader,
    limit: Duration,
    scratch: &Path,
    context: &Context,
) -> (String, Finished) {
    let mut capture = Capture::new(scratch, &*context.live);
    let process = process.killed_by(&context.kill);
    let finished =
        process.wait(Some(output), Some(limit), &context.stop, &mut |bytes| capture.push(bytes));
    (capture.text(), finished)
}

/// Reads and removes a file in which a command's shell has left word for us. Empty if there is none.
pub fn take_file(view: &View, file: &Path) -> Vec<u8> {
    let bytes = view.read_small(file).unwrap_or_default();
    if let (Some(Ok(Node::File(folder))), Some(name)) =
        (file.parent().map(|folder| view.open(folder)), file.file_name())
    {
        nix::unistd::unlinkat(folder, name, nix::unistd::UnlinkatFlags::NoRemoveDir).or_log();
    }
    bytes
}

pub fn outcome(
    output: String,
    mut notes: Vec<String>,
    finished: Finished,
    workspace: &Workspace,
) -> Outcome {
    let (status, summary) = match &finished.cut {
        None if finished.status == 0 => (CallStatus::Ok, String::new()),
        None => (CallStatus::Failed, format!("exit {}", finished.status)),
        Some(Cut::Stopped) => (CallStatus::Interrupted, String::new()),
        Some(Cut::Time(_)) => (CallStatus::TimedOut, String::new()),
        Some(_) => (CallStatus::Failed, "ended".to_owned()),
    };
    // A project can force its tools' colours on, which makes their output several times as long.
    let coloured_length = output.len();
    let mut output = crate::text::without_colours(&output);
    notes.extend((output.len() < coloured_length).then(|| NO_COLOURS.to_owned()));
    notes.extend(finished.notes);
    match &finished.cut {
        Some(cut) => notes.push(report::cut(cut, workspace)),
        None if finished.status != 0 => {
            notes.push(crate::protocol::notes::exit_status(finished.status))
        }
        None if output.is_empty() => notes.push(crate::protocol::notes::NO_OUTPUT.into()),
        None => {}
    }
    for note in notes {
        let separator = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        output.push_str(&format!("{separator}[{note}]"));
    }
    Outcome {
        status,
        output,
        summary,
        exit_code: finished.cut.is_none().then_some(finished.status),
        ..Outcome::default()
    }
}
