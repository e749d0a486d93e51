//! A place on the network, as a command's argument names it.

use crate::policy::command::Word;
use crate::protocol::Host;

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub host: Host,
    pub scheme: Scheme,
    /// Whether the command gives the port, which then beats that of an SSH alias.
    pub names_port: bool,
}

impl Address {
    pub fn of_url(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (scheme, port) = match scheme.to_ascii_lowercase().rsplit('+').next()? {
            "https" | "wss" => (Scheme::Web, 443),
            "http" | "ws" => (Scheme::Web, 80),
            "ssh" | "sftp" | "scp" => (Scheme::Ssh, 22),
            "git" => (Scheme::Other, 9418),
            "ftp" => (Scheme::Other, 21),
            "rsync" => (Scheme::Other, 873),
            _ => return None,
        };
        Self::of_login(rest.split(['/', '?', '#']).next()?, scheme, port)
    }

    /// A URL, or `user@host:path` as git, scp and rsync read it.
    pub fn of_remote(remote: &str, port: Port) -> Option<Self> {
        if remote.contains("://") {
            return Self::of_url(remote);
        }
        let end = remote.find("]:").map(|at| at + 1).or_else(|| remote.find(':'))?;
        let (login, path) = remote.split_at(end);
        let address = match path.starts_with("::") {
            true => Self::of_login(login, Scheme::Other, 873),
            false => Self::of_ssh_login(login, port),
        };
        address.filter(|_| !login.contains('/'))
    }

    pub fn of_ssh_login(login: &str, port: Port) -> Option<Self> {
        match port {
            Port::Unsaid => Self::of_login(login, Scheme::Ssh, 22),
            Port::Given(port) => {
                Some(Self { names_port: true, ..Self::of_login(login, Scheme::Ssh, port)? })
            }
        }
    }

    pub fn of_login(login: &str, scheme: Scheme, port: u16) -> Option<Self> {
        let host = login.rsplit('@').next()?;
        Some(Self { host: Host::parse(host, port)?, scheme, names_port: Host::names_port(host) })
    }
}

/// What a command's options say of its SSH port.
#[derive(Clone, Copy)]
pub enum Port {
    Unsaid,
    Given(u16),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scheme {
    Web,
    Ssh,
    Other,
}

/// As much of a URL as surely holds its whole host.
pub fn url_start(word: &Word) -> Option<&str> {
    let after_scheme = word.text.split_once("://").map_or(&*word.text, |(_, rest)| rest);
    word.known()
        .or_else(|| (word.is_unknown() && after_scheme.contains(['/', '?'])).then_some(&word.text))
}
