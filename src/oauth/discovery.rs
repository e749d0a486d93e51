//! Reads an OpenID issuer's description of itself, and refuses one that points to another server.

use serde::Deserialize;
use url::Url;

use super::error::Error;
use super::http::Http;

#[derive(Deserialize)]
pub struct Discovery {
    pub issuer: Url,
    pub jwks_uri: Url,
    pub revocation_endpoint: Option<Url>,
}

impl Discovery {
    pub async fn fetch(http: &Http, issuer: &Url) -> Result<Self, Error> {
        let mut url = issuer.clone();
        let folder = issuer.path().trim_end_matches('/');
        url.set_path(&format!("{folder}/.well-known/openid-configuration"));
        let found: Self = http.get(&url).await?;
        let is_foreign = |url: &Url| url.origin() != issuer.origin();
        if found.issuer != *issuer
            || is_foreign(&found.jwks_uri)
            || found.revocation_endpoint.iter().any(is_foreign)
        {
            return Err(http.malformed("a description of itself that names another server"));
        }
        Ok(found)
    }
}
