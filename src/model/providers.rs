//! The built-in model servers, from `assets/providers.toml`: hosted ones with the variables that
//! hold their keys, and local ones with the ports at which to look for them.

use std::sync::LazyLock;

use reqwest::Url;
use serde::Deserialize;

use crate::config::Api;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/providers.toml")).expect("a test reads this table")
});

#[derive(Deserialize)]
struct Table {
    hosted: Vec<Provider>,
    local: Vec<LocalServer>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    pub url: String,
    pub(super) api: Api,
    pub(super) variables: Vec<String>,
    pub(super) url_variable: Option<String>,
    pub(super) model: String,
    /// The window of `model`, which is the provider's default.
    pub(super) context_window: Option<u64>,
    prefixes: Vec<String>,
    pub(super) quirk: Option<Quirk>,
}

/// How a provider departs from plain Chat Completions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Quirk {
    CacheMarks,
    SignedCalls,
    ReasoningContent,
}

#[derive(Clone, Deserialize)]
pub(super) struct LocalServer {
    pub name: String,
    pub url: String,
    /// The command that starts it, and what gives it a model.
    pub start: Option<Vec<String>>,
    pub needs: Option<String>,
}

impl Provider {
    pub(super) fn makes(&self, model: &str) -> bool {
        // A tag, as in `gpt-oss:20b`, marks a local copy of an open model.
        let tagged = model.contains(':') && !model.contains('/');
        !tagged && self.prefixes.iter().any(|prefix| model.starts_with(prefix))
    }
}

/// The providers that take a key.
pub fn hosted() -> &'static [Provider] {
    &TABLE.hosted
}

pub(super) fn local() -> &'static [LocalServer] {
    &TABLE.local
}

/// The provider with this URL's scheme, host and port.
pub(super) fn at(url: &str) -> Option<&'static Provider> {
    let origin = |url| Url::parse(url).ok().map(|url| url.origin());
    hosted().iter().find(|provider| origin(&provider.url) == origin(url))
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
