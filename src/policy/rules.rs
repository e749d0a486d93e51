//! Which exits a saved rule allows, and how a rule is put into words. `config::Rule` is the rule as
//! it is written; a `Capability` is the same with its paths resolved.

use std::path::{Path, PathBuf};

use super::exit::{Exit, Grant};
use crate::config::{Dirs, Rule, Settings};
use crate::protocol::Host;

/// What an active rule opens. Paths are absolute and free of links.
#[derive(Debug, Clone, PartialEq)]
pub enum Capability {
    Host(Host),
    Write { under: PathBuf, project: Option<PathBuf> },
    Socket(PathBuf),
    Device(PathBuf),
}

impl Capability {
    pub fn allows(&self, exit: &Exit, in_project: &Path) -> bool {
        can_be_saved(exit)
            && match (self, &exit.grant) {
                (Self::Host(host), Grant::Host(wanted)) => host == wanted,
                (Self::Socket(path), Grant::Socket(wanted))
                | (Self::Device(path), Grant::Device(wanted)) => path == wanted,
                (Self::Write { under, project }, Grant::Write(wanted)) => {
                    wanted.starts_with(under)
                        && project.as_ref().is_none_or(|only| only == in_project)
                }
                _ => false,
            }
    }
}

pub fn can_be_saved(exit: &Exit) -> bool {
    let has_rule = matches!(
        exit.grant,
        Grant::Host(_) | Grant::Socket(_) | Grant::Device(_) | Grant::Write(_)
    );
    exit.barred.is_none() && exit.kind.facts().can_be_saved && has_rule
}

/// The hosts that `network.allow` names.
pub fn open_hosts(settings: &Settings) -> Vec<Host> {
    settings.network.allow.iter().filter_map(|entry| Host::parse(entry, 443)).collect()
}

/// The hosts that rules name.
pub fn hosts(settings: &Settings) -> Vec<Host> {
    settings.sandbox.allow.iter().filter_map(host_of).collect()
}

pub fn host_of(rule: &Rule) -> Option<Host> {
    Host::parse(&rule.address()?, 0)
}

/// Such as `writes under ~/notes, in every project`.
pub fn in_words(rule: &Rule, dirs: &Dirs) -> String {
    let show = |path: &str| dirs.show(&dirs.expand(path));
    match rule {
        Rule::Host { .. } => {
            format!("connections to {}, in every project", rule.address().unwrap_or_default())
        }
        Rule::Socket { path } => {
            format!("connections to the socket {}, in every project", show(path))
        }
        Rule::Device { path } => format!("the use of the device {path}, in every project"),
        Rule::Write { under, project } => {
            let scope = project.as_deref().map_or_else(|| "every project".to_owned(), show);
            format!("writes under {}, in {scope}", show(under))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::ExitKind;

    #[test]
    fn a_rule_allows_its_capability_in_its_scope_and_nothing_else() {
        let notes = Capability::Write { under: "/h/notes".into(), project: Some("/h/app".into()) };
        let allows = |kind, path: &str, project: &str| {
            notes.allows(&Exit::new(kind, Grant::Write(path.into())), Path::new(project))
        };
        assert!(allows(ExitKind::Write, "/h/notes/a/b", "/h/app"));
        assert!(!allows(ExitKind::Write, "/h/notes/a", "/h/other"));
        assert!(!allows(ExitKind::Write, "/h/notes2/a", "/h/app"));
        assert!(!allows(ExitKind::Persistence, "/h/notes/.envrc", "/h/app"));
        assert!(!allows(ExitKind::MaskedRead, "/h/notes/.env", "/h/app"));

        let socket = Capability::Socket("/run/a".into());
        let connects =
            |kind| socket.allows(&Exit::new(kind, Grant::Socket("/run/a".into())), Path::new("/"));
        assert_eq!(
            [ExitKind::Socket, ExitKind::Privilege, ExitKind::Bus].map(connects),
            [true, false, false]
        );
    }
}
