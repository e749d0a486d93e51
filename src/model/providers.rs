//! The built-in model servers, from `assets/providers.toml`: hosted ones and clouds, with the variables
//! that hold their keys, and local ones with the ports at which to look for them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use reqwest::Url;
use serde::Deserialize;

use super::clouds::Cloud;
use crate::config::Api;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/providers.toml")).expect("a test reads this table")
});

#[derive(Deserialize)]
struct Table {
    hosted: Vec<Provider>,
    cloud: Vec<Provider>,
    local: Vec<LocalServer>,
}

/// A row of the table, whose head explains the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    pub url: String,
    pub(super) cloud: Option<Cloud>,
    pub(super) api: Api,
    #[serde(default)]
    variables: Vec<String>,
    pub(super) token_variable: Option<String>,
    pub(super) key_command: Option<String>,
    pub(super) url_variable: Option<String>,
    pub(super) header_list_variable: Option<String>,
    #[serde(default)]
    pub(super) header_variables: BTreeMap<String, String>,
    pub(super) model: String,
    #[serde(default)]
    prefixes: Vec<String>,
    pub(super) max_images: Option<usize>,
    pub(super) dialect: Option<Dialect>,
}

/// How a server departs from the plain protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Dialect {
    /// It keeps a session to one of its suppliers, and so to one cache.
    OpenRouter,
    /// It shows thoughts only on request, and rejects a call that has no thought signature.
    Google,
    /// While thinking, it rejects an earlier answer that lacks `reasoning_content`.
    DeepSeek,
    /// It rejects any field that it does not know.
    Mistral,
    /// It sends the token counts unasked, in a field of its own.
    Groq,
    /// A ChatGPT plan takes tools only in a namespace, and no output limit.
    ChatGptPlan,
}

#[derive(Clone, Default, Deserialize)]
pub(super) struct LocalServer {
    pub name: String,
    pub url: String,
    pub start: Option<Vec<String>>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    pub needs: Option<String>,
}

impl Provider {
    pub(super) fn makes(&self, model: &str) -> bool {
        // A tag, as in `gpt-oss:20b`, marks a local copy of an open model.
        let tagged = model.contains(':') && !model.contains('/') && self.cloud.is_none();
        !tagged && self.prefixes.iter().any(|prefix| model.starts_with(prefix))
    }

    /// The variables that can hold its key, in the order in which its own SDK reads them.
    pub(super) fn key_variables(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.variables.iter().map(String::as_str).collect();
        let place = if self.cloud == Some(Cloud::Azure) { 0 } else { names.len() };
        names.splice(place..place, self.token_variable.as_deref());
        names
    }
}

/// The providers at a fixed address, which need only a key.
pub fn hosted() -> &'static [Provider] {
    &TABLE.hosted
}

/// The hosted providers, then the clouds.
pub(super) fn all() -> impl Iterator<Item = &'static Provider> {
    TABLE.hosted.iter().chain(&TABLE.cloud)
}

/// The variables in which any built-in provider's key or headers can be.
pub fn secret_variables() -> impl Iterator<Item = &'static str> {
    all().flat_map(|it| it.key_variables().into_iter().chain(it.header_list_variable.as_deref()))
}

pub fn named(name: &str) -> Option<&'static Provider> {
    all().find(|provider| provider.name.eq_ignore_ascii_case(name))
}

pub(super) fn local() -> &'static [LocalServer] {
    &TABLE.local
}

/// The hosted provider with this URL's scheme, host and port.
pub(super) fn at(url: &str) -> Option<&'static Provider> {
    hosted().iter().find(|provider| is_same_origin(&provider.url, url))
}

pub(super) fn is_same_origin(first: &str, second: &str) -> bool {
    let origin = |url| Url::parse(url).ok().map(|url| url.origin());
    origin(first) == origin(second)
}

pub(super) fn of_cloud(cloud: Cloud) -> Option<&'static Provider> {
    all().find(|provider| provider.cloud == Some(cloud))
}

/// The provider that runs this host.
pub(super) fn host_of(url: &str) -> Option<&'static Provider> {
    at(url).or_else(|| of_cloud(Cloud::owning(url)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_sound() {
        for provider in hosted() {
            assert!(provider.url.starts_with("https://") && provider.makes(&provider.model));
            assert_eq!(crate::config::server_url(&provider.url).unwrap(), provider.url);
        }
        assert!(TABLE.cloud.iter().all(|provider| provider.cloud.is_some()));
        assert!(local().iter().all(|server| server.url.starts_with("http://127.0.0.1:")));
    }

    #[test]
    fn a_lookalike_is_no_provider() {
        assert_eq!(at("https://api.openai.com:443/v2").unwrap().name, "OpenAI");
        for url in ["http://api.openai.com/v1", "https://api.openai.com.example.test/v1"] {
            assert!(at(url).is_none(), "{url}");
        }
    }
}
