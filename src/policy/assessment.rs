//! What Backstay's own code has found out about a call before it runs. Nothing in it is a claim of the model's.

use std::path::PathBuf;

use super::exit::{Exit, Grant};
use crate::protocol::{FileDiff, Host, OutsideRun};

/// `call::assess` fills it in, and `route` decides by it.
#[derive(Default)]
pub struct Assessment {
    /// What must be allowed before it runs.
    pub exits: Vec<Exit>,
    /// The edits that it would make.
    pub diffs: Vec<FileDiff>,
    /// The programs and scripts that a command names.
    pub programs: Vec<Program>,
    /// Some of the line cannot be read, as a script or `make` cannot.
    pub opaque: bool,
    /// It runs code on the host that the command policy cannot read.
    pub is_unchecked: bool,
    /// It could reach out with no exit, so after an injection hit it needs the user's yes.
    pub acts_unseen: bool,
    /// The line deletes or overwrites something in a write root.
    pub deletes: bool,
    /// For a line that installs packages: the indexes that the user's config names.
    pub mirrors: Option<Vec<Host>>,
    /// For a run outside: where it starts, and what an answer for the conversation would cover.
    pub outside_folder: Option<PathBuf>,
    pub outside_run: Option<OutsideRun>,
    /// Saved rules answer for commands and fetches, and for no file tool.
    pub takes_rules: bool,
    /// The user's config runs this hook outside the sandbox.
    pub is_outside_hook: bool,
    /// The model chose it, and it may change something. Cautious mode asks about such a call.
    pub is_models_change: bool,
}

impl Assessment {
    pub fn of_exits(exits: impl IntoIterator<Item = Exit>) -> Self {
        Self { exits: exits.into_iter().collect(), ..Self::default() }
    }

    /// Whether it would run outside the sandbox.
    pub fn leaves(&self) -> bool {
        self.exits.iter().any(|exit| exit.grant == Grant::Outside)
    }
}

/// A program or a script that a line names.
#[derive(Debug, Clone)]
pub struct Program {
    pub name: String,
    /// Where it really lies, if it is found.
    pub path: Option<PathBuf>,
    /// Whether the sandbox wrote it, or could have.
    pub untrusted: bool,
}

/// The exits that one decision covers.
#[derive(Clone, Default)]
pub struct ExitBatch {
    pub exits: Vec<Exit>,
    /// A running command is waiting for them.
    pub is_live: bool,
    /// The allowed name that resolved to the exit's private address.
    pub leads_from: Option<Host>,
    /// An install's pass covers the host, at this moment.
    pub is_by_pass: bool,
}

impl ExitBatch {
    pub fn before_call(exits: Vec<Exit>) -> Self {
        Self { exits, ..Self::default() }
    }
}
