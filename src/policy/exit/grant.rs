//! What an exit opens once it is allowed: a path, a host, a login or a secret.

use std::path::{Path, PathBuf};

use crate::protocol::{Host, Login};

/// What an allowed exit opens, for one call. Paths are absolute and free of links.
#[derive(Debug, Clone, PartialEq)]
pub enum Grant {
    Write(PathBuf),
    /// Lifts the mask at this path.
    Read(PathBuf),
    /// Shows a closed path, or one in the host's `/tmp`. Its masks stay.
    Open(PathBuf),
    /// Lets a running command install git hooks in this folder.
    Hooks(PathBuf),
    /// A port of the sandbox, served on the host's loopback.
    Publish(u16),
    Host(Host),
    Socket(PathBuf),
    Device(PathBuf),
    /// A delete that undo could not take back, and what it may lose.
    Loss(String),
    /// Consent to send something away, and what: `commits to origin`. Its host is an exit of its own.
    Upload(String),
    Login(Login),
    /// It opens nothing, and only lets the call go ahead: `a force push`.
    Consent(String),
    Secret(SecretUse),
    /// No sandbox. Exits of several kinds need this: `privilege`, `desktop`, a crontab.
    Outside,
}

impl Grant {
    /// Whether it lets a command read what the mask at `path` hides.
    pub fn opens_mask(&self, path: &Path) -> bool {
        matches!(self, Self::Read(granted) | Self::Write(granted) if granted == path)
    }

    /// What it opens, in words. A run outside opens nothing in particular.
    pub fn resource(&self, show: impl FnOnce(&Path) -> String) -> Option<String> {
        Some(match self {
            Self::Publish(port) => format!("port {port}"),
            Self::Write(path)
            | Self::Read(path)
            | Self::Open(path)
            | Self::Hooks(path)
            | Self::Socket(path)
            | Self::Device(path) => show(path),
            Self::Host(host) => host.to_string(),
            Self::Loss(what) | Self::Upload(what) | Self::Consent(what) => what.clone(),
            Self::Login(login) => login.to_string(),
            Self::Secret(used) => used.name.clone(),
            Self::Outside => return None,
        })
    }

    pub fn secret(&self) -> Option<&SecretUse> {
        if let Self::Secret(used) = self { Some(used) } else { None }
    }
}

/// A command's use of one stored secret.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretUse {
    pub name: String,
    /// The hosts that the secret is bound to. With any, the command gets only a stand-in.
    pub hosts: Vec<Host>,
    /// What the config allows with no question, if that covers this call.
    pub allowance: Option<String>,
}

impl SecretUse {
    pub fn is_bound(&self) -> bool {
        !self.hosts.is_empty()
    }

    /// Where the value goes.
    pub fn reach(&self) -> String {
        let hosts: Vec<String> = self.hosts.iter().map(Host::to_string).collect();
        match self.is_bound() {
            true => format!(
                "the secret {}, in request headers to {} alone",
                self.name,
                hosts.join(", ")
            ),
            false => format!("the value of the secret {}", self.name),
        }
    }
}
