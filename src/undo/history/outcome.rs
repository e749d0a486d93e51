//! Puts into words what an undo or a redo has done, or why it is not finished.

use super::History;
use crate::problem::Problem;
use crate::text::listed;
use crate::undo::entry::Change;
use crate::undo::restore::apply::failure::{Failure, Failures};
use crate::undo::store::records::Operation;

impl History<'_> {
    /// One sentence, for the user and the model alike.
    pub(super) fn summary(
        &self,
        operation: &Operation,
        steps: &[Change],
        failures: &Failures,
    ) -> Result<String, Problem> {
        let mut sentence = operation.summary.clone();
        if operation.files {
            let is_taken =
                |step: &&Change| !step.path.ancestors().any(|it| failures.contains_key(it));
            let taken: Vec<Change> = steps.iter().filter(is_taken).cloned().collect();
            let listing = self.listing_of(&taken)?;
            let names = self.names(&listing);
            sentence += &match listing.summary {
                Some(summary) if names.is_empty() => format!(": restored {summary}"),
                Some(summary) => format!(": restored {summary} ({})", listed(&names)),
                None if failures.is_empty() && operation.left_out.is_empty() => {
                    ": no file needed restoring".to_owned()
                }
                None => String::new(),
            };
        }
        if !operation.left_out.is_empty() {
            sentence += &format!("; left {}", listed(&operation.left_out));
        }
        let overtaken = failures.iter().filter(|(_, it)| matches!(it, Failure::Overtaken));
        let overtaken: Vec<String> = overtaken.map(|(path, _)| self.workspace.show(path)).collect();
        if !overtaken.is_empty() {
            sentence += &format!("; left {}, which changed meanwhile", listed(&overtaken));
        }
        if let Some(cause) = self.cause_of(failures) {
            let again =
                if operation.reverses.is_some() { "undo and redo" } else { "redo and undo" };
            sentence += &format!("; could not restore {} ({again} to try again)", cause.message);
        }
        Ok(sentence + self.of_conversation(operation)?)
    }

    fn of_conversation(&self, operation: &Operation) -> Result<&'static str, Problem> {
        let has_gone_on = || {
            let spoken = self
                .turns("conversation = ?2 AND rewound_by IS NULL", &operation.turn.conversation)?;
            Ok::<_, Problem>(spoken.iter().any(|turn| turn.number > operation.turn.number))
        };
        Ok(match operation.reverses {
            _ if !operation.rewinds => "",
            None if operation.files => "; took the conversation back to before it",
            None => ": took the conversation back to before it, and kept its changes to files",
            Some(_) if has_gone_on()? => "; the conversation has gone on, and stays as it is",
            Some(_) => "",
        })
    }

    /// The paths whose steps have failed, and why the first did.
    pub(super) fn cause_of(&self, failures: &Failures) -> Option<Problem> {
        let failed = failures.iter().filter_map(|(path, failure)| match failure {
            Failure::Failed(cause) => Some((self.workspace.show(path), cause)),
            Failure::Overtaken => None,
        });
        let (names, causes): (Vec<String>, Vec<&Problem>) = failed.unzip();
        let cause = *causes.first()?;
        Some(Problem { message: format!("{}: {}", listed(&names), cause.message), ..cause.clone() })
    }
}

impl Operation {
    /// `undo` or `redo`.
    pub fn verb(&self) -> &'static str {
        if self.reverses.is_some() { "redo" } else { "undo" }
    }

    pub fn why_unfinished(&self) -> &str {
        self.failure.as_deref().unwrap_or("it was stopped")
    }

    /// The error for an operation that is still to be finished. Its cause may have been mended
    /// since.
    pub fn unfinished(&self) -> Problem {
        let why = self.failure.as_ref().map(|why| format!("its last try said “{why}”"));
        self.failed_by(Problem::failed(why.as_deref().unwrap_or(self.why_unfinished())))
    }

    pub(super) fn failed_by(&self, Problem { message, fix, .. }: Problem) -> Problem {
        let verb = self.verb();
        let title = &self.turn.title;
        let first = fix.map(|fix| format!("{fix}, and ")).unwrap_or_default();
        Problem::failed(format!("the {verb} of “{title}” is not finished: {message}"))
            .fix(format!("{first}{verb} again, which finishes it"))
    }
}
