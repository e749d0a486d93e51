//! A policy file in force. It is read once, before any command runs, and then shapes every plan.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::config::Dirs;
use crate::policy::exit::{Exit, Grant};
use crate::policy::file::Rights;
use crate::policy::file::net::Network;
use crate::policy::why::Why;
use crate::problem::Problem;
use crate::text::inert;

const CODE: &str = "E_POLICY_LOAD_FAILED_UNENFORCEABLE";

#[derive(Clone, Default)]
pub struct Policy {
    /// The named file, and then those that it extends.
    pub files: Vec<PathBuf>,
    /// The links that lead to them.
    pub links: Vec<PathBuf>,
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub network: Network,
    pub network_origin: Option<Origin>,
    /// What cannot be enforced. Only `--audit` runs with any.
    pub gaps: Vec<String>,
    pub warnings: Vec<String>,
}

impl Policy {
    /// What the user should be told before anything runs.
    pub fn remarks(&self) -> Vec<String> {
        let gaps = self.gaps.iter().map(|gap| format!("not enforced: {gap}"));
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        gaps.chain(warnings).map(|remark| inert(&remark).into_owned()).collect()
    }

    pub fn write_roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.allow.iter().filter(|rule| rule.rights.write).map(|rule| &rule.path)
    }

    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    /// The entries of `fs.allow` and `net.allow`, in words.
    pub fn allowed(&self, dirs: &Dirs) -> Vec<String> {
        let path = |rule: &Rule| {
            let rights = Rights { read: true, ..rule.rights };
            format!("{} {}", rights.words().join(", "), dirs.show(&rule.path))
        };
        let hosts = self.network.allow.iter().map(|entry| format!("connect {entry}"));
        self.allow.iter().map(path).chain(hosts).map(|line| inert(&line).into_owned()).collect()
    }

    /// Drops the exits that the policy allows, and bars those that would widen it.
    pub fn settle(&self, exits: &mut Vec<Exit>) {
        exits.retain_mut(|exit| {
            let barred = match &exit.grant {
                Grant::Host(host) => match self.network.admit(host) {
                    Ok(()) => return false,
                    Err(why) => Some(why.text()),
                },
                // These ask for consent, and open nothing.
                Grant::Loss(_) | Grant::Upload(_) | Grant::Consent(_) => None,
                _ => Some("the policy does not allow it"),
            };
            exit.barred = barred.map(Why::Stated).or(exit.barred);
            true
        });
    }

    /// Allows add up, so a deeper one never gives less.
    pub fn rights_at(&self, path: &Path) -> Rights {
        let above = self.allow.iter().filter(|rule| path.starts_with(&rule.path));
        above.fold(Rights::default(), |all, rule| all.and(rule.rights))
    }
}

/// One path of `fs.allow` or `fs.deny`.
#[derive(Clone)]
pub struct Rule {
    /// Absolute and free of links.
    pub path: PathBuf,
    /// The links that led there.
    pub links: Vec<PathBuf>,
    pub rights: Rights,
    pub origin: Origin,
}

/// The line of a policy file that something comes from.
#[derive(Debug, Clone)]
pub struct Origin {
    pub file: String,
    pub line: usize,
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

pub fn refusal(cause: impl Display) -> Problem {
    Problem::usage(format!("{CODE}: {}", inert(&cause.to_string())))
}
