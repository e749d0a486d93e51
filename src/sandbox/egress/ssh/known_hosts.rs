//! Tells by the user's `known_hosts` whether a server's key is that of a host which a call has reached.
//!
//! What a host presents on the wire would prove nothing, since it can pass another server's handshake through.
//!
//! Hashed names and `@cert-authority` lines count too.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;

use super::Reader;
use crate::net::{HostKey, SshServer};
use crate::policy::ssh_config::matches_wildcards;
use crate::protocol::Host;
use crate::workspace::Workspace;

const USUAL_FILES: [&str; 4] = [
    "~/.ssh/known_hosts",
    "~/.ssh/known_hosts2",
    "/etc/ssh/ssh_known_hosts",
    "/etc/ssh/ssh_known_hosts2",
];
const SSH_PORT: u16 = 22;

/// A line that vouches for the key.
struct KnownHost<'a> {
    /// Patterns with commas between them, or one hashed name.
    hosts: &'a str,
    /// For a line that names an authority: the names in the key's certificate.
    principals: &'a [String],
}

pub fn identify(workspace: &Workspace, key: &HostKey, reached: &[Host]) -> SshServer {
    let reader = Reader::new(workspace);
    let config = reader.config();
    let files = USUAL_FILES.into_iter().chain(config.known_hosts_files());
    let texts: Vec<String> =
        files.filter_map(|it| reader.text(&workspace.dirs.expand(it))).collect();
    let lines = texts.iter().flat_map(|text| text.lines());
    let known: Vec<KnownHost> = lines.filter_map(|line| KnownHost::read(line, key)).collect();
    let names: Vec<&str> = known.iter().flat_map(KnownHost::plain_names).collect();

    // Behind a jump host lie the hosts that the user's own config sends through it.
    let mut allowed = reached.to_vec();
    for alias in config.aliases().chain(names.iter().copied()) {
        let Some(route) = config.route(alias, None).filter(|it| reached.contains(&it.first_hop))
        else {
            continue;
        };
        allowed.extend(config.host_key_alias(alias).and_then(|name| Host::new(name, SSH_PORT)));
        allowed.push(route.target);
    }
    if allowed.iter().any(|host| known.iter().any(|line| line.is_for(host))) {
        return SshServer::Allowed;
    }
    SshServer::Other { name: names.first().map(|name| (*name).to_owned()) }
}

impl<'a> KnownHost<'a> {
    fn read(line: &'a str, key: &'a HostKey) -> Option<Self> {
        let (hosts, public, wanted, principals) =
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["@cert-authority", hosts, _, public, ..] => {
                    let certificate = key.certificate.as_ref()?;
                    (hosts, public, &certificate.authority, certificate.principals.as_slice())
                }
                [hosts, _, public, ..] if !hosts.starts_with(['#', '@']) => {
                    (hosts, public, &key.public, [].as_slice())
                }
                _ => return None,
            };
        (STANDARD.decode(public).ok()? == *wanted).then_some(Self { hosts, principals })
    }

    fn plain_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let names = self.hosts.split(',').chain(self.principals.iter().map(String::as_str));
        names
            .filter(|name| !name.contains(['|', '*', '?', '!']) && !name.contains(char::is_control))
    }

    /// Like ssh, it also takes a line with no port for another port of that host.
    fn is_for(&self, host: &Host) -> bool {
        let with_port = format!("[{}]:{}", host.name, host.port);
        (self.lists(&host.name) || self.lists(&with_port))
            && (self.principals.is_empty()
                || self.principals.iter().any(|it| matches_wildcards(it, &host.name)))
    }

    fn lists(&self, name: &str) -> bool {
        if let Some((salt, hash)) = self.hosts.strip_prefix("|1|").and_then(|it| it.split_once('|'))
        {
            let [salt, hash] = [salt, hash].map(|it| STANDARD.decode(it).unwrap_or_default());
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
            return hmac::verify(&key, name.as_bytes(), &hash).is_ok();
        }
        let fits = |pattern: &str| matches_wildcards(&pattern.to_lowercase(), name);
        let mut patterns = self.hosts.split(',');
        !patterns.clone().filter_map(|it| it.strip_prefix('!')).any(fits) && patterns.any(fits)
    }
}
