//! MCP servers' settings, in the config and in a project's `.mcp.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Flaw, is_host_and_port};
use super::tool_names::is_word;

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

/// One server: a `command` that Backstay starts in a sandbox, or a `url`.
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
    /// The folders that it can write, relative to the project.
    pub write: Vec<String>,
    /// How long each call of one of its tools may take.
    pub timeout_s: Option<u64>,
    pub disabled: bool,
}

/// Why a project's `.mcp.json`, or one server in it, cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum McpFileError {
    #[error("it is not a readable file of up to 1 MB")]
    Unreadable,
    #[error("not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("it has no object `mcpServers`")]
    NoServers,
    #[error("it has over {MAX_SERVERS} servers")]
    TooManyServers,
    #[error("`{key}` is wrong: {error}")]
    WrongField { key: String, error: serde_json::Error },
    #[error("{0}; {shape}", shape = McpServer::SHAPE)]
    WrongShape(serde_json::Error),
    #[error("{}; {}", .0.message, .0.fix)]
    Flawed(Flaw),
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
        flaw.map_or(Ok(()), |(_, flaw, fix)| Err(Flaw::new(flaw, fix)))
    }

    /// The servers of an `.mcp.json`. One that is wrong does not spoil the rest.
    pub fn all_in(
        json: &[u8],
    ) -> Result<BTreeMap<String, Result<Self, McpFileError>>, McpFileError> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let file: Value = serde_json::from_slice(json).map_err(McpFileError::NotJson)?;
        let servers = file["mcpServers"].as_object().ok_or(McpFileError::NoServers)?;
        if servers.len() > MAX_SERVERS {
            return Err(McpFileError::TooManyServers);
        }
        let known = serde_json::to_value(Self::default()).unwrap_or_default();
        let read = |name: &str, mut fields: Value| {
            // Other assistants read this file too, and have fields of their own.
            if let Some(fields) = fields.as_object_mut() {
                fields.retain(|key, _| known.get(key).is_some());
                // One by one, since serde does not name the field that is wrong.
                for (key, value) in fields {
                    serde_json::from_value::<Self>(serde_json::json!({key: value}))
                        .map_err(|error| McpFileError::WrongField { key: key.clone(), error })?;
                }
            }
            let server: Self = serde_json::from_value(fields).map_err(McpFileError::WrongShape)?;
            server.check(name).map_err(McpFileError::Flawed)?;
            Ok(server)
        };
        Ok(servers.iter().map(|(name, it)| (name.clone(), read(name, it.clone()))).collect())
    }
}
