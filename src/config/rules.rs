//! Saved answers to exits: `[[sandbox.allow]]`. This file has their shape; `saved_rules` writes
//! them, and `policy::rules` says which exits they allow.

use serde::{Deserialize, Serialize};

use super::check::{self, Flaw};

/// What a rule opens for good. Paths are absolute, or start with `~`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Rule {
    Host {
        host: String,
        port: u16,
    },
    Write {
        under: String,
        /// Unset: every project.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        project: Option<String>,
    },
    Socket {
        path: String,
    },
    Device {
        path: String,
    },
}

pub const SHAPES: &str = "a rule has kind = \"host\" with host and port, kind = \"write\" with under and perhaps project, or kind = \"socket\" or \"device\" with path";

impl Rule {
    /// The `host:port` of a host rule.
    pub fn address(&self) -> Option<String> {
        let Self::Host { host, port } = self else { return None };
        let is_bare_v6 = host.contains(':') && !host.starts_with('[');
        Some(if is_bare_v6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
    }

    pub fn check(&self) -> Result<(), Flaw> {
        let paths = match self {
            Self::Host { .. } => {
                let fix = "write host = \"example.com\" and port = 443, with no scheme or wildcard";
                let is_valid =
                    self.address().is_some_and(|address| check::is_host_and_port(&address));
                return is_valid
                    .then_some(())
                    .ok_or(Flaw::new("it names no one host and port", fix));
            }
            Self::Write { under, project } => [Some(under), project.as_ref()],
            Self::Socket { path } | Self::Device { path } => [Some(path), None],
        };
        paths
            .into_iter()
            .flatten()
            .try_for_each(|path| check::value("sandbox.write_roots", &path.as_str().into()))
    }
}
