//! What the tools that start a process share: its streams, its shell, and its outcome.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;

use super::{Failure, Outcome};
use crate::protocol::CallStatus;
use crate::sandbox::{self, Cut, Finished, Site, report};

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
    Ok([sandbox::bash()?.into()].into_iter().chain(fixed).collect())
}

pub fn outcome(
    mut output: String,
    mut notes: Vec<String>,
    finished: Finished,
    site: &Site,
) -> Outcome {
    let (status, summary) = match &finished.cut {
        None if finished.status == 0 => (CallStatus::Ok, String::new()),
        None => (CallStatus::Failed, format!("exit {}", finished.status)),
        Some(Cut::Stopped) => (CallStatus::Interrupted, String::new()),
        Some(Cut::Time(_)) => (CallStatus::TimedOut, String::new()),
        Some(_) => (CallStatus::Failed, "ended".to_owned()),
    };
    notes.extend(finished.notes);
    match &finished.cut {
        Some(cut) => notes.push(report::cut(cut, site)),
        None if finished.status != 0 => notes.push(format!("exit status {}", finished.status)),
        None if output.is_empty() => notes.push("no output".into()),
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
