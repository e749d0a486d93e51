//! The user's own proxy, which ours goes through. Its login stays on this side.

use std::io;
use std::sync::{Arc, LazyLock};

use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncWriteExt, BufReader};

use super::streams::Server;
use super::{head, socks};
use crate::policy::environment::Variables;
use crate::protocol::Host;

/// The user's `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. Each proxy is kept with the name of its
/// variable, for errors.
#[derive(Default)]
pub struct Upstream {
    plain: Option<(&'static str, String)>,
    tunnels: Option<(&'static str, String)>,
    exempt: String,
}

/// The user's proxy for one host.
#[derive(Clone)]
pub struct Proxy {
    pub host: Host,
    variable: &'static str,
    setting: Intercept,
}

impl Upstream {
    pub fn of(variables: &Variables) -> Self {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|name| {
                let value = variables.get(name)?.to_string_lossy().trim().to_owned();
                (!value.is_empty()).then_some((*name, value))
            })
        };
        Self {
            plain: first(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]),
            tunnels: first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            exempt: first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1,
        }
    }

    pub(super) fn for_host(&self, host: &Host, is_plain: bool) -> io::Result<Option<Proxy>> {
        let setting = if is_plain { &self.plain } else { &self.tunnels };
        let Some((variable, value)) = setting.as_ref().filter(|_| !host.is_loopback()) else {
            return Ok(None);
        };
        let target = format!("http://{host}/").parse().map_err(io::Error::other)?;
        let find = |value: &str, exempt: &str| {
            Matcher::builder().all(value).no(exempt).build().intercept(&target)
        };
        // The matcher takes a setting that it cannot read for none, which would go round the proxy.
        if self.exempt == "*" || find("any:1", &self.exempt).is_none() {
            return Ok(None);
        }
        let proxy = find(value, "").and_then(|setting| {
            let port = match setting.uri().scheme_str()? {
                "http" => 80,
                "https" => 443,
                "socks5" | "socks5h" => 1080,
                _ => return None,
            };
            let host = Host::new(setting.uri().host()?, setting.uri().port_u16().unwrap_or(port))?;
            Some(Proxy { host, variable, setting })
        });
        proxy.map(Some).ok_or_else(|| {
            io::Error::other(format!(
                "your {variable} is not an http, https or socks5 URL; correct it, and start Backstay again"
            ))
        })
    }
}

impl Proxy {
    pub fn speaks_http(&self) -> bool {
        matches!(self.setting.uri().scheme_str(), Some("http" | "https"))
    }

    /// The value for `Proxy-Authorization`.
    pub fn login(&self) -> Option<&HeaderValue> {
        self.setting.basic_auth()
    }

    /// The header that logs in, if there is a login.
    fn authorization(&self) -> String {
        let value = self.login().and_then(|value| value.to_str().ok());
        value.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
    }

    pub fn blame(&self, error: &io::Error) -> io::Error {
        io::Error::other(format!("your proxy {} ({}): {error}", self.host, self.variable))
    }

    pub async fn secure(&self, server: Server) -> io::Result<Server> {
        if self.setting.uri().scheme_str() != Some("https") {
            return Ok(server);
        }
        secure(&self.host, server).await
    }

    pub async fn tunnel(&self, mut server: Server, host: &Host) -> io::Result<Server> {
        if !self.speaks_http() {
            socks::connect(&mut server, host, self.setting.raw_auth()).await?;
            return Ok(server);
        }
        let request =
            format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{}\r\n", self.authorization());
        server.write_all(request.as_bytes()).await?;
        server.flush().await?;
        let mut server = BufReader::new(server);
        match head::status_of(&head::read(&mut server).await?)? {
            200..300 if server.buffer().is_empty() => Ok(server.into_inner()),
            200..300 => Ok(Server::Right(Box::new(server))),
            status => Err(refusal(status)),
        }
    }
}

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Starts TLS, and verifies the host against the user's roots.
pub async fn secure(host: &Host, server: Server) -> io::Result<Server> {
    static CONFIG: LazyLock<Result<Arc<rustls::ClientConfig>, rustls::Error>> =
        LazyLock::new(|| {
            let config = rustls::ClientConfig::builder_with_provider(provider());
            let config = config.with_safe_default_protocol_versions()?.with_platform_verifier()?;
            Ok(Arc::new(config.with_no_client_auth()))
        });
    secure_with(CONFIG.clone().map_err(io::Error::other)?, host, server).await
}

pub async fn secure_with(
    config: Arc<rustls::ClientConfig>,
    host: &Host,
    server: Server,
) -> io::Result<Server> {
    let connector = tokio_rustls::TlsConnector::from(config);
    let name = host.name.clone().try_into().map_err(io::Error::other)?;
    let secured = connector.connect(name, server).await.map_err(|error| {
        io::Error::other(format!("{error}; SSL_CERT_FILE can name a private CA"))
    })?;
    Ok(Server::Right(Box::new(secured)))
}

/// The error for a status from the user's proxy. Its own words are left out, since they could hold
/// the login.
pub fn refusal(status: u16) -> io::Error {
    let meaning =
        reqwest::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    let fix = if status == 407 { "; put a valid user:password@ in its URL" } else { "" };
    io::Error::other(format!("it answered {status} {}{fix}", meaning.unwrap_or_default()))
}
