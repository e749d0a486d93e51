//! Keeps scrub marks out of what the model writes and runs.

use super::outcome::Failure;
use crate::policy::command::Handles;
use crate::secrets::scrub::{self, marks};
use crate::secrets::stored::HANDLE;

fn refusal(mark: &str, place: &str, fix: &str) -> Failure {
    Failure::Refused(format!(
        "refused: {place} holds {mark}, which is not real text: it stands for a secret that you were not shown. {fix}"
    ))
}

/// For a command, code or a job's input, which could write it anywhere.
pub fn check_code(place: &str, text: &str) -> Result<(), Failure> {
    let fix = "Leave it out: have the program read the value from where it is.";
    marks::first(text).map_or(Ok(()), |mark| Err(refusal(mark, place, fix)))
}

/// For what leaves this machine.
pub fn check_sent(place: &str, text: &str) -> Result<(), Failure> {
    if scrub::known().are_in(text.as_bytes()) {
        return Err(Failure::Refused(format!("refused: a secret's value is in {place}")));
    }
    if let Some(mark) = marks::first(text) {
        return Err(refusal(mark, place, "Leave it out."));
    }
    // Sent as it is written, a handle would only fail at the other end, with no hint why.
    if Handles::are_in(text) {
        return Err(
            format!("not run: this tool gets no secret; {HANDLE}NAME works only in shell").into()
        );
    }
    Ok(())
}

/// Refuses a mark that `after` holds, unless `before` really does.
pub fn check_added(place: &str, before: &str, after: &str) -> Result<(), Failure> {
    let fix = "Use edit_file on the text before or after it, with the mark in neither old nor new.";
    marks::added(before, after).map_or(Ok(()), |mark| Err(refusal(mark, place, fix)))
}
