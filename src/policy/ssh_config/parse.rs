//! Reads the text of an ssh config into blocks, and leaves out whatever is not known to be harmless.

use super::{Block, Condition, Setting, SshConfig, Subject};

/// Ssh's own limit on nested `Include`s.
const MAX_DEPTH: usize = 16;

/// These pass unchanged: none runs a program, names a file or holds a secret.
const PLAIN_KEYWORDS: [&str; 25] = [
    "AddressFamily",
    "BatchMode",
    "CASignatureAlgorithms",
    "CheckHostIP",
    "Ciphers",
    "Compression",
    "ConnectionAttempts",
    "ConnectTimeout",
    "HostKeyAlgorithms",
    "HostKeyAlias",
    "KbdInteractiveAuthentication",
    "KexAlgorithms",
    "LogLevel",
    "MACs",
    "NoHostAuthenticationForLocalhost",
    "PasswordAuthentication",
    "PreferredAuthentications",
    "PubkeyAcceptedAlgorithms",
    "PubkeyAcceptedKeyTypes",
    "PubkeyAuthentication",
    "ServerAliveCountMax",
    "ServerAliveInterval",
    "StrictHostKeyChecking",
    "TCPKeepAlive",
    "User",
];

/// Gives the text of each file that one word of an `Include` names.
type Include<'a> = &'a mut dyn FnMut(&str) -> Vec<String>;

impl SshConfig {
    pub fn parse(text: &str, include: Include) -> Self {
        let mut config = Self::default();
        config.read(text, &Block::default(), include, 0);
        config.blocks.sort_by_key(|block| block.is_final);
        config
    }

    /// `outer` has the conditions under which this text is included, and no settings.
    fn read(&mut self, text: &str, outer: &Block, include: Include, depth: usize) {
        // `None` within a block that never applies here.
        let mut open = Some(outer.clone());
        for (keyword, values) in text.lines().filter_map(split_line) {
            match (keyword.as_str(), &mut open) {
                ("host" | "match", _) => {
                    self.blocks.extend(open.take());
                    open = values.and_then(|values| match keyword.as_str() {
                        "host" => Some(host_block(outer, &values)),
                        _ => match_block(outer, &values),
                    });
                }
                ("include", Some(block)) if depth < MAX_DEPTH => {
                    let settings = std::mem::take(&mut block.settings);
                    self.blocks.push(Block { settings, ..block.clone() });
                    for pattern in values.iter().flatten() {
                        for text in include(pattern) {
                            self.read(&text, block, include, depth + 1);
                        }
                    }
                }
                (_, Some(block)) => {
                    block.settings.extend(values.and_then(|values| setting(&keyword, values)))
                }
                (_, None) => {}
            }
        }
        self.blocks.extend(open);
    }
}

/// The keyword in lower case, and its values if they can be written back between quotes.
fn split_line(line: &str) -> Option<(String, Option<Vec<String>>)> {
    let line = line.trim();
    let (keyword, rest) = line.split_once([' ', '\t', '=']).filter(|_| !line.starts_with('#'))?;
    let is_plain = |value: &String| {
        !value.is_empty() && !value.contains(|it: char| it.is_control() || "\"\\".contains(it))
    };
    let values = shlex::split(rest.trim_start_matches([' ', '\t', '=']))
        .filter(|values| !values.is_empty() && values.iter().all(is_plain));
    Some((keyword.to_ascii_lowercase(), values))
}

fn host_block(outer: &Block, patterns: &[String]) -> Block {
    let mut block = outer.clone();
    let patterns = patterns.join(",");
    block.conditions.push(Condition { subject: Subject::Alias, is_negated: false, patterns });
    block
}

/// `None` if it tests what cannot be known without running something, as `exec` does.
fn match_block(outer: &Block, words: &[String]) -> Option<Block> {
    let mut block = outer.clone();
    let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
    while let Some(word) = words.next() {
        let word = word.to_ascii_lowercase();
        let subject = match word.trim_start_matches('!') {
            "originalhost" => Subject::Alias,
            "host" => Subject::Host,
            "user" => Subject::User,
            "localuser" => Subject::LocalUser,
            _ if word == "all" || word == "final" => {
                block.is_final |= word == "final";
                continue;
            }
            _ => return None,
        };
        let patterns = words.next()?.to_owned();
        block.conditions.push(Condition { subject, is_negated: word.starts_with('!'), patterns });
    }
    Some(block)
}

fn setting(keyword: &str, values: Vec<String>) -> Option<Setting> {
    let first = values.first()?.clone();
    Some(match keyword {
        "hostname" => Setting::HostName(first),
        "port" => Setting::Port(first.parse().ok()?),
        "proxyjump" => jump(&first),
        "proxycommand" => jump_of_command(&values).map_or(Setting::NoJump, |host| jump(&host)),
        "identityfile" if first != "none" => Setting::IdentityFile(first),
        "identitiesonly" => Setting::IdentitiesOnly(first),
        "userknownhostsfile" => Setting::KnownHosts(values),
        _ => {
            let known = PLAIN_KEYWORDS.iter().find(|known| known.eq_ignore_ascii_case(keyword))?;
            Setting::Other(known, values)
        }
    })
}

fn jump(hosts: &str) -> Setting {
    let is_plain = hosts.chars().all(|it| it.is_ascii_alphanumeric() || "@:,.-_[]/%".contains(it));
    match is_plain && !hosts.eq_ignore_ascii_case("none") {
        true => Setting::Jump(hosts.to_owned()),
        false => Setting::NoJump,
    }
}

/// The jump host in `ssh -W %h:%p bastion`, which is how `ProxyJump` was once written.
fn jump_of_command(words: &[String]) -> Option<String> {
    let mut words = words.iter().map(String::as_str);
    words.next().filter(|program| program.rsplit('/').next() == Some("ssh"))?;
    let mut host = None;
    let mut port = String::new();
    let mut forwards = false;
    while let Some(word) = words.next() {
        match word {
            "-q" | "-A" | "-T" => {}
            "-W" => forwards = ["%h:%p", "[%h]:%p"].contains(&words.next()?),
            "-p" => port = format!(":{}", words.next()?),
            _ if word.starts_with('-') || host.is_some() => return None,
            _ => host = Some(word),
        }
    }
    host.filter(|_| forwards).map(|host| format!("{host}{port}"))
}
