//! A turn's receipt: which tests, builds and linters ran, and whether on the files as they are now. It holds
//! only what Backstay saw, and nothing that the model said. It is part of a stored format.

use serde::{Deserialize, Serialize};

use crate::text::{clipped, counted};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// The last run of each command, oldest first.
    pub checks: Vec<Check>,
    pub weakened: Vec<Weakened>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub kind: CheckKind,
    /// Where it ran, relative to the project.
    pub folder: String,
    pub passed: bool,
    pub stale: bool,
    /// How many files have changed since. A stale check has 0 where that is unknown.
    pub changed_since: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    Test,
    Build,
    Lint,
}

/// A test file that proves less than it did before the turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Weakened {
    pub path: String,
    pub lost_assertions: usize,
    pub new_skips: usize,
}

/// How much a receipt's line spells out.
#[derive(Clone, Copy)]
struct Form {
    /// The bytes for the command of a check that has passed, and for one that has failed. `None` names its kind.
    passed: Option<usize>,
    failed: Option<usize>,
    /// Whether it says so when a check ran on the final files.
    says_fresh: bool,
    /// Whether it names each weakened file, or sums them up.
    has_paths: bool,
}

impl Receipt {
    /// Whether the user must heed it.
    pub fn is_warning(&self) -> bool {
        !self.weakened.is_empty() || self.standing().any(|check| !check.passed)
    }

    /// Its line in several lengths, the longest first.
    pub fn forms(&self) -> Vec<String> {
        let whole =
            Form { passed: Some(200), failed: Some(200), says_fresh: true, has_paths: true };
        let clipped = Form { passed: Some(28), failed: Some(28), ..whole };
        let passes_by_kind = Form { passed: None, ..clipped };
        let only_stale_said = Form { says_fresh: false, ..passes_by_kind };
        let all_by_kind = Form { failed: None, ..only_stale_said };
        let no_paths = Form { has_paths: false, ..all_by_kind };
        let forms = [whole, clipped, passes_by_kind, only_stale_said, all_by_kind, no_paths];
        forms.into_iter().map(|form| self.line(form)).chain([self.terse()]).collect()
    }

    /// For a line that it must share.
    pub fn terse(&self) -> String {
        let word = match self.standing().count() {
            0 => "none run",
            _ if self.standing().any(|check| !check.passed) => "failed",
            _ if self.standing().any(|check| check.stale) => "stale",
            _ => "✓",
        };
        format!("checked: {word}{}", if self.weakened.is_empty() { "" } else { ", weakened" })
    }

    /// A line for each check and each weakened file.
    pub fn details(&self) -> impl Iterator<Item = String> {
        let checks = self.checks.iter().map(|it| {
            format!("checked: {}{} {}{}", it.command, it.place(), it.mark(), it.freshness())
        });
        checks.chain(self.weakened.iter().map(|it| format!("{} {}", it.path, it.phrase())))
    }

    /// A stale check is of no interest once a later one of its kind has run. After a failure, that one
    /// must not be narrower.
    fn standing(&self) -> impl Iterator<Item = &Check> {
        let is_superseded = |at: usize, check: &Check| {
            let replaces = |it: &Check| it.kind == check.kind && (check.passed || it.covers(check));
            check.stale && self.checks[at + 1..].iter().any(replaces)
        };
        self.checks
            .iter()
            .enumerate()
            .filter(move |(at, it)| !is_superseded(*at, it))
            .map(|(_, it)| it)
    }

    fn line(&self, Form { passed, failed, says_fresh, has_paths }: Form) -> String {
        let name = |check: &Check| match if check.passed { passed } else { failed } {
            Some(bytes) => clipped(&check.command, bytes) + &check.place(),
            None => check.kind.name().to_owned() + &check.place(),
        };
        let mut checks: Vec<&Check> = self.standing().collect();
        checks.sort_by_key(|it| (it.passed, it.stale, it.changed_since));
        let mut named = Vec::new();
        let phrase = |alike: &[&Check]| {
            let mut names: Vec<String> = Vec::new();
            for check in alike {
                // By kind, two commands that ended differently have one name.
                let other = if named.contains(&name(check)) { "other " } else { "" };
                let entry = format!("{other}{} {}", name(check), check.mark());
                names.extend((!names.contains(&entry)).then_some(entry));
            }
            named.extend(alike.iter().map(|check| name(check)));
            let freshness = (says_fresh || alike[0].stale).then(|| alike[0].freshness());
            names.join(", ") + &freshness.unwrap_or_default()
        };
        let mut parts: Vec<String> =
            checks.chunk_by(|a, b| a.freshness() == b.freshness()).map(phrase).collect();
        parts.extend(parts.is_empty().then(|| "none run".to_owned()));
        if has_paths {
            parts.extend(self.weakened.iter().map(|it| format!("{} {}", it.path, it.phrase())));
        } else if !self.weakened.is_empty() {
            let sum = |count: fn(&Weakened) -> usize| self.weakened.iter().map(count).sum();
            let all = Weakened {
                path: String::new(),
                lost_assertions: sum(|it| it.lost_assertions),
                new_skips: sum(|it| it.new_skips),
            };
            parts.push(all.phrase());
        }
        format!("checked: {}", parts.join(" · "))
    }
}

impl Check {
    /// Whether it names no file or test that the other does not, as `pytest -q` covers `pytest -k sums`.
    fn covers(&self, other: &Self) -> bool {
        let mut named = self.command.split_whitespace().filter(|it| !it.starts_with('-'));
        named.all(|word| other.command.split_whitespace().any(|it| it == word))
    }

    fn place(&self) -> String {
        if self.folder.is_empty() { String::new() } else { format!(" in {}/", self.folder) }
    }

    fn mark(&self) -> &'static str {
        if self.passed { "✓" } else { "✗ failed" }
    }

    fn freshness(&self) -> String {
        match (self.stale, self.changed_since) {
            (false, _) if self.passed => ", on these very files".to_owned(),
            (false, _) => String::new(),
            (true, 0) => ", stale".to_owned(),
            (true, count) => format!(", stale since {} changed", counted(count, "file")),
        }
    }
}

impl CheckKind {
    fn name(self) -> &'static str {
        match self {
            Self::Test => "tests",
            Self::Build => "build",
            Self::Lint => "lint",
        }
    }
}

impl Weakened {
    fn phrase(&self) -> String {
        let lost = (self.lost_assertions > 0)
            .then(|| format!("lost {}", counted(self.lost_assertions, "assertion")));
        let gained =
            (self.new_skips > 0).then(|| format!("gained {}", counted(self.new_skips, "skip")));
        lost.into_iter().chain(gained).collect::<Vec<_>>().join(" and ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_that_is_no_narrower_takes_a_failure_off_the_line() {
        let line = |failed: &str, passed: &str| {
            let checks = [(failed, false), (passed, true)].map(|(command, passed)| Check {
                command: command.to_owned(),
                kind: CheckKind::Test,
                folder: String::new(),
                passed,
                stale: !passed,
                changed_since: 0,
            });
            Receipt { checks: checks.into(), weakened: Vec::new() }.forms().remove(4)
        };
        assert_eq!(line("pytest -k sums", "pytest -q"), "checked: tests ✓");
        assert_eq!(
            line("pytest", "pytest -k sums"),
            "checked: tests ✗ failed, stale · other tests ✓"
        );
    }
}
