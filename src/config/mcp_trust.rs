//! Which of a project's MCP servers the user trusts. A repository can bring its own `.mcp.json`, so
//! trust is kept in the data folder, and lapses when a server's entry changes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::dirs::Dirs;
use super::mcp::McpServer;
use super::private_index::PrivateIndex;
use crate::problem::Problem;

const TRUST: PrivateIndex = PrivateIndex { file: "mcp-trust.json", command: "backstay mcp trust" };

/// The content of `mcp-trust.json`, which is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct McpTrust {
    /// By project and name, the fingerprint of what was trusted.
    #[serde(default)]
    projects: BTreeMap<String, BTreeMap<String, String>>,
}

impl McpTrust {
    pub fn read(dirs: &Dirs) -> Result<Self, Problem> {
        TRUST.read(dirs)
    }

    /// `None` if it never was trusted, and false if it has changed since.
    pub fn holds(&self, project: &Path, name: &str, server: &McpServer) -> Option<bool> {
        Some(*self.projects.get(&key(project))?.get(name)? == fingerprint(server))
    }

    /// With no server, it takes the trust back. Tells whether there was any before.
    pub fn set(
        dirs: &Dirs,
        project: &Path,
        name: &str,
        server: Option<&McpServer>,
    ) -> Result<bool, Problem> {
        let _alone = TRUST.lock(dirs)?;
        let mut trust = Self::read(dirs)?;
        let own = trust.projects.entry(key(project)).or_default();
        let before = match server {
            Some(server) => own.insert(name.to_owned(), fingerprint(server)),
            None => own.remove(name),
        };
        TRUST.write(dirs, &trust).map(|()| before.is_some())
    }
}

/// A project's key in the file. Bytes are escaped, so two paths that are not UTF-8 never share one.
fn key(project: &Path) -> String {
    project.as_os_str().as_encoded_bytes().escape_ascii().to_string()
}

fn fingerprint(server: &McpServer) -> String {
    blake3::hash(&serde_json::to_vec(server).unwrap_or_default()).to_string()
}
