//! What the supervisor needs to tell an installer's own work from a package's code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{TABLE, without_version};
use crate::policy::matching::fits_wildcard;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// The words after the program, for each install of the line.
    pub installs: Vec<Vec<String>>,
    /// A file that has changed since this time may be a command's work.
    pub baseline_time: Duration,
    /// A program in one of these is the project's, however old it is.
    pub roots: Vec<PathBuf>,
    /// The environments and caches that no command has shaped. Their programs count as the user's.
    pub vouched: Vec<PathBuf>,
    /// Folders such as `~/.local`, which hold a `bin` beside much that is no part of its programs.
    pub shared_prefixes: Vec<PathBuf>,
    /// The installer loads code from these.
    pub libraries: Vec<PathBuf>,
    pub runs_in_target: bool,
}

impl Watch {
    /// Whether a program of this name never starts a package's script.
    pub fn is_launcher(program: &str) -> bool {
        TABLE.launchers.iter().any(|pattern| fits_wildcard(pattern, without_version(program)))
    }

    /// Whether a write to this file shows that the installer is about to run a package's code itself.
    pub fn is_script_sign(file: &Path) -> bool {
        let parts: Vec<_> = file.iter().map(|part| part.to_string_lossy()).collect();
        TABLE.script_signs.iter().any(|sign| {
            let mut runs = parts.windows(sign.split('/').count());
            runs.any(|run| {
                sign.split('/').zip(run).all(|(pattern, part)| fits_wildcard(pattern, part))
            })
        })
    }

    /// Whether an installer starts this command for its own ends.
    pub fn is_probe(program: &str, arguments: &[String]) -> bool {
        TABLE.probes.iter().any(|probe| {
            let mut words =
                [without_version(program)].into_iter().chain(arguments.iter().map(String::as_str));
            probe
                .iter()
                .all(|pattern| words.next().is_some_and(|word| fits_wildcard(pattern, word)))
        })
    }
}
