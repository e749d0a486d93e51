//! The HTTP client for a server that gets the user's credentials: a model's, or a log-in's.

use std::net::IpAddr;

use reqwest::{Client, ClientBuilder, Url, redirect};

use crate::config::variable;
use crate::problem::Problem;

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// It takes the user's proxy and roots of trust from the environment. `builder` brings the deadlines.
pub fn client(url: &str, builder: ClientBuilder) -> Result<Client, Problem> {
    // This fails only when a crypto provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let mut builder = builder
        .user_agent(concat!("backstay/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry the credential and the user's code to a server that nobody chose.
        .redirect(redirect::Policy::none());
    let direct = address(url).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified());
    if direct {
        builder = builder.no_proxy();
    }
    let mut proxies = PROXY_VARIABLES.into_iter().filter_map(variable);
    if url.starts_with("http://") && (direct || !proxies.any(|proxy| proxy.starts_with("https"))) {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        Problem::caused("cannot set up TLS", &error)
            .fix("install your system's ca-certificates, or point SSL_CERT_FILE at a PEM file")
    })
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
