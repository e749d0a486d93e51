//! What a turn changed and reached, beyond the names of its files; and the same for a rehearsal.

use serde::{Deserialize, Serialize};

use super::changes::FileDiff;
use super::receipt::Receipt;
use crate::text::{counted, listed};

/// What a turn did, beyond the names of its files. It is part of a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Lines added and removed.
    pub lines: Option<(usize, usize)>,
    /// Such as `git's state` and `12 ignored files`.
    pub others: Vec<String>,
    /// What it changed that undo cannot bring back.
    pub lost: Vec<String>,
    /// What its commands could have changed unseen.
    pub uncovered: Vec<String>,
    /// Changed files that the user may later run with full rights.
    pub runs_later: Vec<String>,
    /// Folders of build output whose changes were not kept.
    pub skipped: Vec<String>,
    /// Files that changed while its commands ran, and not by them.
    pub foreign: Vec<String>,
    /// The user's folders that its contained commands could write.
    pub writable: Vec<String>,
    /// The hosts that it reached, and those that its jobs may reach.
    pub hosts: Vec<String>,
    pub ran_outside: bool,
    /// The addresses of the published ports.
    pub serving: Vec<String>,
    /// The ports on which a job listens, and that are not published.
    pub listening: Vec<u16>,
    /// `None` if it neither changed code nor ran a check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}

impl Tally {
    pub fn phrase(&self, files: usize) -> Option<String> {
        phrase(files, self.lines, &self.others)
    }

    /// Its lists of paths that are not empty.
    pub fn lists(&self) -> impl Iterator<Item = PathList<'_>> {
        let lists = [
            ("undo cannot bring back", &self.lost, true),
            ("undo does not cover", &self.uncovered, false),
            ("build output that undo skips", &self.skipped, false),
            ("changed meanwhile, not by this turn", &self.foreign, false),
            ("runs later, outside the sandbox", &self.runs_later, false),
        ];
        let lists = lists.into_iter().filter(|(_, names, _)| !names.is_empty());
        lists.map(|(label, names, is_warning)| PathList { label, names, is_warning })
    }

    /// A line for each list, with whether it is a warning.
    pub fn remarks(&self) -> Vec<(String, bool)> {
        let line =
            |list: PathList| (format!("{}: {}", list.label, listed(list.names)), list.is_warning);
        self.lists().map(line).collect()
    }
}

/// One of a tally's lists of paths.
pub struct PathList<'a> {
    pub label: &'static str,
    pub names: &'a [String],
    pub is_warning: bool,
}

/// `3 files (+4 −1) and git's state`; `None` if nothing changed.
pub fn phrase(files: usize, lines: Option<(usize, usize)>, others: &[String]) -> Option<String> {
    let lines = lines
        .filter(|lines| *lines != (0, 0))
        .map(|(added, removed)| format!(" (+{added} −{removed})"))
        .unwrap_or_default();
    let mut parts: Vec<String> = (files > 0)
        .then(|| format!("{}{lines}", counted(files, "file")))
        .into_iter()
        .chain(others.iter().cloned())
        .collect();
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

/// What a rehearsal would change, if it were applied.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Rehearsed {
    /// Somebody's work: no folders, nothing ignored, nothing of git's.
    pub changed: Vec<String>,
    pub diffs: Vec<FileDiff>,
    #[serde(skip)]
    pub tally: Tally,
    /// What the guard would move to quarantine, and why.
    pub quarantined: Vec<String>,
    /// What failed only because this is a rehearsal.
    pub limits: Vec<String>,
}

impl Rehearsed {
    /// Such as `2 files (+3 −1) and git's state`; `None` if nothing would change.
    pub fn phrase(&self) -> Option<String> {
        self.tally.phrase(self.changed.len())
    }

    pub fn warnings(&self) -> Vec<String> {
        let planted =
            self.quarantined.iter().map(|item| format!("the guard would quarantine {item}"));
        planted
            .chain(self.limits.iter().map(|limit| format!("a limit of the rehearsal: {limit}")))
            .collect()
    }
}
