//! MCP servers: their settings, a project's `.mcp.json`, and which of a project's the user trusts.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Dirs;
use super::check::{Flaw, is_host_and_port};
use super::ledger::Ledger;
use crate::problem::Problem;

const TRUST: Ledger = Ledger { file: "mcp-trust.json", command: "backstay mcp trust" };
pub(super) const MAX_SERVERS: usize = 32;
const MAX_TIMEOUT_S: u64 = 86_400;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// How long after a server's start a turn still waits for its tools.
    pub wait_s: u64,
    pub servers: BTreeMap<String, McpServer>,
}

impl Default for McpSettings {
    fn default() -> Self {
        Self { wait_s: 5, servers: BTreeMap::new() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// The `host:port`s that it can reach.
    pub hosts: Vec<String>,
    /// The folders that it can write, from the project.
    pub write: Vec<String>,
    /// For each call.
    pub timeout_s: Option<u64>,
    pub disabled: bool,
}

impl McpServer {
    pub const SHAPE: &str = "a server has a command, and may have args, env, hosts and write; or it has a url, and may have headers";

    pub fn check(&self, name: &str) -> Result<(), Flaw> {
        let is_local = self.args.len() + self.env.len() + self.hosts.len() + self.write.len() > 0;
        let is_whole = match (&self.command, &self.url, self.kind.as_deref()) {
            (Some(command), None, None | Some("stdio")) => {
                !command.trim().is_empty() && self.headers.is_empty()
            }
            (None, Some(_), None | Some("http" | "streamable-http")) => !is_local,
            _ => false,
        };
        let is_name = is_word(name) && name.len() <= 32 && !format!("{name}_").contains("__");
        let flaws = [
            (
                !is_name,
                "its name is unfit",
                "use up to 32 letters, digits, - and _, with no __ and no _ last",
            ),
            (
                self.kind.as_deref() == Some("sse"),
                "the old SSE transport is not spoken",
                "use the server's streamable HTTP address, with type \"http\"",
            ),
            (!is_whole, "its fields do not fit together", Self::SHAPE),
            (
                !self.hosts.iter().all(|host| is_host_and_port(host)),
                "an item of `hosts` is not a host and a port",
                "write it like \"example.com:443\", with no wildcard",
            ),
            (
                !self.env.keys().all(|name| is_word(name)),
                "a key of `env` is not a variable's name",
                "use letters, digits and _",
            ),
            (
                self.timeout_s.is_some_and(|limit| !(1..=MAX_TIMEOUT_S).contains(&limit)),
                "`timeout_s` is out of range",
                "use a number from 1 to 86400",
            ),
        ];
        let flaw = flaws.into_iter().find(|(applies, ..)| *applies);
        flaw.map_or(Ok(()), |(_, flaw, fix)| Err((flaw.to_owned(), fix)))
    }

    /// The servers of an `.mcp.json`. One that is wrong does not spoil the rest.
    pub fn all_in(json: &[u8]) -> Result<BTreeMap<String, Result<Self, String>>, String> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let file: Value = serde_json::from_slice(json).map_err(|it| format!("not JSON: {it}"))?;
        let servers = file["mcpServers"].as_object().ok_or("it has no object `mcpServers`")?;
        if servers.len() > MAX_SERVERS {
            return Err(format!("it has over {MAX_SERVERS} servers"));
        }
        let known = serde_json::to_value(Self::default()).unwrap_or_default();
        let read = |name: &str, mut fields: Value| {
            // Other assistants read this file too, and have fields of their own.
            if let Some(fields) = fields.as_object_mut() {
                fields.retain(|key, _| known.get(key).is_some());
                // One by one, since serde does not name the field that is wrong.
                for (key, value) in fields {
                    serde_json::from_value::<Self>(serde_json::json!({key: value}))
                        .map_err(|error| format!("`{key}` is wrong: {error}"))?;
                }
            }
            let server: Self =
                serde_json::from_value(fields).map_err(|it| format!("{it}; {}", Self::SHAPE))?;
            server.check(name).map_err(|(flaw, fix)| format!("{flaw}; {fix}"))?;
            Ok(server)
        };
        Ok(servers.iter().map(|(name, it)| (name.clone(), read(name, it.clone()))).collect())
    }

    fn fingerprint(&self) -> String {
        blake3::hash(&serde_json::to_vec(self).unwrap_or_default()).to_string()
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Whether a name in the config means this tool. `mcp` and `mcp__SERVER` mean all below them.
pub fn names_tool(name: &str, tool: &str) -> bool {
    tool.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
}

pub fn is_mcp_tool(name: &str) -> bool {
    name.strip_prefix("mcp__").is_some_and(is_word)
}

/// A stored format.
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
        Some(*self.projects.get(&key(project))?.get(name)? == server.fingerprint())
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
            Some(server) => own.insert(name.to_owned(), server.fingerprint()),
            None => own.remove(name),
        };
        TRUST.write(dirs, &trust).map(|()| before.is_some())
    }
}

/// Two paths that are not UTF-8 must not share one.
fn key(project: &Path) -> String {
    project.as_os_str().as_encoded_bytes().escape_ascii().to_string()
}
