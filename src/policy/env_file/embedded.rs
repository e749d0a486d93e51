//! Finds the secrets that are only a part of a value: in a URL, a connection string, options or JSON.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::names::{Holds, holds};
use crate::secrets::scrub::{is_random, user_infos};

/// A part of a URL that looks random is a token from this length on.
const MIN_TOKEN: usize = 20;

/// What comes before a key, the key, and its sign.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(^|[?&;,{\s])\s*["']?([\w.-]+)(?:\s*=|["']\s*:)\s*"#)
        .expect("a built-in pattern compiles")
});

pub struct Part<'a> {
    /// Its own name within the value, such as `Password`.
    pub key: Option<&'a str>,
    pub text: String,
}

/// Each as it is written, and also with a URL's escapes undone.
pub fn secrets(value: &str) -> Vec<Part<'_>> {
    let unnamed = url_passwords(value).into_iter().chain(url_tokens(value));
    let mut parts = Vec::new();
    for (key, text) in unnamed.map(|text| (None, text)).chain(keyed_secrets(value)) {
        parts.push(Part { key, text: text.to_owned() });
        parts.push(Part { key, text: percent_decode_str(text).decode_utf8_lossy().into_owned() });
    }
    parts
}

/// Each URL's scheme, and all that follows its `://`.
fn urls(value: &str) -> impl Iterator<Item = (&str, &str)> {
    value.split_whitespace().filter_map(|word| word.split_once("://"))
}

fn url_passwords(value: &str) -> Vec<&str> {
    let logins = user_infos(value.as_bytes()).filter_map(|range| value.get(range));
    let logins = logins.map(|login| login.trim_end_matches('@'));
    let mut passwords: Vec<&str> =
        logins.map(|login| login.split_once(':').map_or(login, |(_, password)| password)).collect();
    // A password with a bare slash makes no valid URL, but people write it and some drivers take it.
    passwords.extend(urls(value).filter_map(|(scheme, rest)| {
        let (user, password) = rest.rsplit_once('@')?.0.split_once(':')?;
        let (start, _) = password.split_once('/')?;
        let is_port = scheme.contains("http") && start.parse::<u16>().is_ok();
        (!user.contains(['/', '[']) && !start.contains('@') && !is_port).then_some(password)
    }));
    passwords
}

/// As in the address of a webhook, or of an RPC service.
fn url_tokens(value: &str) -> impl Iterator<Item = &str> {
    let paths = urls(value).filter_map(|(_, rest)| Some(&rest[rest.find(['/', '?'])?..]));
    let pieces = paths.flat_map(|path| path.split(['/', '?', '&', '=', ';', ':', '#', ',', '"']));
    pieces.filter(|piece| {
        piece.len() >= MIN_TOKEN
            && (is_random(piece) || piece.bytes().all(|byte| byte.is_ascii_hexdigit()))
    })
}

fn keyed_secrets(value: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    KEY.captures_iter(value).filter_map(|found| {
        let key = found.get(2).map(|key| key.as_str()).filter(|key| holds(key) == Holds::Secret)?;
        let rest = &value[found.get_match().end()..];
        // What parts this key from the one before also ends its value.
        let (rest, ends): (&str, &[char]) = match (rest.chars().next()?, &found[1]) {
            ('"', _) => (&rest[1..], &['"']),
            ('\'', _) => (&rest[1..], &['\'']),
            ('{', _) => (&rest[1..], &['}']),
            (_, "?" | "&") => (rest, &['&']),
            (_, ";") => (rest, &[';']),
            (_, "," | "{") => (rest, &[',', '}']),
            _ => (rest, &[';', ' ', '\n']),
        };
        Some((Some(key), rest.split(ends).next()?.trim()))
    })
}
