//! The logins in a repository's own config: in a remote's URL, or as a header. Commands get the config
//! without them, and git may write it back, so they must be put in again.

use std::ops::Range;

use base64::Engine;
use percent_encoding::percent_decode_str;

use crate::git::config;
use crate::protocol::Host;
use crate::secrets::scrub::{is_random, user_infos};

const LEFT_OUT: &str = "\t# Backstay leaves out a credential here, number";

/// A user name and a password that a config holds for a host.
pub struct ConfigLogin {
    pub host: Host,
    pub user: String,
    pub password: String,
}

/// The config as commands see it. `None` if it holds no credential.
pub fn hide(config: &[u8]) -> Option<Vec<u8>> {
    let lines = shown_lines(config);
    lines
        .iter()
        .any(|(shown, real)| shown != real)
        .then(|| lines.into_iter().flat_map(|it| it.0).collect())
}

/// `new` is a changed copy of what `hide` made of `old`. Each line of it that has stayed gets its credential back.
pub fn restore(old: &[u8], new: &[u8]) -> Vec<u8> {
    restore_lines(old, new, |_| true)
}

/// Like `restore`, but only for the settings that were left out whole, such as a header, and not
/// for the logins in URLs. A URL's login can go nowhere else, while a header that is moved to
/// another section can.
pub fn restore_settings(old: &[u8], new: &[u8]) -> Vec<u8> {
    restore_lines(old, new, |shown| shown.starts_with(LEFT_OUT.as_bytes()))
}

/// Two remotes can look alike once their logins are gone, so a line of the same section comes first.
/// One whose section was renamed takes what is left.
fn restore_lines(old: &[u8], new: &[u8], is_wanted: fn(&[u8]) -> bool) -> Vec<u8> {
    let shown = shown_lines(old);
    let mut known: Vec<_> =
        sections(shown.iter().map(|(line, _)| line.as_slice())).zip(&shown).collect();
    known.retain(|(_, (line, _))| is_wanted(line));
    let lines = || new.split_inclusive(|byte| *byte == b'\n');
    let mut restored: Vec<Option<&[u8]>> = vec![None; lines().count()];
    for is_same_section in [true, false] {
        for ((line, section), place) in lines().zip(sections(lines())).zip(&mut restored) {
            let same = known.iter().position(|(known_section, (shown, _))| {
                place.is_none() && shown == line && (!is_same_section || *known_section == section)
            });
            *place = place.or(same.map(|at| known.remove(at).1.1.as_slice()));
        }
    }
    lines().zip(restored).flat_map(|(line, real)| real.unwrap_or(line)).copied().collect()
}

/// For each line, the header of the section that it lies in.
fn sections<'a>(lines: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    lines.scan(&b""[..], |section, line| {
        if line.trim_ascii_start().starts_with(b"[") {
            *section = line;
        }
        Some(*section)
    })
}

/// Each line as it is shown, and as it is. A secret setting counts as one line of its own, even if
/// it is continued, or shares its line with a section's header.
fn shown_lines(config: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut left_out = 0;
    let mut leave_out = |line: &[u8]| {
        left_out += 1;
        (format!("{LEFT_OUT} {left_out}\n").into_bytes(), line.to_vec())
    };
    let mut secrets = secret_spans(config).into_iter().peekable();
    let mut lines = Vec::new();
    let mut at = 0;
    while let Some(line) = config[at..].split_inclusive(|byte| *byte == b'\n').next() {
        match secrets.next_if(|secret| secret.start < at + line.len()) {
            Some(secret) => {
                let header = &config[at..secret.start];
                if !header.trim_ascii().is_empty() {
                    let header = [header, b"\n"].concat();
                    lines.push((without_logins(&header), header));
                    at = secret.start;
                }
                lines.push(leave_out(&config[at..secret.end]));
                at = secret.end;
            }
            None => {
                // Git does not read a setting that is commented out, but a command could.
                let is_secret = is_secret_setting(&String::from_utf8_lossy(line));
                lines.push(if is_secret {
                    leave_out(line)
                } else {
                    (without_logins(line), line.to_vec())
                });
                at += line.len();
            }
        }
    }
    lines
}

/// Where the settings lie that are secret as git reads them.
fn secret_spans(config: &[u8]) -> Vec<Range<usize>> {
    let is_secret = |variable: &config::Variable| {
        let name = variable.key.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
        variable.value.as_deref().is_some_and(|value| {
            is_secret_setting(&String::from_utf8_lossy(&[name, value].join(&b'=')))
        })
    };
    config::parse(config).variables.into_iter().filter(is_secret).map(|it| it.span).collect()
}

fn without_logins(line: &[u8]) -> Vec<u8> {
    let mut shown = line.to_vec();
    let logins: Vec<_> =
        user_infos(line).filter(|it| is_login(&line[it.start..it.end - 1])).collect();
    logins.into_iter().rev().for_each(|login| drop(shown.drain(login)));
    shown
}

fn is_secret_setting(line: &str) -> bool {
    let lower = line.trim().to_ascii_lowercase();
    let Some((key, value)) = lower.split_once('=') else { return false };
    let is_header = key.trim_end() == "extraheader"
        && ["authorization", "token", "cookie"].iter().any(|it| value.contains(it));
    // A credential helper of one line, which echoes the password.
    let is_helper =
        key.trim_end() == "helper" && value.contains("password=") && !value.contains("password=$");
    is_header
        || is_helper
        || ["token", "password", "pass", "secret"].iter().any(|it| key.trim_end().ends_with(it))
}

/// A lone user name picks an account, and stays unless it is a token.
fn is_login(user_info: &[u8]) -> bool {
    user_info.contains(&b':')
        || user_info.len() >= 32
        || is_random(&String::from_utf8_lossy(user_info))
}

/// The logins that `hide` takes out, as far as a credential helper can give them.
pub fn logins(settings: &[(String, String)]) -> Vec<ConfigLogin> {
    let mut found = Vec::new();
    for (key, value) in settings {
        let section = key.split_once('.').and_then(|(_, rest)| Some(rest.rsplit_once('.')?.0));
        found.extend([Some(value.as_str()), section].into_iter().flatten().filter_map(of_url));
        if key.ends_with(".extraheader") {
            found.extend(section.and_then(|url| of_header(url, value)));
        }
    }
    found
}

fn host_of(url: &url::Url) -> Option<Host> {
    Host::of_url(url).filter(|_| url.scheme().starts_with("http"))
}

fn of_url(text: &str) -> Option<ConfigLogin> {
    let url = url::Url::parse(text).ok()?;
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let (user, password) = match url.password() {
        Some(password) => (decoded(url.username()), decoded(password)),
        // Forges take a token in either place.
        None if is_login(url.username().as_bytes()) => {
            ("x-access-token".into(), decoded(url.username()))
        }
        None => return None,
    };
    Some(ConfigLogin { host: host_of(&url)?, user, password })
}

fn of_header(url: &str, header: &str) -> Option<ConfigLogin> {
    let [_, scheme, token] = header.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let pair = match scheme.eq_ignore_ascii_case("basic") {
        true => String::from_utf8(base64::prelude::BASE64_STANDARD.decode(token).ok()?).ok()?,
        false => format!("x-access-token:{token}"),
    };
    let (user, password) = pair.split_once(':')?;
    Some(ConfigLogin {
        host: host_of(&url::Url::parse(url).ok()?)?,
        user: user.into(),
        password: password.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "[remote \"a\"]\n\turl = https://me:one%21@a.test/x\n[remote \"b\"]\n\turl = https://me@b.test/x\n\
        [http \"https://c.test/\"]\n\textraheader = AUTHORIZATION: basic bWU6dHdv\n";

    #[test]
    fn logins_are_hidden_and_come_back() {
        let shown = String::from_utf8(hide(CONFIG.as_bytes()).unwrap()).unwrap();
        assert!(
            shown.contains("https://a.test/x") && shown.contains("https://me@b.test/x"),
            "{shown}"
        );
        assert!(!shown.contains("one") && !shown.contains("bWU6"), "{shown}");
        assert_eq!(hide(shown.as_bytes()), None);

        let change = |text: &str| text.replace("\"a\"", "\"origin\"") + "[user]\n\tname = Me\n";
        assert_eq!(
            restore(CONFIG.as_bytes(), change(&shown).as_bytes()),
            change(CONFIG).as_bytes()
        );
        let moved = shown.replace("a.test", "d.test");
        assert!(
            !String::from_utf8(restore(CONFIG.as_bytes(), moved.as_bytes()))
                .unwrap()
                .contains("one")
        );

        let remote = |name: &str, login: &str| {
            format!("[remote \"{name}\"]\n\turl = https://{login}a.test/x\n")
        };
        let twins = remote("a", "me:one@") + &remote("b", "bot:two@");
        assert_eq!(
            restore(twins.as_bytes(), remote("b", "").as_bytes()),
            remote("b", "bot:two@").as_bytes()
        );

        let found: Vec<String> =
            logins(&crate::policy::git_config::full_settings(CONFIG.as_bytes()))
                .iter()
                .map(|it| format!("{} {} {}", it.host, it.user, it.password))
                .collect();
        assert_eq!(found, ["a.test:443 me one!", "c.test:443 me two"]);
    }

    #[test]
    fn a_secret_is_hidden_wherever_git_would_read_it() {
        let settings = crate::policy::git_config::full_settings;
        for config in [
            "[http] extraheader = Authorization: Bearer made-up\n\tversion = 2\n",
            "[http]\n\textraheader = Authori\\\nzation: \\\r\n Bearer made-up\n\tversion = 2\n",
            "[a]\n[http] token = made-up\n\t# password = made-up\n\tversion = 2",
        ] {
            let shown = hide(config.as_bytes()).unwrap();
            assert!(!String::from_utf8_lossy(&shown).contains("made-up"), "{config}");
            assert_eq!(settings(&shown), [("http.version".to_owned(), "2".to_owned())]);
            assert_eq!(settings(&restore(config.as_bytes(), &shown)), settings(config.as_bytes()));
        }
    }
}
