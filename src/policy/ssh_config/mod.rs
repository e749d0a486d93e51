//! The part of the user's `~/.ssh/config` that applies in the sandbox. One `SshConfig` gives both
//! the text that ssh reads there and the line analyser's prediction, so the two agree.
//!
//! Only listed settings are kept. The others run programs, lead to files that commands cannot see,
//! or may hold a secret, as `SetEnv` and a `ProxyCommand` can.
//!
//! `parse` reads the user's file. Start with `SshConfig::route` for the prediction, and
//! `SshConfig::render` for the text.

mod parse;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use crate::protocol::Host;

const DEFAULT_PORT: u16 = 22;
/// A longer chain of jump hosts is taken for a loop.
const MOST_JUMPS: usize = 8;

#[derive(Debug, Default, Clone)]
pub struct SshConfig {
    blocks: Vec<Block>,
}

/// Settings that apply when all the conditions hold. An included file's blocks also carry the
/// conditions of the block that includes it.
#[derive(Debug, Default, Clone)]
struct Block {
    conditions: Vec<Condition>,
    settings: Vec<Setting>,
    /// `Match final`, which ssh reads after everything else.
    is_final: bool,
}

#[derive(Debug, Clone)]
struct Condition {
    subject: Subject,
    is_negated: bool,
    /// Separated by commas. One that starts with `!` rules a name out.
    patterns: String,
}

#[derive(Debug, Clone, Copy)]
enum Subject {
    /// The name as it was typed, which is what a `Host` line tests.
    Alias,
    /// The name after `HostName`.
    Host,
    User,
    LocalUser,
}

#[derive(Debug, Clone)]
enum Setting {
    HostName(String),
    Port(u16),
    /// Jump hosts, separated by commas.
    Jump(String),
    /// Straight to the host, whatever a later block says.
    NoJump,
    IdentityFile(String),
    KnownHosts(Vec<String>),
    IdentitiesOnly(String),
    /// A keyword and its values, which ssh gets as they are.
    Other(&'static str, Vec<String>),
}

/// Where an ssh connection goes.
#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    /// The machine that is logged in to.
    pub target: Host,
    /// The one that the proxy connects to: the first jump host, or else the target.
    pub first_hop: Host,
}

/// What the sandbox's copy has in place of the user's own paths.
pub struct Substitutes<'a> {
    /// The `ProxyCommand` that leads to Backstay's proxy.
    pub proxy_command: &'a str,
    /// Stands for `~`, which ssh would take from the account and not from `HOME`.
    pub home: &'a str,
    /// For an `IdentityFile` as it is written, a path that has its public key beside it.
    pub identity: &'a dyn Fn(&str) -> Option<String>,
}

impl SshConfig {
    /// Each `IdentityFile`, as it is written.
    pub fn identity_files(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().flat_map(|block| &block.settings).filter_map(|setting| match setting {
            Setting::IdentityFile(path) => Some(path.as_str()),
            _ => None,
        })
    }

    /// Each `UserKnownHostsFile`, as it is written.
    pub fn known_hosts_files(&self) -> impl Iterator<Item = &str> {
        let settings = self.blocks.iter().flat_map(|block| &block.settings);
        let files = settings.flat_map(|setting| match setting {
            Setting::KnownHosts(files) => files.as_slice(),
            _ => &[],
        });
        files.map(String::as_str)
    }

    /// The names that its conditions spell out in full.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        let conditions = self.blocks.iter().flat_map(|block| &block.conditions);
        conditions
            .filter(|condition| matches!(condition.subject, Subject::Alias | Subject::Host))
            .flat_map(|condition| condition.patterns.split(','))
            .filter(|pattern| !pattern.contains(['*', '?', '!']))
    }

    /// The name under which `known_hosts` lists the key of an alias, if that is not its host's.
    pub fn host_key_alias(&self, alias: &str) -> Option<&str> {
        let (host, _) = self.look_up(alias, None)?;
        let blocks = self.blocks.iter().filter(|it| it.applies(alias, &host.name) == Some(true));
        blocks.flat_map(|block| &block.settings).find_map(|setting| match setting {
            Setting::Other("HostKeyAlias", values) => values.first().map(String::as_str),
            _ => None,
        })
    }

    /// `port` is one that the command itself gives. `None` if the route depends on a user's name.
    pub fn route(&self, alias: &str, port: Option<u16>) -> Option<Route> {
        let (target, mut jump) = self.look_up(alias, port)?;
        let mut first_hop = target.clone();
        for _ in 0..MOST_JUMPS {
            let Some(hosts) = jump else { return Some(Route { target, first_hop }) };
            let first = hosts.split(',').next()?.trim_start_matches("ssh://").rsplit('@').next()?;
            let written = Host::parse(first, DEFAULT_PORT)?;
            let port = Host::names_port(first).then_some(written.port);
            (first_hop, jump) = self.look_up(&written.name, port)?;
        }
        None
    }

    /// The host of an alias, and its jump hosts. As in ssh, the first value of a setting counts.
    fn look_up(&self, alias: &str, mut port: Option<u16>) -> Option<(Host, Option<&str>)> {
        let mut name: Option<String> = None;
        let mut jump: Option<Option<&str>> = None;
        for block in &self.blocks {
            let applies = block.applies(alias, name.as_deref().unwrap_or(alias));
            for setting in block.settings.iter().filter(|_| applies != Some(false)) {
                match setting {
                    Setting::HostName(it) if name.is_none() => name = Some(it.replace("%h", alias)),
                    Setting::Port(it) if port.is_none() => port = Some(*it),
                    Setting::Jump(hosts) if jump.is_none() => jump = Some(Some(hosts)),
                    Setting::NoJump if jump.is_none() => jump = Some(None),
                    _ => continue,
                }
                // The block has changed the route, so it must be known to apply.
                applies?;
            }
        }
        let host = Host::new(name.as_deref().unwrap_or(alias), port.unwrap_or(DEFAULT_PORT))?;
        Some((host, jump.flatten()))
    }

    /// As ssh reads it. The text ends within a block, so what follows must open its own.
    pub fn render(&self, substitutes: &Substitutes) -> String {
        // Without a key's public half, `IdentitiesOnly` would keep ssh from using it in the agent.
        let knows_all_keys = self.identity_files().all(|it| (substitutes.identity)(it).is_some());
        let mut text = String::new();
        for block in self.blocks.iter().filter(|block| !block.settings.is_empty()) {
            let conditions: Vec<String> = block.conditions.iter().map(Condition::render).collect();
            let conditions =
                if conditions.is_empty() { "all".into() } else { conditions.join(" ") };
            let _ = writeln!(text, "Match {conditions}");
            let settings = (block.settings.iter())
                .filter(|it| knows_all_keys || !matches!(it, Setting::IdentitiesOnly(_)));
            for line in settings.filter_map(|setting| setting.render(substitutes)) {
                let _ = writeln!(text, "  {line}");
            }
        }
        text
    }
}

impl Block {
    /// `None` if that depends on a user's name.
    fn applies(&self, alias: &str, host: &str) -> Option<bool> {
        let mut applies = Some(true);
        for condition in &self.conditions {
            match condition.subject {
                Subject::Alias if !condition.holds_for(alias) => return Some(false),
                Subject::Host if !condition.holds_for(host) => return Some(false),
                Subject::Alias | Subject::Host => {}
                Subject::User | Subject::LocalUser => applies = None,
            }
        }
        applies
    }
}

impl Condition {
    fn holds_for(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let fits = |pattern: &str| matches_wildcards(&pattern.to_lowercase(), &name);
        let mut patterns = self.patterns.split(',');
        let is_ruled_out = patterns.clone().filter_map(|it| it.strip_prefix('!')).any(fits);
        (!is_ruled_out && patterns.any(fits)) != self.is_negated
    }

    fn render(&self) -> String {
        let subject = match self.subject {
            Subject::Alias => "originalhost",
            Subject::Host => "host",
            Subject::User => "user",
            Subject::LocalUser => "localuser",
        };
        format!("{}{subject} \"{}\"", if self.is_negated { "!" } else { "" }, self.patterns)
    }
}

impl Setting {
    fn render(&self, substitutes: &Substitutes) -> Option<String> {
        let quoted = |value: &String| format!(" \"{value}\"");
        Some(match self {
            Self::HostName(name) => format!("HostName \"{name}\""),
            Self::Port(port) => format!("Port {port}"),
            Self::Jump(hosts) => format!("ProxyJump {hosts}"),
            // `ProxyJump none` would also switch off the `ProxyCommand` that comes later.
            Self::NoJump => format!("ProxyCommand {}", substitutes.proxy_command),
            Self::IdentityFile(path) => format!("IdentityFile {}", (substitutes.identity)(path)?),
            Self::KnownHosts(files) => {
                let expanded = files.iter().map(|file| match file.strip_prefix("~/") {
                    Some(rest) => quoted(&format!("{}/{rest}", substitutes.home)),
                    None => quoted(file),
                });
                format!("UserKnownHostsFile{}", expanded.collect::<String>())
            }
            Self::IdentitiesOnly(value) => format!("IdentitiesOnly{}", quoted(value)),
            Self::Other(keyword, values) => {
                format!("{keyword}{}", values.iter().map(quoted).collect::<String>())
            }
        })
    }
}

/// As in ssh, `*` stands for any characters and `?` for one.
pub fn matches_wildcards(pattern: &str, name: &str) -> bool {
    let name = name.as_bytes();
    // Whether the pattern so far matches the name's first bytes, for each count of them.
    let mut matched = vec![false; name.len() + 1];
    matched[0] = true;
    for wanted in pattern.bytes() {
        if wanted == b'*' {
            let shortest = matched.iter().position(|it| *it).unwrap_or(matched.len());
            matched[shortest..].fill(true);
            continue;
        }
        for (at, byte) in name.iter().enumerate().rev() {
            matched[at + 1] = matched[at] && (wanted == b'?' || wanted == *byte);
        }
        matched[0] = false;
    }
    matched[name.len()]
}
