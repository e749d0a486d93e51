//! What proves to a server who is asking, and the headers that carry it.

use super::chatgpt::{Plan, SIGN_IN_AGAIN};
use super::clouds::Cloud;
use super::key_command::KeyCommand;
use crate::config::Api;
use crate::config::credentials::{FoundKey, Key};
use crate::problem::Problem;
use crate::secrets::scrub;

#[derive(Default)]
pub enum Credential {
    #[default]
    None,
    Key(FoundKey),
    /// From a variable such as `ANTHROPIC_AUTH_TOKEN`, which is a bearer's in every protocol.
    Token(FoundKey),
    Command(KeyCommand),
    Plan(Box<Plan>),
}

impl Credential {
    /// As the user is told it.
    pub fn source(&self) -> Option<String> {
        match self {
            Self::None => None,
            Self::Key(found) | Self::Token(found) => Some(found.source.clone()),
            Self::Command(command) => Some(command.source.clone()),
            Self::Plan(plan) => Some(format!("the ChatGPT sign-in of {}", plan.account())),
        }
    }

    pub fn is_plan(&self) -> bool {
        matches!(self, Self::Plan(_))
    }

    /// Whether asking again can give another key.
    pub fn renews(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Plan(_))
    }

    /// Has a fixed key scrubbed from output, before any request is made.
    pub fn hide(&self) {
        if let Self::Key(found) | Self::Token(found) = self {
            hide(found.key.expose());
        }
    }

    /// The key to send now. `rejected` is one that the server has just turned down.
    pub async fn key(&self, rejected: Option<&Key>) -> Result<Option<Key>, Problem> {
        let key = match self {
            Self::None => return Ok(None),
            Self::Key(found) | Self::Token(found) => found.key.clone(),
            Self::Command(command) => command.key(rejected).await?,
            Self::Plan(plan) => return plan.access_token(rejected).await.map(Some),
        };
        hide(key.expose());
        Ok(Some(key))
    }

    /// Each header's name and value.
    pub fn headers(
        &self,
        key: &Key,
        api: Api,
        cloud: Option<Cloud>,
    ) -> Vec<(&'static str, String)> {
        let key = key.expose();
        let bearer = ("authorization", format!("Bearer {key}"));
        let anthropic = ("x-api-key", key.to_owned());
        // Microsoft Entra's tokens are JWTs, and people keep them in the key's variable too.
        let is_azure_key = !matches!(self, Self::Token(_)) && !key.starts_with("eyJ");
        match (cloud, api, self) {
            (Some(Cloud::Azure), Api::Anthropic, _) if is_azure_key => vec![anthropic],
            (Some(Cloud::Azure), ..) if is_azure_key => vec![("api-key", key.to_owned())],
            (Some(Cloud::Bedrock), Api::Anthropic, _) | (None, Api::Anthropic, Self::Key(_)) => {
                vec![anthropic]
            }
            // A command may print either kind, and gateways differ in which header they read.
            (None, Api::Anthropic, Self::Command(_)) => vec![anthropic, bearer],
            _ => vec![bearer],
        }
    }

    /// What to do when the server at `url` refuses it.
    pub fn fix(&self, url: &str) -> String {
        let login = format!("run `backstay login {url}`");
        match self {
            Self::None => format!("no key was sent: {login}, or set BACKSTAY_API_KEY"),
            Self::Command(command) => {
                format!("check what {} prints; its tool may need a new log-in", command.source)
            }
            Self::Plan(_) => SIGN_IN_AGAIN.to_owned(),
            // A variable beats a stored key, so `login` would not help.
            Self::Key(found) | Self::Token(found) if is_variable(&found.source) => {
                format!("check the key in {}", found.source)
            }
            Self::Key(found) | Self::Token(found) => {
                format!("check the key in {}; to replace it, {login}", found.source)
            }
        }
    }
}

fn is_variable(source: &str) -> bool {
    source.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Has a key scrubbed from output, unless it is one of the plain words that local servers take.
pub fn hide(key: &str) {
    if key.len() >= 12 && key.contains(|c: char| c.is_ascii_digit()) {
        scrub::learn("model key", key);
    }
}
