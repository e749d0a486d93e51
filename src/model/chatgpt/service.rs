//! OpenAI's addresses and scopes, and the one variable with which a test moves the addresses.

use url::Url;

use crate::config::chatgpt_store::{Index, Registration, RegistrationId};
use crate::config::variable;
use crate::oauth::{self, is_loopback};
use crate::problem::Problem;

/// Where users see and limit what Backstay takes from their plan.
pub const USAGE_URL: &str = "https://chatgpt.com/settings/usage";
/// Without this scope, a sign-in tells only who the user is.
pub const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
pub const SIGN_IN_AGAIN: &str = "sign in again with `backstay login chatgpt`";
pub const REGISTER_AGAIN: &str = "register anew with `backstay login chatgpt --account new`";

const ISSUER: &str = "https://auth.openai.com";
const API_URL: &str = "https://api.openai.com/v1";
/// Holds `ISSUER,API`, both on loopback.
const TEST_VARIABLE: &str = "BACKSTAY_CHATGPT_URLS";

/// An issuer and its API. Registrations that another service made do not exist for this one, so
/// their tokens are never sent here.
#[derive(Debug, Clone)]
pub struct Service {
    pub issuer: Url,
    pub api: Url,
}

impl Service {
    pub fn from_env() -> Result<Self, Problem> {
        Self::moved_to(variable(TEST_VARIABLE).filter(|urls| !urls.is_empty()).as_deref())
    }

    fn moved_to(urls: Option<&str>) -> Result<Self, Problem> {
        let parse = |text: &str| {
            let url = Url::parse(text).ok()?;
            let is_plain = url.username().is_empty() && url.password().is_none();
            let is_web = ["http", "https"].contains(&url.scheme());
            (urls.is_none() || (is_web && is_plain && is_loopback(&url))).then_some(url)
        };
        let service = urls
            .map_or(Some((ISSUER, API_URL)), |urls| urls.split_once(','))
            .and_then(|(issuer, api)| Some(Self { issuer: parse(issuer)?, api: parse(api)? }));
        service.ok_or_else(|| {
            Problem::usage(format!("{TEST_VARIABLE} is not two URLs with loopback addresses"))
                .fix("unset it; it exists only for tests")
        })
    }

    /// As an id token spells it.
    pub fn issuer_name(&self) -> &str {
        self.issuer.as_str().trim_end_matches('/')
    }

    pub fn api_url(&self) -> &str {
        self.api.as_str().trim_end_matches('/')
    }

    pub fn registration_id(&self, client_id: &str) -> RegistrationId {
        RegistrationId {
            issuer: self.issuer_name().to_owned(),
            api_url: self.api_url().to_owned(),
            client_id: client_id.to_owned(),
        }
    }

    pub fn made(&self, registration: &Registration) -> bool {
        registration.id.issuer == self.issuer_name() && registration.id.api_url == self.api_url()
    }

    /// The one last used comes first.
    pub fn registrations<'a>(&self, index: &'a Index) -> impl Iterator<Item = &'a Registration> {
        index.registrations.iter().filter(|registration| self.made(registration))
    }

    pub fn signed_in<'a>(&self, index: &'a Index) -> Option<&'a Registration> {
        self.registrations(index).find(|registration| registration.is_signed_in())
    }

    pub fn client(&self, client_id: &str) -> oauth::Client {
        let at = |path| {
            let mut url = self.issuer.clone();
            url.set_path(path);
            url
        };
        oauth::Client {
            id: client_id.to_owned(),
            authorize_url: at("/api/accounts/authorize"),
            token_url: at("/api/accounts/oauth/token"),
            resource: self.api_url().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Service;

    #[test]
    fn the_addresses_are_the_documented_ones() {
        let service = Service::moved_to(None).unwrap();
        let client = service.client("c");
        assert_eq!(service.issuer_name(), "https://auth.openai.com");
        assert_eq!(client.authorize_url.as_str(), "https://auth.openai.com/api/accounts/authorize");
        assert_eq!(client.token_url.as_str(), "https://auth.openai.com/api/accounts/oauth/token");
        assert_eq!(client.resource, "https://api.openai.com/v1");
    }

    #[test]
    fn they_move_only_to_loopback() {
        assert!(Service::moved_to(Some("http://127.0.0.1:1,http://[::1]:2/v1")).is_ok());
        for urls in [
            "http://127.0.0.1:1",
            "https://issuer.test,http://127.0.0.1:1/v1",
            "http://127.0.0.1:1,https://api.test/v1",
            "http://127.0.0.1.issuer.test,http://127.0.0.1:1/v1",
            "http://127.0.0.1@issuer.test,http://127.0.0.1:1/v1",
            "http://user:word@127.0.0.1:1,http://127.0.0.1:1/v1",
            "http://localhost:1,http://127.0.0.1:1/v1",
            "ftp://127.0.0.1:1,http://127.0.0.1:1/v1",
        ] {
            assert!(Service::moved_to(Some(urls)).is_err(), "{urls}");
        }
    }
}
