//! The requests of a log-in, and what their failures mean.

use std::time::Duration;

use oauth2::{HttpRequest, HttpResponse};
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Host, Url, form_urlencoded};

use super::error::{Error, as_code};
use crate::config::credentials::Key;
use crate::problem::Problem;

const REQUEST_WAIT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 4 << 20;

/// A client for one server. Any status but success is an `Error`.
pub struct Http {
    client: reqwest::Client,
    /// The server's origin, for errors.
    server: String,
}

impl Http {
    pub fn new(server: &Url) -> Result<Self, Problem> {
        // The user can take minutes between two requests, and a kept connection dies meanwhile.
        let builder = reqwest::Client::builder().pool_max_idle_per_host(0).timeout(REQUEST_WAIT);
        let client = crate::https::client(server.as_str(), builder)?;
        Ok(Self { client, server: server.origin().ascii_serialization() })
    }

    /// Succeeds if the server accepts this access token for a `GET` of the address.
    pub async fn try_token(&self, url: &str, token: &Key) -> Result<(), Error> {
        self.send(self.client.get(url).bearer_auth(token.expose())).await.map(drop)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Error> {
        let body = self.send(self.client.get(url.clone())).await?;
        serde_json::from_slice(&body).map_err(|_| self.malformed("an answer of the wrong form"))
    }

    pub(super) async fn post_form(&self, url: &Url, form: &[(&str, &str)]) -> Result<(), Error> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = self.client.post(url.clone()).body(body);
        self.send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")).await.map(drop)
    }

    /// Sends a request that the `oauth2` crate has made.
    pub(super) async fn relay(&self, request: HttpRequest) -> Result<HttpResponse, Error> {
        let (head, body) = request.into_parts();
        let request = self.client.request(head.method, head.uri.to_string());
        self.send(request.headers(head.headers).body(body)).await.map(HttpResponse::new)
    }

    pub(super) fn malformed(&self, flaw: &'static str) -> Error {
        Error::Malformed { server: self.server.clone(), flaw }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, Error> {
        let unreached = |error| Error::unreached(self.server.clone(), error);
        let mut response = request.send().await.map_err(unreached)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreached)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                return Err(self.malformed("an answer of over 4 MB"));
            }
        }
        if response.status().is_success() {
            return Ok(body);
        }
        let status = response.status().as_u16();
        Err(Error::Refused { server: self.server.clone(), status, code: error_code(&body) })
    }
}

/// Whether the host is a loopback address. A name never counts, since a resolver decides where it leads.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => false,
    }
}

/// The standard puts the code in `error`. Some servers put an object there, with a `code` in it.
fn error_code(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    as_code(body["error"].as_str().or(body["error"]["code"].as_str())?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_code_is_taken_from_a_refusal() {
        for (body, code) in [
            (r#"{"error": "invalid_grant"}"#, Some("invalid_grant")),
            (r#"{"error": {"code": "token_expired", "message": "x"}}"#, Some("token_expired")),
            (r#"{"error": "rt-4711 is unknown"}"#, None),
            (r#"{"detail": "no"}"#, None),
            ("<html>", None),
        ] {
            assert_eq!(super::error_code(body.as_bytes()).as_deref(), code, "{body}");
        }
    }
}
