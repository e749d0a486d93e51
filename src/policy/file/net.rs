//! The entries of `net.allow` and `net.deny`, and which connections they let through.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::EndpointError;
use crate::protocol::Host;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub allow: Vec<Endpoint>,
    pub deny: Vec<Endpoint>,
}

/// One entry, such as `443`, `example.com:443` or `*.example.com`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    hosts: Hosts,
    /// Only a deny can be for every port.
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Hosts {
    All,
    One(String),
    Below(String),
}

impl Endpoint {
    pub fn parse(text: &str, is_deny: bool) -> Result<Self, EndpointError> {
        let lower = text.trim().to_ascii_lowercase();
        let is_other = |name| {
            lower.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
                || lower.strip_suffix(name).is_some_and(|rest| rest.ends_with('/'))
        };
        if ["udp", "quic", "icmp", "sctp"].into_iter().any(is_other) {
            return Err(EndpointError::NotTcp(text.into()));
        }
        let rest = lower.strip_prefix("tcp:").unwrap_or(&lower);
        let is_ports = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_digit() || b"-, ".contains(&byte))
                || text.contains("..") && !text.contains(char::is_alphabetic)
        };
        let (name, port) = match rest.rsplit_once(':') {
            Some((name, port)) if !port.ends_with(']') => (name, port),
            _ if is_ports(rest) => ("*", rest),
            _ => (rest, if is_deny || rest == "*" { "*" } else { "443" }),
        };
        let port = match port.parse::<u16>() {
            Ok(0) => return Err(EndpointError::PortZero(text.into())),
            Ok(port) => Some(port),
            Err(_) if port == "*" && is_deny => None,
            Err(_) if port == "*" || port.trim_start_matches('-').contains(['-', '.', ',']) => {
                return Err(EndpointError::Range(text.into()));
            }
            Err(_) => return Err(EndpointError::NoPort(text.into())),
        };
        let host = |name: &str| {
            // `80:90` is a range, and would be read as the address 0.0.0.80.
            let host = Host::parse(&format!("{name}:1"), 1).filter(|_| !is_ports(name));
            host.map(|host| host.name).ok_or_else(|| EndpointError::NoHost(text.into()))
        };
        let hosts = match name.strip_prefix("*.") {
            _ if name == "*" => Hosts::All,
            Some(domain) => Hosts::Below(host(domain)?),
            None => Hosts::One(host(name)?),
        };
        Ok(Self { hosts, port })
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }

    fn covers(&self, host: &Host) -> bool {
        self.has_port(host.port)
            && match &self.hosts {
                Hosts::All => true,
                Hosts::One(name) => *name == host.name || is_local(name) && is_local(&host.name),
                Hosts::Below(domain) => {
                    host.name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
                }
            }
    }

    /// Whether an address could stand in for what it names.
    fn is_by_name(&self) -> bool {
        match &self.hosts {
            Hosts::All => false,
            Hosts::One(name) => !is_local(name) && name.parse::<std::net::IpAddr>().is_err(),
            Hosts::Below(_) => true,
        }
    }
}

/// A connection to the unspecified address reaches loopback too.
fn is_local(name: &str) -> bool {
    let host = Host { name: name.to_owned(), port: 1 };
    host.is_loopback() || host.address().is_some_and(|address| address.is_unspecified())
}

impl Network {
    pub fn opens_ports(&self) -> bool {
        self.allow.iter().any(|entry| entry.hosts == Hosts::All)
    }

    pub fn denies(&self, host: &Host) -> bool {
        self.deny.iter().any(|entry| entry.covers(host))
    }

    pub fn admit(&self, host: &Host) -> Result<(), NotAdmitted> {
        let allowing = || self.allow.iter().filter(|entry| entry.covers(host));
        let may_be_denied = host.address().is_some()
            && allowing().all(|entry| entry.hosts == Hosts::All)
            && self.deny.iter().any(|entry| entry.is_by_name() && entry.has_port(host.port));
        match allowing().next() {
            _ if self.denies(host) => Err(NotAdmitted::Denied),
            None => Err(NotAdmitted::NotAllowed),
            Some(_) if may_be_denied => Err(NotAdmitted::MayBeDeniedName),
            Some(_) => Ok(()),
        }
    }
}

/// Why a policy keeps a connection from its host.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("{}", self.text())]
pub enum NotAdmitted {
    Denied,
    NotAllowed,
    MayBeDeniedName,
}

impl NotAdmitted {
    pub fn text(self) -> &'static str {
        match self {
            Self::Denied => "the policy's net.deny names it",
            Self::NotAllowed => "the policy's net.allow does not name it",
            Self::MayBeDeniedName => {
                "the policy denies a name on this port, which a bare address could stand for"
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map_or("*".to_owned(), |port| port.to_string());
        match &self.hosts {
            Hosts::All => write!(f, "{port}"),
            Hosts::One(name) if name.contains(':') => write!(f, "[{name}]:{port}"),
            Hosts::One(name) => write!(f, "{name}:{port}"),
            Hosts::Below(domain) => write!(f, "*.{domain}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deny_outranks_an_allow_under_any_spelling() {
        for (allow, deny, host, passes) in [
            ("443", "", "a.test:443", true),
            ("TCP:443", "", "203.0.113.9:443", true),
            ("443", "", "a.test:80", false),
            ("a.test", "", "a.test:443", true),
            ("a.test:443", "", "b.a.test:443", false),
            ("*.a.test:443", "", "b.a.test:443", true),
            ("*.a.test:443", "", "ba.test:443", false),
            ("*.a.test:443", "B.a.test.", "b.a.test:443", false),
            ("443", "a.test", "b.test:443", true),
            ("443", "a.test", "203.0.113.9:443", false),
            ("443 203.0.113.9:443", "a.test", "203.0.113.9:443", true),
            ("443", "a.test:80", "203.0.113.9:443", true),
            ("80", "localhost", "127.0.0.2:80", false),
            ("80", "127.0.0.1:80", "0.0.0.0:80", false),
            ("[::1]:80", "*:*", "[::1]:80", false),
        ] {
            let list = |text: &str, is_deny| {
                text.split_whitespace().map(|it| Endpoint::parse(it, is_deny).unwrap()).collect()
            };
            let network = Network { allow: list(allow, false), deny: list(deny, true) };
            let passed = network.admit(&Host::parse(host, 0).unwrap()).is_ok();
            assert_eq!(passed, passes, "{host} under {allow} less {deny}");
        }
    }
}
