//! The requests that get, refresh and revoke tokens. Every token that arrives joins the scrubber.

use std::borrow::Cow;
use std::time::Duration;

use oauth2::basic::{BasicErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType};
use oauth2::{
    AccessToken, AuthorizationCode, ClientId, EndpointNotSet, EndpointSet, RedirectUrl,
    RefreshToken, RequestTokenError, Scope, StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::attempt::{Attempt, Client};
use super::callback::Answer;
use super::error::Error;
use super::http::Http;
use crate::secrets::scrub;

/// What a token endpoint gave.
pub struct Granted {
    /// Absent if the server told only who the user is.
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    pub id_token: Option<String>,
    /// The access token's.
    pub lifetime: Option<Duration>,
    /// Absent if the server did not name them.
    pub scopes: Option<Vec<String>>,
}

impl Client {
    /// Trades the answer's code for tokens.
    pub async fn exchange(
        &self,
        http: &Http,
        attempt: Attempt,
        answer: &Answer,
    ) -> Result<Granted, Error> {
        let code = AuthorizationCode::new(answer.parameter("code").unwrap_or_default());
        let redirect = RedirectUrl::from_url(attempt.callback.url().clone());
        let client = self.token_client();
        let request = client
            .exchange_code(code)
            .set_pkce_verifier(attempt.verifier)
            .set_redirect_uri(Cow::Owned(redirect))
            .add_extra_param("resource", &self.resource);
        granted(http, request.request_async(&|request| http.relay(request)).await)
    }

    /// A server that rotates refresh tokens spends this one, so the caller must not drop the future.
    pub async fn refresh(&self, http: &Http, refresh_token: &str) -> Result<Granted, Error> {
        let token = RefreshToken::new(refresh_token.to_owned());
        let client = self.token_client();
        let request =
            client.exchange_refresh_token(&token).add_extra_param("resource", &self.resource);
        granted(http, request.request_async(&|request| http.relay(request)).await)
    }

    fn token_client(&self) -> TokenClient<EndpointSet> {
        TokenClient::<EndpointNotSet>::new(ClientId::new(self.id.clone()))
            .set_token_uri(TokenUrl::from_url(self.token_url.clone()))
    }
}

/// Ends the session that a refresh token belongs to (RFC 7009). The `oauth2` crate's own request
/// is not used, because it refuses a loopback server without TLS.
pub async fn revoke(
    http: &Http,
    endpoint: &Url,
    client_id: &str,
    refresh_token: &str,
) -> Result<(), Error> {
    let form =
        [("token", refresh_token), ("token_type_hint", "refresh_token"), ("client_id", client_id)];
    http.post_form(endpoint, &form).await
}

fn granted(
    http: &Http,
    result: Result<Response, RequestTokenError<Error, BasicErrorResponse>>,
) -> Result<Granted, Error> {
    let response = result.map_err(|error| match error {
        RequestTokenError::Request(error) => error,
        // The crate's own errors hold the body, and so the tokens.
        _ => http.malformed("tokens in a form that Backstay cannot read"),
    })?;
    let granted = Granted {
        lifetime: response.expires_in(),
        access_token: Some(response.access_token.into_secret()).filter(|token| !token.is_empty()),
        refresh_token: response.refresh_token.map(RefreshToken::into_secret),
        id_token: response.id_token,
        scopes: response.scope.map(|scope| scope.split(' ').map(str::to_owned).collect()),
    };
    let tokens = [&granted.access_token, &granted.refresh_token, &granted.id_token];
    tokens.into_iter().flatten().for_each(|token| scrub::learn("login token", token));
    Ok(granted)
}

type TokenClient<HasTokenUrl> = oauth2::Client<
    BasicErrorResponse,
    Response,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    HasTokenUrl,
>;

/// Unlike the crate's standard response, this has an id token and can lack an access token.
#[derive(Debug, Serialize, Deserialize)]
struct Response {
    #[serde(default = "no_access_token")]
    access_token: AccessToken,
    refresh_token: Option<RefreshToken>,
    id_token: Option<String>,
    expires_in: Option<u64>,
    scope: Option<String>,
}

fn no_access_token() -> AccessToken {
    AccessToken::new(String::new())
}

impl TokenResponse for Response {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        self.expires_in.map(Duration::from_secs)
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref()
    }

    /// `granted` reads `scope` itself.
    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}
