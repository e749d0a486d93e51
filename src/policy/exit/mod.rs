//! Exits: the actions that go beyond a call's plan, and so need somebody's yes.
//!
//! An `Exit` has a kind, which says who decides it (`protocol::exit_kind`), and a `Grant`, which
//! says what a yes opens. The constructors choose both from the plan: `Exit::to_write` gives a
//! plain `write` for `~/notes`, and `persistence` for a git hook. Start there; `route` then makes
//! the decision.

mod grant;

use std::path::Path;

pub use grant::{Grant, SecretUse};

use super::command::table;
use super::plan::Plan;
use super::reason::Reason;
use super::region::{Access, Backing, Presence, Region};
use super::why::Why;
use crate::protocol::{ExitKind, Host, Login};

#[derive(Debug, Clone, PartialEq)]
pub struct Exit {
    pub kind: ExitKind,
    pub grant: Grant,
    /// Why the path is protected, if it is.
    pub reason: Option<Reason>,
    /// Why nobody can allow it, if that is so.
    pub barred: Option<Why>,
    /// Whether `barred` also tells another way to the same end.
    pub has_way_on: bool,
    /// Why only the user can allow it, where its kind alone would let the reviewer.
    pub for_user: Option<Why>,
    /// Words by which a user would ask for it, beside the name of its path: `push`, `cron`.
    pub called: Vec<String>,
    /// The granted folder is itself to be removed or moved.
    pub takes_folder: bool,
}

impl Exit {
    pub fn new(kind: ExitKind, grant: Grant) -> Self {
        Self {
            kind,
            grant,
            reason: None,
            barred: None,
            has_way_on: false,
            for_user: None,
            called: Vec::new(),
            takes_folder: false,
        }
    }

    /// For a change to `what` that undo could not take back.
    pub fn loss(what: impl Into<String>, why: impl Into<Reason>) -> Self {
        Self::new(ExitKind::Destructive, Grant::Loss(what.into())).because(why)
    }

    pub fn because(self, reason: impl Into<Reason>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// The reason as a sentence, or nothing.
    pub fn reason_in_words(&self) -> &'static str {
        self.reason.map_or("", Reason::text)
    }

    pub fn to_reach(host: Host, is_offline: bool) -> Self {
        let exit = Self::new(ExitKind::Host, Grant::Host(host));
        if is_offline { exit.barred("network.mode is none") } else { exit }
    }

    pub fn to_borrow(login: Login) -> Self {
        Self::new(ExitKind::Socket, Grant::Login(login)).for_user("it acts in your name")
    }

    pub fn to_use(secret: SecretUse) -> Self {
        let for_user = (!secret.is_bound()).then_some("the command gets the value itself".into());
        Self { for_user, ..Self::new(ExitKind::SecretUse, Grant::Secret(secret)) }
    }

    pub fn for_user(self, why: impl Into<Why>) -> Self {
        Self { for_user: self.for_user.or(Some(why.into())), ..self }
    }

    pub fn barred(self, why: impl Into<Why>) -> Self {
        Self { barred: self.barred.or(Some(why.into())), ..self }
    }

    /// Bars the exit in this form only. `why` says what to do instead.
    pub fn barred_until(self, why: impl Into<Why>) -> Self {
        Self { has_way_on: self.has_way_on || self.barred.is_none(), ..self.barred(why) }
    }

    /// The exit for a protected region: one that never opens, or else one of `kind`.
    fn protected(kind: ExitKind, grant: Grant, region: &Region) -> Self {
        let exit = |kind| Self { reason: Some(region.reason), ..Self::new(kind, grant) };
        match region.access {
            _ if region.own && kind != ExitKind::MaskedRead => {
                exit(ExitKind::Config).barred("Backstay's own config, binary and data never open")
            }
            Access::Secret | Access::Redacted => {
                exit(ExitKind::Secret).barred("a secret never opens")
            }
            _ => exit(kind),
        }
    }

    /// What a command's read of `path` needs, if anything.
    pub fn to_read(plan: &Plan, path: &Path) -> Option<Self> {
        let (start, region) = plan.at(path);
        let grant =
            Grant::Read(if region.access == Access::Mask { start } else { path }.to_owned());
        region.access.is_hidden().then(|| Self::protected(ExitKind::MaskedRead, grant, region))
    }

    /// What it takes to show `path`, if it is closed.
    pub fn to_open(plan: &Plan, path: &Path, home: &Path) -> Option<Self> {
        let exit = Self {
            reason: Some(plan.closed(path)?.into()),
            ..Self::new(ExitKind::Read, Grant::Open(path.to_owned()))
        };
        Some(match plan.closure.holds_home(path, home) || plan.closure.around(path) == Some(path) {
            true => exit.barred_until("it never opens whole; name a folder or a file in it"),
            false => exit,
        })
    }

    /// What a write to `path`, or to anything below it, needs.
    pub fn to_write(plan: &Plan, path: &Path, home: &Path) -> Option<Self> {
        let grant = Grant::Write(path.to_owned());
        let (start, region) = plan.at(path);
        if region.access == Access::Mask {
            // To change a masked file is to see it.
            return Some(Self::protected(
                ExitKind::MaskedRead,
                Grant::Write(start.to_owned()),
                region,
            ));
        }
        if region.access.is_protected() {
            let exit = Self::protected(ExitKind::Persistence, grant, region);
            return Some(match region.is_redacted_floor() {
                true => {
                    exit.for_user("it holds a credential, which the call would see and could lose")
                }
                false => exit,
            });
        }
        if region.access == Access::Write {
            let reason = plan.floor_by_name(path)?;
            return Some(Self {
                reason: Some(reason.into()),
                ..Self::new(ExitKind::Persistence, grant)
            });
        }
        let holds_root = plan.within(path).any(|(_, below)| below.writes_through());
        let exit = match synced(plan, path) {
            Some(reason) => Self {
                reason: Some(reason.into()),
                ..Self::new(ExitKind::SyncedWrite, grant.clone())
            },
            None if holds_root && !home.starts_with(path) => Self {
                reason: Some("it holds a project".into()),
                ..Self::new(ExitKind::AboveRoot, grant.clone())
            },
            None => Self::new(ExitKind::Write, grant.clone()),
        };
        if home.starts_with(path) {
            return Some(
                exit.barred("the home folder is never a write root; name something in it"),
            );
        }
        if region.backing != Backing::Host || path.starts_with("/sys") {
            return Some(exit.barred("it is not a file on the host"));
        }
        if let Some((access, reason)) = plan.protection_by_name(path) {
            let kind =
                if access == Access::Mask { ExitKind::MaskedRead } else { ExitKind::Persistence };
            return Some(Self { kind, reason: Some(reason.into()), ..exit });
        }
        // A protected path that does not exist yet cannot be shielded inside a granted folder.
        let exposed = plan
            .within(path)
            .map(|(_, below)| below)
            .filter(|below| below.own || below.presence == Presence::Absent);
        Some(match exposed.max_by_key(|below| below.own) {
            Some(below) if below.own => Self::protected(ExitKind::Config, grant, below),
            Some(_) if exit.kind == ExitKind::Write => Self {
                kind: ExitKind::Persistence,
                reason: Some("files that run later, or hold logins, can be created in it".into()),
                ..exit
            },
            _ => exit,
        })
    }

    /// For a setting in a repository's config that is not known to be harmless. With no value, it is removed.
    pub fn to_configure_git(key: &str, value: Option<&str>) -> Self {
        let key = crate::text::clipped(key, 200);
        let what = match value {
            Some(value) => format!("setting git's {key} to {:?}", crate::text::clipped(value, 200)),
            None => format!("removing git's {key}"),
        };
        Self {
            reason: Some(super::reason::Reason::GitControl),
            called: vec![key.to_string()],
            ..Self::new(ExitKind::Persistence, Grant::Consent(what))
        }
    }

    /// `agent` is where the user's SSH agent listens, which its name need not tell.
    pub fn to_connect(plan: &Plan, path: &Path, agent: Option<&Path>) -> Self {
        let grant = Grant::Socket(path.to_owned());
        match plan.at(path).1 {
            region if region.own => Self::protected(ExitKind::Socket, grant, region),
            _ => match table::socket(&path.to_string_lossy()) {
                Some(socket) => Self {
                    reason: Some(socket.reason.as_str().into()),
                    ..Self::new(socket.exit, grant)
                }
                .for_user(socket.reason.as_str()),
                None if agent == Some(path) => Self::new(ExitKind::Socket, grant)
                    .for_user("a credential agent acts in your name"),
                None => Self::new(ExitKind::Socket, grant),
            },
        }
    }
}

/// Why a write to `path` would be copied to other machines.
fn synced(plan: &Plan, path: &Path) -> Option<&'static str> {
    let holds = |folder: &Path| match folder.as_os_str().as_encoded_bytes().strip_suffix(b"*") {
        Some(start) => path.as_os_str().as_encoded_bytes().starts_with(start),
        None => path.starts_with(folder),
    };
    plan.synced.iter().find(|(folder, _)| holds(folder)).map(|(_, reason)| *reason)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::plan::tests::sample;

    #[test]
    fn writes_are_sorted_into_kinds() {
        let plan = sample();
        let check = |path: &str| {
            Exit::to_write(&plan, Path::new(path), Path::new("/h"))
                .map(|exit| (exit.kind, exit.barred.is_some()))
        };
        assert_eq!(check("/h/app/src/a.rs"), None);
        assert_eq!(check("/h/app/node_modules/x/.vscode/a"), None);
        assert_eq!(check("/h/notes/a"), Some((ExitKind::Write, false)));
        assert_eq!(check("/h/other/.git/hooks/a"), Some((ExitKind::Persistence, false)));
        assert_eq!(check("/h/other/.env"), Some((ExitKind::MaskedRead, false)));
        assert_eq!(check("/h/.bashrc"), Some((ExitKind::Persistence, false)));
        assert_eq!(check("/h/app/.claude/settings.json"), Some((ExitKind::Persistence, false)));
        assert_eq!(check("/h/app/.env"), Some((ExitKind::MaskedRead, false)));
        assert_eq!(check("/h/.ssh/authorized_keys"), Some((ExitKind::Secret, true)));
        assert_eq!(check("/h/.config/backstay/config.toml"), Some((ExitKind::Config, true)));
        assert_eq!(check("/h/.config"), Some((ExitKind::Config, true)));
        assert_eq!(check("/h"), Some((ExitKind::Write, true)));
        assert_eq!(check("/sys/kernel"), Some((ExitKind::Write, true)));
    }
}
