//! Which exits a `Permit` covers. A permit is an answer that lasts for the conversation: `c` in a
//! question about an exit. The type itself is stored, and so lives in `protocol`.

use std::path::{Path, PathBuf};

use super::command::table;
use super::exit::{Exit, Grant};
use crate::protocol::{ExitKind, Host, OutsideRun, Permit};

impl Permit {
    /// What `c` would make of this exit, if it can last. `run` is set if the line may be repeated outside.
    pub fn of(exit: &Exit, run: Option<&OutsideRun>) -> Option<Self> {
        // JSON holds only text.
        let stored = |path: &Path| path.to_str().map(PathBuf::from);
        Some(match (&exit.grant, exit.kind) {
            _ if exit.barred.is_some() => return None,
            (Grant::Read(path), ExitKind::MaskedRead) => Self::MaskedRead { path: stored(path)? },
            (Grant::Open(path), _) => Self::Read { path: stored(path)? },
            (Grant::Write(path), ExitKind::Write | ExitKind::SyncedWrite) => {
                Self::Write { path: stored(path)? }
            }
            (Grant::Host(host), _) => Self::Host { host: host.to_string() },
            (Grant::Socket(path), _) => Self::Socket { path: stored(path)? },
            (Grant::Device(path), _) => Self::Device { path: stored(path)? },
            (Grant::Login(login), _) => Self::Login { login: login.clone() },
            (Grant::Outside, _) => Self::Outside(run?.clone()),
            _ => return None,
        })
    }

    pub fn covers(&self, exit: &Exit, run: Option<&OutsideRun>) -> bool {
        match (self, Self::of(exit, run)) {
            (Self::Write { path: folder }, Some(Self::Write { path })) => path.starts_with(folder),
            (_, wanted) => wanted.as_ref() == Some(self),
        }
    }

    pub fn is_renewed_by(&self, new: &Self) -> bool {
        match (self, new) {
            (Self::Outside(old), Self::Outside(new)) => {
                old.line == new.line && old.folder == new.folder
            }
            _ => self == new,
        }
    }

    /// What every command gets without naming it, since a script cannot ask. A login is lent at its
    /// first use, and a socket that gives more than its service only to a call that names it.
    pub fn standing_exit(&self) -> Option<Exit> {
        let (kind, grant) = match self {
            Self::MaskedRead { path } => (ExitKind::MaskedRead, Grant::Read(path.clone())),
            Self::Write { path } => (ExitKind::Write, Grant::Write(path.clone())),
            Self::Host { host } => (ExitKind::Host, Grant::Host(Host::parse(host, 443)?)),
            Self::Socket { path } if table::socket(&path.to_string_lossy()).is_none() => {
                (ExitKind::Socket, Grant::Socket(path.clone()))
            }
            Self::Device { path } => (ExitKind::Device, Grant::Device(path.clone())),
            // The workspace holds these, so that file tools, hooks and MCP servers get them too.
            Self::Read { .. } => return None,
            Self::Socket { .. } | Self::Login { .. } | Self::Outside(_) => return None,
        };
        Some(Exit::new(kind, grant))
    }

    /// Such as `programs read .env`.
    pub fn in_words(&self, show: impl Fn(&Path) -> String) -> String {
        match self {
            Self::MaskedRead { path } | Self::Read { path } => {
                format!("programs read {}", show(path))
            }
            Self::Write { path } => format!("writes to {}", show(path)),
            Self::Host { host } => format!("connections to {host}"),
            Self::Socket { path } => format!("connections to {}", show(path)),
            Self::Device { path } => format!("the use of {}", path.display()),
            Self::Login { login } => format!("the use of {login}"),
            Self::Outside(run) => format!("`{}` outside the sandbox", run.line),
        }
    }
}
