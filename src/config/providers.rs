//! The user's own model servers.

use std::collections::BTreeMap;

use clap::ValueEnum;
use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::check::{self, Flaw};
use super::references;

/// Headers that say how a request is framed or where it goes, which only the client can know.
const CLIENTS_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];
/// A query parameter whose name ends in one of these holds a secret.
const SECRET_PARAMETERS: [&str; 7] =
    ["key", "token", "secret", "password", "sig", "signature", "auth"];

/// One `[[model.providers]]`: a server that `--provider` can choose by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedProvider {
    pub name: String,
    pub base_url: String,
    pub api: Option<Api>,
    /// The variable that holds its key. With neither this nor `key_command`, the key is the one
    /// that `backstay login` stored, if any.
    pub key_variable: Option<String>,
    /// Unset: the first model that the server lists.
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_command: Option<KeyCommandLine>,
    /// A value can name a variable, as `${NAME}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, String>,
}

/// A command that prints a key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum KeyCommandLine {
    Line(String),
    Words(Vec<String>),
}

impl KeyCommandLine {
    /// As a shell takes it. Empty if a word holds a NUL.
    pub fn line(&self) -> String {
        match self {
            Self::Line(line) => line.clone(),
            Self::Words(words) => {
                shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
            }
        }
    }
}

impl NamedProvider {
    pub const SHAPE: &str = "a provider has a name and a base_url, and may have an api, a model, a key_variable or a key_command, and headers and query as tables of text";

    /// No flaw quotes a value, which may be a secret.
    pub fn check(&self) -> Result<(), Flaw> {
        let is_word = |text: &str, more: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        if !is_word(&self.name, "-_.") {
            return Err(Flaw::new("its name is not one word", "write it like \"work\""));
        }
        if self.key_variable.as_ref().is_some_and(|name| !is_word(name, "_")) {
            let fix = "give the variable's name, and never the key itself";
            return Err(Flaw::new("key_variable is no variable's name", fix));
        }
        if self.key_variable.is_some() && self.key_command.is_some() {
            return Err(Flaw::new("it has a key_variable and a key_command", "keep one of them"));
        }
        if self.key_command.as_ref().is_some_and(|command| command.line().trim().is_empty()) {
            return Err(Flaw::new("key_command is empty", "give a command that prints the key"));
        }
        self.headers.iter().try_for_each(|(name, value)| check_header(name, value))?;
        self.query.iter().try_for_each(|(name, value)| check_parameter(name, value))?;
        check::server_url(&self.base_url).map(drop)
    }

    /// The variables that hold its secrets, which commands do not get.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let in_headers = self.headers.values().flat_map(|value| references::names(value));
        self.key_variable.as_deref().into_iter().chain(in_headers)
    }
}

pub fn check_header(name: &str, value: &str) -> Result<(), Flaw> {
    let Ok(known) = HeaderName::try_from(name) else {
        let fix = "write the name with no space or colon, like X-Team";
        return Err(Flaw::new("a header's name is not one word", fix));
    };
    if CLIENTS_HEADERS.contains(&known.as_str()) {
        return Err(Flaw::new(format!("Backstay sets the header {name} itself"), "remove it"));
    }
    HeaderValue::try_from(value).map(drop).map_err(|_| {
        Flaw::new(
            format!("the header {name} holds a line break or a control character"),
            "remove that",
        )
    })
}

fn check_parameter(name: &str, value: &str) -> Result<(), Flaw> {
    let is_secret = SECRET_PARAMETERS.iter().any(|ending| name.to_lowercase().ends_with(ending));
    if is_secret || references::names(value).next().is_some() {
        return Err(Flaw::new(
            format!(
                "the query parameter {name} could put a secret into a URL, which proxies and servers log"
            ),
            "send it in headers, or with key_variable or key_command",
        ));
    }
    Ok(())
}

/// The wire protocol that a model server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
        }
    }
}
