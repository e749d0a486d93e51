//! Keeps scrub marks out of what the model writes and runs.

use super::Failure;
use super::request::{File, Request};
use crate::screen::scrub::marks;

fn refusal(mark: &str, place: &str, fix: &str) -> Failure {
    Failure::Refused(format!(
        "refused: {place} holds {mark}, which is not real text: it stands for a secret that you were not shown. {fix}"
    ))
}

/// A command or code could write it anywhere.
pub fn check_code(request: &Request) -> Result<(), Failure> {
    let (place, text) = match request {
        Request::Shell(shell) => ("the command", shell.command.as_str()),
        Request::Python(python) => ("the code", python.code.as_str()),
        Request::Job(job) => ("the input", job.text.as_deref().unwrap_or_default()),
        _ => return Ok(()),
    };
    let fix = "Leave it out: have the program read the value from where it is.";
    marks::first(text).map_or(Ok(()), |mark| Err(refusal(mark, place, fix)))
}

/// `before` is what the file really holds.
pub fn check_change(request: &File, before: &str) -> Result<(), Failure> {
    let fix = "Use edit_file on the text before or after it, with the mark in neither old nor new.";
    let (place, added) = match request {
        File::Write(write) => ("content", marks::added(before, &write.content)),
        File::Edit(edit) => match marks::added(before, &edit.old) {
            Some(mark) => ("old", Some(mark)),
            None => ("new", marks::added(&edit.old, &edit.new)),
        },
        _ => return Ok(()),
    };
    added.map_or(Ok(()), |mark| Err(refusal(mark, place, fix)))
}
