//! The notes in brackets that Backstay adds to a command's output for the model.
//!
//! They are stored as part of `CallResult::output`. The screen shows the same facts on the call's
//! own lines, so it takes the notes out again. Writer and reader share their wording here.

use super::call::CallResult;

/// The note for a command that succeeded and printed nothing.
pub const NO_OUTPUT: &str = "no output";
/// How a note about something that the sandbox blocked starts.
pub const BLOCKED: &str = "blocked by the sandbox: ";

/// How the list of a language server's new errors starts. It comes last but for our remarks.
pub const NEW_ERRORS: &str = "[new errors, by ";

/// The note for a command that failed.
pub fn exit_status(code: i32) -> String {
    format!("exit status {code}")
}

impl CallResult {
    /// The output up to the errors that `diagnostics` has too.
    pub fn output_without_errors(&self) -> String {
        let shown = self.shown_output();
        let errors = shown.rfind(NEW_ERRORS).filter(|_| !self.diagnostics.is_empty());
        errors.map_or(&*shown, |at| shown[..at].trim_end()).to_owned()
    }

    /// The output without the notes that `exit_code`, `blocked` and `diagnostics` already stand for.
    pub fn output_without_notes(&self) -> String {
        let shown = &*self.output_without_errors();
        let output = match self.exit_code {
            Some(0) if shown == format!("[{NO_OUTPUT}]") => "",
            Some(code @ 1..) => {
                shown.strip_suffix(&format!("[{}]", exit_status(code))).unwrap_or(shown)
            }
            _ => shown,
        };
        let is_about_block = |line: &&str| {
            !self.blocked.is_empty()
                && line.strip_prefix('[').is_some_and(|note| note.starts_with(BLOCKED))
        };
        output.split_inclusive('\n').filter(|line| !is_about_block(line)).collect()
    }
}
