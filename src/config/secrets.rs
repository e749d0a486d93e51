//! `[secrets]`: where each stored secret may go, and which of its uses need no question.

use serde::{Deserialize, Serialize};

use super::check::{Flaw, is_host_and_port};

pub(super) const SHAPE: &str =
    "each [[secrets.use]] has a name, and may have hosts, commands and any_command";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretSettings {
    /// Whether commands can use `$SECRET:NAME` handles. Values are scrubbed all the same.
    pub enabled: bool,
    #[serde(rename = "use")]
    pub uses: Vec<SecretUse>,
}

impl Default for SecretSettings {
    fn default() -> Self {
        Self { enabled: true, uses: Vec::new() }
    }
}

/// One `[[secrets.use]]`, about the stored secret with this name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretUse {
    pub name: String,
    /// `host:port`s that it is bound to, beside those that `secret set` was given.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// The first words of commands that use it with no question.
    #[serde(default)]
    pub commands: Vec<String>,
    /// Whether every command may use it with no question. This counts only for a bound secret.
    #[serde(default)]
    pub any_command: bool,
}

impl SecretSettings {
    pub fn of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a SecretUse> {
        self.uses.iter().filter(move |entry| entry.name == name)
    }
}

impl SecretUse {
    pub(super) fn check(&self) -> Result<(), Flaw> {
        if !is_secret_name(&self.name) {
            return Err(Flaw::new("`name` is not a secret's name", NAME_FIX));
        }
        if !self.hosts.iter().all(|host| is_host_and_port(host)) {
            let fix = "write it like \"example.com:443\", with no wildcard";
            return Err(Flaw::new("an item of `hosts` is not a host and a port", fix));
        }
        let is_odd = |command: &String| command.trim().is_empty() || command.contains(['*', '$']);
        if self.commands.iter().any(is_odd) {
            let fix = "give a command's first words, like \"gh pr\", with no wildcard";
            return Err(Flaw::new("an item of `commands` is not plain words", fix));
        }
        Ok(())
    }
}

pub const NAME_FIX: &str = "use up to 64 letters, digits and _, with no digit first";

pub fn is_secret_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
