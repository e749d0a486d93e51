//! Keeps scrub marks out of what the model writes and runs.

use super::Failure;
use super::request::Request;
use crate::screen::scrub::{self, marks};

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
        Request::Fetch(fetch) => return check_sent("the URL", &fetch.written),
        Request::Mcp(mcp) => return check_sent("the arguments", &mcp.written()),
        _ => return Ok(()),
    };
    let fix = "Leave it out: have the program read the value from where it is.";
    marks::first(text).map_or(Ok(()), |mark| Err(refusal(mark, place, fix)))
}

/// For what leaves this machine.
fn check_sent(place: &str, text: &str) -> Result<(), Failure> {
    if scrub::known().are_in(text.as_bytes()) {
        return Err(Failure::Refused(format!("refused: a secret's value is in {place}")));
    }
    marks::first(text).map_or(Ok(()), |mark| Err(refusal(mark, place, "Leave it out.")))
}

/// Refuses a mark that `after` holds, unless `before` really does.
pub fn check_added(place: &str, before: &str, after: &str) -> Result<(), Failure> {
    let fix = "Use edit_file on the text before or after it, with the mark in neither old nor new.";
    marks::added(before, after).map_or(Ok(()), |mark| Err(refusal(mark, place, fix)))
}
