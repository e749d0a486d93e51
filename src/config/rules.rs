//! Saved answers to exits: `[[sandbox.allow]]`.

use serde::{Deserialize, Serialize};

/// Paths are absolute, or start with `~`.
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
}
