//! One MCP server's settings, and the name that it has among tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::check::{Flaw, is_host_and_port};
use crate::config::tool_names::is_word;

pub const MAX_SERVERS: usize = 32;
const MAX_NAME: usize = 128;
const MAX_SLUG: usize = 32;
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
///
/// Stored trust is a hash of its JSON. So a field after `disabled` is left out while it is unset.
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
    /// The folder in which it starts, relative to the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// If set, only these of its tools are offered, by its own names for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_tools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuthSettings>,
}

/// For an authorization server that does not register clients by itself, or offers too much.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The client's registered address is `http://localhost:PORT/callback`.
    pub callback_port: Option<u16>,
    pub scopes: Vec<String>,
}

/// A server's name as it stands in `mcp__SERVER__TOOL`: `io.example/db` becomes `io_example_db`.
pub fn slug(name: &str) -> String {
    if is_word(name) && name.len() <= MAX_SLUG && !format!("{name}_").contains("__") {
        return name.to_owned();
    }
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let plain = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
    if name.is_ascii() && (1..=MAX_SLUG).contains(&plain.len()) {
        return plain;
    }
    // What was dropped may be all that told two names apart.
    let hash = blake3::hash(name.as_bytes()).to_string();
    format!("{}{}", &plain[..plain.len().min(MAX_SLUG - 6)], &hash[..6])
}

impl McpServer {
    pub const SHAPE: &str = "a server has a command, and may have args, env, cwd, hosts and write; or it has a url, and may have headers and oauth";

    pub fn check(&self, name: &str) -> Result<(), Flaw> {
        let is_local = self.args.len() + self.env.len() + self.hosts.len() + self.write.len() > 0
            || self.cwd.is_some();
        let is_whole = match (&self.command, &self.url, self.kind.as_deref()) {
            (Some(command), None, None | Some("stdio")) => {
                !command.trim().is_empty() && self.headers.is_empty() && self.oauth.is_none()
            }
            (None, Some(_), None | Some("http" | "streamable-http")) => !is_local,
            _ => false,
        };
        let is_name =
            (1..=MAX_NAME).contains(&name.trim().len()) && !name.contains(char::is_control);
        let flaws = [
            (!is_name, "its name is unfit", "use 1 to 128 characters, on one line"),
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
                self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])),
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

    /// `tool` is the server's own name for it.
    pub fn offers(&self, tool: &str) -> bool {
        let names = |list: &Vec<String>| list.iter().any(|name| name == tool || name == "*");
        self.enabled_tools.as_ref().is_none_or(names) && !names(&self.disabled_tools)
    }
}
