//! The user's own model servers, and what their models cost.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::check::{self, Flaw};

/// One `[[model.providers]]`: a server that `--provider` can choose by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedProvider {
    pub name: String,
    pub base_url: String,
    pub api: Option<Api>,
    /// The variable that holds its key. Unset: the key that `backstay login` stored, if any.
    pub key_variable: Option<String>,
    /// Unset: the first model that the server lists.
    pub model: Option<String>,
}

impl NamedProvider {
    pub const SHAPE: &str =
        "a provider has a name and a base_url, and may have an api, a key_variable and a model";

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
        check::server_url(&self.base_url).map(drop)
    }
}

/// One `[[model.prices]]`, in dollars for a million tokens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub model: String,
    pub input: f64,
    pub output: f64,
    /// `cache_read` and `cache_write` default to `input`.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub const SHAPE: &str = "a price has a model, and dollars for a million tokens of input and output; it may have cache_read and cache_write";

    pub fn check(&self) -> Result<(), Flaw> {
        let all = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        let is_sound = all.into_iter().flatten().all(|dollars| (0.0..1e9).contains(&dollars));
        is_sound.then_some(()).ok_or(Flaw::new("a price is out of range", "use a number from 0 up"))
    }

    /// What this usage costs, in dollars.
    pub fn of(&self, usage: crate::protocol::Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cached).saturating_sub(usage.cache_written);
        let parts = [
            (fresh, self.input),
            (usage.cached, self.cache_read.unwrap_or(self.input)),
            (usage.cache_written, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        parts.into_iter().map(|(tokens, dollars)| tokens as f64 * dollars / 1e6).sum()
    }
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
