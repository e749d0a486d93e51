//! One try at a log-in: the address that the user opens, and the fresh `state`, nonce and PKCE
//! verifier that tie the answer to it.

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use url::Url;

use super::callback::Callback;
use crate::problem::Problem;
use crate::secrets::scrub;

/// Backstay as one authorization server knows it.
pub struct Client {
    pub id: String,
    pub authorize_url: Url,
    pub token_url: Url,
    /// The API that the tokens are for (RFC 8707).
    pub resource: String,
}

pub struct Attempt {
    /// What the user opens. It holds no secret.
    pub url: Url,
    /// What an id token must repeat.
    pub nonce: String,
    pub callback: Callback,
    pub(super) verifier: PkceCodeVerifier,
}

impl Attempt {
    /// Starts to listen for the answer at `callback_path`. `extra` holds the provider's own parameters.
    pub async fn start(
        client: &Client,
        callback_path: &str,
        scopes: &[&str],
        extra: &[(&str, &str)],
    ) -> Result<Self, Problem> {
        let state = CsrfToken::new_random_len(32);
        let nonce = CsrfToken::new_random_len(32).into_secret();
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        scrub::learn("login code", verifier.secret());
        let mut callback = Callback::bind(None, callback_path).await?;
        callback.expect(state.secret());
        let oauth = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(client.authorize_url.clone()))
            .set_redirect_uri(RedirectUrl::from_url(callback.url().clone()));
        let mut request = oauth
            .authorize_url(|| state)
            .add_scopes(scopes.iter().map(|&scope| Scope::new(scope.to_owned())))
            .set_pkce_challenge(challenge)
            .add_extra_param("resource", &client.resource)
            .add_extra_param("nonce", &nonce);
        for &(name, value) in extra {
            request = request.add_extra_param(name, value);
        }
        let (url, _) = request.url();
        Ok(Self { url, nonce, callback, verifier })
    }
}
