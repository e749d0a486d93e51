//! The one error that a user sees: what happened, why, and what to do.
//!
//! ```text
//! error: cannot write ~/.config/backstay/config.toml: Permission denied (os error 13)
//!   fix: check that you can write its folder
//! ```
//!
//! Code that must tell errors apart has an enum of its own, and makes a `Problem` of it on the way
//! to the user.

use std::error::Error;
use std::{fmt, io};

pub const MAKE_ROOM: &str = "free some disk space";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub fix: Option<String>,
    /// The process's exit status when this ends it.
    pub status: u8,
    pub cause: Option<Cause>,
}

/// The few causes on which a caller acts. The message and the fix are only for people.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// AppArmor keeps bubblewrap from its user namespace, which a profile mends.
    AppArmor,
    NoBubblewrap,
    SetuidBubblewrap,
    /// A kernel setting forbids user namespaces.
    NamespacesOff,
    /// The kernel's module that lists Unix sockets is not loaded.
    NoUnixDiag,
    /// The folder in which a command was to start is not there.
    NoWorkingFolder,
    /// The request is larger than the model's window, which a compaction mends.
    ContextOverflow,
    /// `--max-cost` is reached, so nothing may stand in for the request that was not made.
    OverBudget,
}

impl Problem {
    /// Something failed, or the sandbox is unavailable.
    pub fn failed(message: impl Into<String>) -> Self {
        Self { message: message.into(), fix: None, status: 1, cause: None }
    }

    /// Bad usage, or a config that cannot be loaded or enforced.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { status: 2, ..Self::failed(message) }
    }

    /// A failure with the whole chain of its causes.
    pub fn caused(what: impl fmt::Display, cause: &dyn Error) -> Self {
        Self::failed(format!("{what}: {}", causes(cause)))
    }

    /// A failure to write, with the fix for its cause. `otherwise` is the fix if the disk has room.
    pub fn unwritable(what: impl fmt::Display, cause: &io::Error, otherwise: &str) -> Self {
        Self::caused(what, cause).fix(if is_out_of_room(cause) { MAKE_ROOM } else { otherwise })
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    pub fn with_cause(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub fn is(&self, cause: Cause) -> bool {
        self.cause == Some(cause)
    }
}

impl Error for Problem {}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.fix {
            Some(fix) => write!(f, "\n  fix: {fix}"),
            None => Ok(()),
        }
    }
}

pub fn is_out_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// An error and its sources on one line, without those that the line already says.
pub fn causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for source in std::iter::successors(error.source(), |&cause| cause.source()) {
        let text = source.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
    }
    line
}
