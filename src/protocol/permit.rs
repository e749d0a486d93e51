//! An answer that lasts for the conversation: `c` in a question about an exit.
//! `policy::permit` says which exits one covers.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::host::Host;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Permit {
    MaskedRead {
        path: PathBuf,
    },
    Read {
        path: PathBuf,
    },
    /// This path, and all below it.
    Write {
        path: PathBuf,
    },
    Host {
        host: String,
    },
    Socket {
        path: PathBuf,
    },
    Device {
        path: PathBuf,
    },
    Login {
        login: Login,
    },
    Outside(OutsideRun),
}

/// One run outside the sandbox, as exactly as a later one must repeat it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutsideRun {
    pub line: String,
    pub folder: String,
    /// A digest of the files that it could run. When one changes, the permit has lapsed.
    pub files: String,
}

/// A login that a call may use and cannot copy a key from. It is stored in a `Permit`.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    /// It logs in only to the hosts that the call has reached.
    SshAgent,
    /// The same keys for any other server, by its key's fingerprint. `None` if the client does not tell the server.
    SshElsewhere(Option<String>),
    /// What git's credential helper holds for this host.
    Git(Host),
    /// The token of `gh`.
    Gh,
    /// The key that git signs with.
    Signing,
}

impl std::fmt::Display for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SshAgent => write!(f, "your SSH agent and keys"),
            Self::SshElsewhere(Some(server)) => write!(f, "your SSH keys for the server {server}"),
            Self::SshElsewhere(None) => write!(f, "your SSH keys for any server"),
            Self::Git(host) => write!(f, "your git login for {host}"),
            Self::Gh => write!(f, "your gh login"),
            Self::Signing => write!(f, "your git signing key"),
        }
    }
}
