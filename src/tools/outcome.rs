//! How a call ended, before it is scrubbed and screened.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::lsp::Findings;
use crate::planner::View;
use crate::policy::checks::{RanCheck, found_no_test};
use crate::policy::exit::Exit;
use crate::policy::why::Denial;
use crate::problem::Problem;
use crate::protocol::{CallStatus, CheckKind, FileDiff, Host, Image, Seen, Tally};
use crate::undo::Passage;

#[derive(Debug, Default)]
pub struct Outcome {
    pub status: CallStatus,
    /// For the model.
    pub output: String,
    pub images: Vec<Image>,
    /// Our own sentences for the model. They follow the output, whatever screening makes of that.
    pub remarks: Vec<String>,
    /// A few words for the user.
    pub summary: String,
    pub exit_code: Option<i32>,
    /// Where it worked, so that the guides of that folder apply.
    pub folder: Option<PathBuf>,
    pub diffs: Vec<FileDiff>,
    /// The files that a file tool wrote.
    pub edited: Vec<PathBuf>,
    pub blocked: Vec<String>,
    /// In a rehearsal: the exits that would have opened what blocked the command.
    pub wanted: Vec<Exit>,
    pub reach: Reach,
    /// The error that ended it, if Backstay itself failed.
    pub problem: Option<Problem>,
    pub seen: Seen,
    /// The job that it leaves.
    pub job: Option<u32>,
    pub checks: Vec<RanCheck>,
    pub passage: Option<Passage>,
    /// A line for each error that a language server has found in its change. They are in `output` too.
    pub diagnostics: Vec<String>,
}

impl Outcome {
    pub fn ok(output: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { output: output.into(), summary: summary.into(), ..Self::default() }
    }

    pub fn with_status(status: CallStatus, output: impl Into<String>) -> Self {
        Self { status, output: output.into(), ..Self::default() }
    }

    pub fn add_findings(&mut self, findings: Findings) {
        if !findings.lines.is_empty() {
            let separator =
                if self.output.is_empty() || self.output.ends_with('\n') { "" } else { "\n" };
            self.output += &format!("{separator}{}", findings.text());
            self.diagnostics = findings.lines;
        }
    }

    /// Drops a test run that found no test, and tells of a check whose failure the line's own status hides, as a pipe into `tail` does.
    pub fn with_checks(mut self, mut checks: Vec<RanCheck>, line: &str) -> Self {
        let is_empty_run = |it: &mut RanCheck| {
            it.passed
                && it.kind == CheckKind::Test
                && found_no_test(&self.output, line.contains('|'))
        };
        for check in checks.extract_if(.., is_empty_run) {
            self.remarks.push(format!("`{}` ran no test, so it counts as no check", check.command));
        }
        let hidden = checks.iter().filter(|check| !check.passed && self.status == CallStatus::Ok);
        for check in hidden {
            self.remarks
                .push(format!("`{}` failed, although the line as a whole did not", check.command));
            self.summary = "a check in it failed".to_owned();
        }
        Self { checks, ..self }
    }
}

/// What calls could get at, for the lines that end a turn.
#[derive(Debug, Default)]
pub struct Reach {
    pub ran_outside: bool,
    /// The user's folders that a contained command could write.
    pub folders: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    /// The files that their results show as changed.
    pub changed: BTreeSet<PathBuf>,
}

impl Reach {
    /// Of a command that ran under this view's plan, and reached these hosts or still may.
    pub fn of<'a>(view: &View, hosts: impl IntoIterator<Item = &'a Host>) -> Self {
        if !view.workspace.capabilities.confines {
            return Self { ran_outside: true, ..Self::default() };
        }
        Self {
            folders: view.plan.write_roots().map(|root| view.workspace.dirs.show(root)).collect(),
            hosts: hosts.into_iter().map(Host::to_string).collect(),
            ..Self::default()
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.ran_outside |= other.ran_outside;
        self.folders.extend(other.folders);
        self.hosts.extend(other.hosts);
        self.changed.extend(other.changed);
    }

    pub fn add_to(self, tally: &mut Tally) {
        tally.ran_outside = self.ran_outside;
        tally.writable = self.folders.into_iter().collect();
        tally.hosts = self.hosts.into_iter().collect();
    }
}

/// Why a call came to nothing. Its words are for the model.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The call is wrong, or the files are not as it expects.
    #[error("{0}")]
    Error(String),
    /// It may not run.
    #[error("{0}")]
    Refused(String),
    #[error("interrupted by the user before it ran")]
    Interrupted,
    /// Backstay itself failed.
    #[error(transparent)]
    Problem(#[from] Problem),
}

impl Failure {
    /// For a tool's own error type, or a plain sentence.
    pub fn error(why: impl ToString) -> Self {
        Self::Error(why.to_string())
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Error(why)
    }
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        const CARRY_ON: &str =
            "Do not work around this; do what you can without it, and say what remains.";
        match denial {
            Denial::Interrupted => Self::Interrupted,
            Denial::Unneeded => Self::Refused(denial.to_string()),
            Denial::WithWayOn(why) => Self::Refused(why),
            Denial::Because(why) | Denial::Naming(why) => {
                Self::Refused(format!("{why}\n{CARRY_ON}"))
            }
        }
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        let output = failure.to_string();
        match failure {
            Failure::Error(_) => Self::with_status(CallStatus::Failed, output),
            Failure::Refused(_) => Self::with_status(CallStatus::Refused, output),
            Failure::Interrupted => Self::with_status(CallStatus::Interrupted, output),
            Failure::Problem(problem) => {
                Self { problem: Some(problem), ..Self::with_status(CallStatus::Failed, output) }
            }
        }
    }
}
