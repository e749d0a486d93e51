//! Which of a project's MCP servers and hooks the user trusts. A repository brings its own, so trust
//! is kept in the data folder, and lapses when what was trusted changes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::dirs::Dirs;
use super::private_index::PrivateIndex;
use crate::problem::Problem;

const TRUST: PrivateIndex = PrivateIndex { file: "mcp-trust.json", command: "backstay mcp trust" };

/// By project and name, the fingerprint of what was trusted.
type Fingerprints = BTreeMap<String, BTreeMap<String, String>>;

/// The content of `mcp-trust.json`, which is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct ProjectTrust {
    #[serde(default, rename = "projects")]
    servers: Fingerprints,
    #[serde(default)]
    hooks: Fingerprints,
}

/// What can be trusted.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Server(&'a str),
    /// All the hooks of one file, by its path in the project.
    Hooks(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Distrust {
    Untrusted,
    Changed,
}

impl Distrust {
    /// `command` is the one that gives the trust.
    pub fn advice(self, command: &str) -> String {
        match self {
            Self::Untrusted => format!("not trusted; `{command}` trusts it"),
            Self::Changed => format!("changed since you trusted it; `{command}` trusts it"),
        }
    }
}

impl ProjectTrust {
    pub fn read(dirs: &Dirs) -> Result<Self, Problem> {
        TRUST.read(dirs)
    }

    /// `None` if it is trusted just as it is now.
    pub fn doubts(&self, project: &Path, subject: Subject, fingerprint: &str) -> Option<Distrust> {
        let (all, name) = match subject {
            Subject::Server(name) => (&self.servers, name),
            Subject::Hooks(file) => (&self.hooks, file),
        };
        match all.get(&key(project)).and_then(|own| own.get(name)) {
            Some(trusted) if trusted == fingerprint => None,
            Some(_) => Some(Distrust::Changed),
            None => Some(Distrust::Untrusted),
        }
    }

    /// With no fingerprint, it takes the trust back. Tells whether there was any before.
    pub fn set(
        dirs: &Dirs,
        project: &Path,
        subject: Subject,
        fingerprint: Option<String>,
    ) -> Result<bool, Problem> {
        let _alone = TRUST.lock(dirs)?;
        let mut trust = Self::read(dirs)?;
        let (all, name) = match subject {
            Subject::Server(name) => (&mut trust.servers, name),
            Subject::Hooks(file) => (&mut trust.hooks, file),
        };
        let own = all.entry(key(project)).or_default();
        let before = match fingerprint {
            Some(fingerprint) => own.insert(name.to_owned(), fingerprint),
            None => own.remove(name),
        };
        TRUST.write(dirs, &trust).map(|()| before.is_some())
    }

    pub fn fingerprint(config: &impl Serialize) -> String {
        blake3::hash(&serde_json::to_vec(config).unwrap_or_default()).to_string()
    }
}

/// A project's key in the file. Bytes are escaped, so two paths that are not UTF-8 never share one.
fn key(project: &Path) -> String {
    project.as_os_str().as_encoded_bytes().escape_ascii().to_string()
}

#[cfg(test)]
mod tests {
    use crate::config::McpServer;

    #[test]
    fn a_server_keeps_the_fingerprint_that_a_release_stored() {
        let server = McpServer { command: Some("a".into()), ..McpServer::default() };
        let released = r#"{"type":null,"command":"a","args":[],"env":{},"url":null,"headers":{},"hosts":[],"write":[],"timeout_s":null,"disabled":false}"#;
        let stored = blake3::hash(released.as_bytes()).to_string();
        assert_eq!(super::ProjectTrust::fingerprint(&server), stored);
    }
}
