//! One server over HTTP: its credential, its proxy and its roots of trust.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Response, Url};
use serde_json::Value;

use super::clouds::Cloud;
use super::credential::Credential;
use super::extras::Extras;
use super::failure::{Failure, Remedy};
use super::refusal::Refusal;
use crate::config::Api;
use crate::config::credentials::Key;
use crate::diagnostics::OrLog;
use crate::https::{self, is_nearby};
use crate::problem::Problem;
use crate::secrets::scrub;

const CONNECT_WAIT: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: usize = 64 * 1024;

/// An HTTP client that is tied to one server, so that its key can go nowhere else.
pub struct Server {
    pub url: String,
    pub cloud: Option<Cloud>,
    pub credential: Credential,
    pub extras: Extras,
    /// Built on first use: reading the system's roots takes longer than the rest of a start.
    client: OnceLock<Result<Client, Problem>>,
}

/// One request to a `Server`.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// It decides the header of the key.
    pub api: Api,
    /// From the server's root if it starts with `/`, and otherwise from its URL.
    pub path: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    /// Makes it a POST.
    pub body: Option<&'a Value>,
    /// For a cloud, whose address for an answer depends on it.
    pub model: &'a str,
}

impl<'a> Call<'a> {
    pub fn get(api: Api, path: &'a str) -> Self {
        Self { api, path, query: &[], body: None, model: "" }
    }
}

impl Server {
    pub fn new(url: &str, cloud: Option<Cloud>, credential: Credential, extras: Extras) -> Self {
        Self { url: url.to_owned(), cloud, credential, extras, client: OnceLock::new() }
    }

    /// Any status but success is a failure. A token that has run out is renewed, once.
    pub async fn send(&self, call: Call<'_>) -> Result<Response, Failure> {
        let key = self.credential.key(None).await.map_err(Failure::lasting)?;
        match self.send_with(call, key.as_ref()).await {
            Err(failure) if failure.remedy == Remedy::NewKey && self.credential.renews() => {
                let renewed = self.credential.key(key.as_ref()).await.map_err(Failure::lasting)?;
                if renewed == key {
                    Err(failure)
                } else {
                    self.send_with(call, renewed.as_ref()).await
                }
            }
            sent => sent,
        }
    }

    async fn send_with(&self, call: Call<'_>, key: Option<&Key>) -> Result<Response, Failure> {
        let client = self.client.get_or_init(|| self.build()).clone().map_err(Failure::lasting)?;
        let address = self.address(call).map_err(Failure::lasting)?;
        let request = match call.body {
            Some(json) => {
                client.post(address).header(CONTENT_TYPE, "application/json").body(json.to_string())
            }
            None => client.get(address),
        };
        let request = request.headers(self.headers(call.api, key).map_err(Failure::lasting)?);
        let response =
            request.send().await.map_err(|error| Failure::unreached(&self.url, error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let wait = retry_after(response.headers());
        let is_final = response.headers().get("x-should-retry").is_some_and(|it| it == "false");
        let text = match response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
            Some(target) => {
                let target = String::from_utf8_lossy(target.as_bytes());
                // A log-in page's query can hold a token.
                format!("moved to {}", target.split('?').next().unwrap_or_default())
            }
            None => body(response, MAX_ERROR_BYTES).await.or_log().unwrap_or_default(),
        };
        let mut failure =
            self.refusal(call.api, Some(status.as_u16()), &without_key(&text, key), wait);
        if is_final && matches!(failure.remedy, Remedy::Retry(_)) {
            failure.remedy = Remedy::None;
        }
        Err(failure)
    }

    fn address(&self, call: Call) -> Result<Url, Problem> {
        let Call { api, path, model, .. } = call;
        let address = match self.cloud {
            _ if path.starts_with('/') => Url::parse(&self.url).and_then(|url| url.join(path)),
            Some(cloud) => Url::parse(&cloud.address(&self.url, api, model, path)),
            None => Url::parse(&format!("{}/{path}", self.url)),
        };
        let mut address = address.map_err(|error| Problem::caused(&self.url, &error))?;
        let own = self.extras.query.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in own.chain(call.query.iter().copied()) {
            address.query_pairs_mut().append_pair(name, value);
        }
        Ok(address)
    }

    /// What the server said against a request, with a status or in mid-stream.
    pub fn refusal(
        &self,
        api: Api,
        status: Option<u16>,
        text: &str,
        wait: Option<Duration>,
    ) -> Failure {
        // Some servers quote the key that they reject.
        let text = scrub::values(&text.replace("\\/", "/")).into_owned();
        let text = self.extras.secrets.iter().fold(text, |text, secret| hidden(&text, secret));
        let mut key_fix = self.credential.fix(&self.url);
        if !self.extras.secrets.is_empty() {
            key_fix += "; or check the headers that you set";
        }
        let key_fix = &key_fix;
        let was_responses = api == Api::Responses;
        Refusal { url: &self.url, status, text: &text, wait, key_fix, was_responses }.judge()
    }

    pub fn exposes_key(&self) -> bool {
        let has_secret = self.credential.source().is_some() || !self.extras.secrets.is_empty();
        has_secret && self.url.starts_with("http://") && !is_nearby(&self.url)
    }

    fn build(&self) -> Result<Client, Problem> {
        // A request can start before the last answer's connection is free, and then opens another.
        https::client(
            &self.url,
            Client::builder().pool_max_idle_per_host(1).connect_timeout(CONNECT_WAIT),
        )
    }

    fn headers(&self, api: Api, key: Option<&Key>) -> Result<HeaderMap, Problem> {
        let mut headers = HeaderMap::new();
        if api == Api::Anthropic && self.cloud != Some(Cloud::Vertex) {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        for (name, text) in key.iter().flat_map(|key| self.credential.headers(key, api, self.cloud))
        {
            let mut value =
                HeaderValue::try_from(text).map_err(|error| Problem::caused("the key", &error))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        // The user's own replace ours, as they do in the providers' SDKs.
        headers.extend(self.extras.headers.clone());
        Ok(headers)
    }
}

fn without_key(text: &str, key: Option<&Key>) -> String {
    hidden(&text.replace("\\/", "/"), key.map_or("", Key::expose))
}

/// A secret as short as `none` is a placeholder.
fn hidden(text: &str, secret: &str) -> String {
    if secret.len() > 5 { text.replace(secret, "[key]") } else { text.to_owned() }
}

/// The start of a body, up to about `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(Failure::broken)?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    if let Some(milliseconds) = header("retry-after-ms").and_then(seconds) {
        return Some(milliseconds / 1000);
    }
    let text = header("retry-after")?;
    seconds(text)
        .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_each_form_and_junk_is_ignored() {
        let read = |name: &'static str, value: &str| {
            retry_after(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(read("retry-after", "1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(read("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert!(read("retry-after", "Fri, 01 Jan 2500 00:00:00 GMT") > Some(CONNECT_WAIT));
        for junk in ["-1", "NaN", "1e400", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"] {
            assert_eq!(read("retry-after", junk), None, "{junk}");
        }
    }
}
