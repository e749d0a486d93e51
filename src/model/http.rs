//! One server over HTTP: its key, its proxy and its roots of trust.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Response, Url, redirect};
use serde_json::Value;

use super::failure::{Failure, Refusal};
use crate::config::credentials::FoundKey;
use crate::config::{Api, variable};
use crate::diagnostics::OrLog;
use crate::problem::Problem;

const CONNECT_WAIT: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: usize = 64 * 1024;
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// An HTTP client that is tied to one base URL, so that its key can go nowhere else.
pub struct Server {
    pub url: String,
    api: Api,
    key: Option<FoundKey>,
    /// Built on first use: reading the system's roots takes longer than the rest of a start.
    client: OnceLock<Result<Client, Problem>>,
}

impl Server {
    pub fn new(url: &str, api: Api, key: Option<FoundKey>) -> Self {
        Self { url: url.to_owned(), api, key, client: OnceLock::new() }
    }

    /// A POST when there is a body. Any status but success is a failure.
    pub async fn send(&self, path: &str, json: Option<&Value>) -> Result<Response, Failure> {
        let client = self.client.get_or_init(|| self.build()).clone().map_err(Failure::lasting)?;
        let url = format!("{}/{path}", self.url);
        let request = match json {
            Some(json) => {
                client.post(url).header(CONTENT_TYPE, "application/json").body(json.to_string())
            }
            None => client.get(url),
        };
        let response =
            request.send().await.map_err(|error| Failure::unreached(&self.url, error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let wait = retry_after(response.headers());
        let text = match response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
            Some(target) => format!("moved to {}", String::from_utf8_lossy(target.as_bytes())),
            None => body(response, MAX_ERROR_BYTES).await.or_log().unwrap_or_default(),
        };
        Err(self.refusal(Some(status.as_u16()), &text, wait))
    }

    /// What the server said against a request, with a status or in mid-stream.
    pub fn refusal(&self, status: Option<u16>, text: &str, wait: Option<Duration>) -> Failure {
        // Some servers quote the key that they reject. One as short as `none` is a placeholder.
        let text = match &self.key {
            Some(FoundKey { key, .. }) if key.expose().len() > 5 => {
                text.replace("\\/", "/").replace(key.expose(), "[key]")
            }
            _ => text.to_owned(),
        };
        let key_source = self.key.as_ref().map(|found| found.source.as_str());
        Refusal { url: &self.url, status, text: &text, wait, key_source }.judge()
    }

    pub fn exposes_key(&self) -> bool {
        self.key.is_some() && self.url.starts_with("http://") && !is_nearby(&self.url)
    }

    fn build(&self) -> Result<Client, Problem> {
        // This fails only when a crypto provider is installed already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut builder = Client::builder()
            .user_agent(concat!("backstay/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers()?)
            // A redirect would carry the key and the user's code to a server that nobody chose.
            .redirect(redirect::Policy::none())
            // A request can start before the last answer's connection is free, and then opens another.
            .pool_max_idle_per_host(1)
            .connect_timeout(CONNECT_WAIT);
        let direct = address(&self.url).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified());
        if direct {
            builder = builder.no_proxy();
        }
        let mut proxies = PROXY_VARIABLES.into_iter().filter_map(variable);
        if self.url.starts_with("http://") && (direct || !proxies.any(|p| p.starts_with("https"))) {
            builder = builder.tls_certs_only([]);
        }
        builder.build().map_err(|error| {
            Problem::caused("cannot set up TLS", &error)
                .fix("install your system's ca-certificates, or point SSL_CERT_FILE at a PEM file")
        })
    }

    fn headers(&self) -> Result<HeaderMap, Problem> {
        let mut headers = HeaderMap::new();
        if self.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(FoundKey { key, source }) = &self.key {
            let (name, text) = match self.api {
                Api::Anthropic => ("x-api-key", key.expose().to_owned()),
                _ => ("authorization", format!("Bearer {}", key.expose())),
            };
            let mut value = HeaderValue::try_from(text)
                .map_err(|error| Problem::caused(format_args!("the key from {source}"), &error))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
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

/// On this machine or a private network, going by the URL alone.
pub fn is_nearby(url: &str) -> bool {
    match address(url) {
        Some(IpAddr::V4(ip)) => ip.is_loopback() || ip.is_private() || ip.is_unspecified(),
        Some(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local(),
        None => host(url).is_some_and(|host| match host.rsplit_once('.') {
            Some((_, ending)) => ["local", "lan", "internal"].contains(&ending),
            None => true,
        }),
    }
}

fn host(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned())
}

fn address(url: &str) -> Option<IpAddr> {
    match host(url)?.as_str() {
        "localhost" => Some([127, 0, 0, 1].into()),
        host => host.parse().ok(),
    }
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
