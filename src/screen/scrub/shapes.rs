//! Finds strings that look like credentials. Randomness alone never counts, or hashes would go too:
//! a string needs a provider's prefix, or a place that only a credential has.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::Span;

/// How a secret's name ends, as in `PGPASSWORD` or `api_key`.
pub const SECRET_ENDINGS: [&str; 14] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
    "ACCESSKEY",
    "SECRETKEY",
    "PRIVATEKEY",
    "AUTHKEY",
    "SSHPASS",
];
/// Each key's prefix, and what follows it. `\b` goes where ordinary words and base64 can hold the prefix.
const KEYS: [(&str, &str); 21] = [
    ("gh[pousr]_", "[A-Za-z0-9]{30,}"),
    ("github_pat_", r"\w{40,}"),
    ("gl(?:pat|rt|dt|ptt)-", r"[\w-]{20,}"),
    (r"sk-(?:ant|proj|svcacct|admin|or-v1)-", r"[\w-]{20,}"),
    (r"\b(?:sk-|xai-|gsk_|hf_|pplx-)", "[A-Za-z0-9]{30,}"),
    ("[sr]k_(?:live|test)_", "[A-Za-z0-9]{16,}"),
    ("whsec_", "[A-Za-z0-9]{24,}"),
    ("(?:xox[abeprs]|xapp)-", "[0-9][A-Za-z0-9-]{16,}"),
    (r"hooks\.slack\.com/services/", "T[A-Za-z0-9/]{30,}"),
    (r"\b(?:AKIA|ASIA)", r"[A-Z0-9]{16}\b"),
    (r"\bAIza", r"[\w-]{35,}"),
    (r"ya29\.", r"[\w.-]{30,}"),
    ("GOCSPX-", r"[\w-]{20,}"),
    (r"\bnpm_", "[A-Za-z0-9]{36,}"),
    ("pypi-Ag", r"[\w-]{40,}"),
    ("dckr_pat_", r"[\w-]{20,}"),
    ("(?:do[opr]_v1|shp(?:at|ca|pa|ss))_", "[0-9a-f]{32,}"),
    (r"\bSG\.", r"[\w-]{22}\.[\w-]{40,}"),
    (r"\bhv[sb]\.", "[A-Z0-9][A-Za-z0-9_-]{23,}"),
    ("AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    ("eyJ", r"[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}"),
];
/// A value that holds one of these is a sample.
const PLACEHOLDERS: [&str; 9] =
    ["example", "your", "changeme", "placeholder", "dummy", "redacted", "xxxx", "****", "..."];
/// The passwords of URLs in documentation.
const SAMPLE_PASSWORDS: [&str; 6] = ["pass", "secret", "token", "pwd", "key", "oauth"];
/// What can lie between the lines of a key: a line number, quotes, or the headers of an encrypted one.
const MAX_KEY_GAP: usize = 160;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("a built-in pattern compiles")
}

static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(&KEYS.map(|(prefix, rest)| format!("{prefix}{rest}")).join("|")));
static KEY_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"(?:{})[\w./-]*\z", KEYS.map(|(prefix, _)| prefix).join("|")))
});
static BLOCK_START: LazyLock<Regex> =
    LazyLock::new(|| pattern("-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static BLOCK_PART: LazyLock<Regex> =
    LazyLock::new(|| pattern("-----END [A-Z0-9 ]+-----|[A-Za-z0-9+/=]{40,}"));
static AUTHORIZATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)authorization[\\"'\]]*[ \t]*[:=,][ \t\\"']*(?:bearer|basic|token|bot) +([\w.~+/=-]{8,})"#,
    )
});
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let names = SECRET_ENDINGS.join("|").replace("KEY", "[_-]?KEY");
    pattern(&format!(
        r#"(?i)({names}|_PASS|_PWD)\\?["']?([ \t]*(?::=|=>|[:=])[ \t]*)(\\?["'])?([!#-&(-\[\]-_a-~]{{8,}})"#
    ))
});

pub(super) fn find(text: &[u8]) -> Vec<Span> {
    let keys = KEY.find_iter(text).map(|key| (key.range(), "key"));
    let blocks = blocks(text).filter_map(|block| Some((block.start..block.end?, "private key")));
    let headers = AUTHORIZATION.captures_iter(text).filter_map(|found| found.get(1));
    let headers = headers.filter(|value| is_login(value.as_bytes()));
    let passwords = user_infos(text).filter_map(|info| url_password(text, info));
    (keys.chain(blocks))
        .chain(headers.map(|value| (value.range(), "credential")))
        .chain(passwords.map(|range| (range, "password")))
        .chain(assignments(text).map(|range| (range, "credential")))
        .map(|(range, label)| Span { range, label: label.into(), is_known: false })
        .collect()
}

/// Where a key starts that the text's end may have cut short.
pub(super) fn opening(text: &[u8]) -> Option<usize> {
    let block = blocks(text).find(|block| block.is_open).map(|block| block.start);
    block.or_else(|| KEY_START.find(text).map(|key| key.start()))
}

struct Block {
    start: usize,
    /// `None` if no key follows the first line, as in the source of a parser.
    end: Option<usize>,
    is_open: bool,
}

fn blocks(text: &[u8]) -> impl Iterator<Item = Block> {
    BLOCK_START.find_iter(text).map(|header| {
        let (mut end, mut at) = (None, header.end());
        loop {
            // A part is sought only nearby, or many first lines would each search all the rest.
            let near = &text[..text.len().min(at + 2 * MAX_KEY_GAP)];
            let part = BLOCK_PART.find_at(near, at).filter(|part| part.start() <= at + MAX_KEY_GAP);
            let Some(part) = part.and_then(|part| BLOCK_PART.find_at(text, part.start())) else {
                return Block { start: header.start(), end, is_open: near.len() == text.len() };
            };
            if part.as_bytes().starts_with(b"-") {
                return Block {
                    start: header.start(),
                    end: end.map(|_| part.end()),
                    is_open: false,
                };
            }
            (end, at) = (Some(part.end()), part.end());
        }
    })
}

/// The ranges of `user:password@` in the URLs of a text. A lone user name counts on the web, where it is a token.
pub fn user_infos(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, "://").filter_map(|at| {
        let start = at + 3;
        let authority = text[start..]
            .split(|byte| b"/\"".contains(byte) || byte.is_ascii_whitespace())
            .next()?;
        let info = &authority[..memchr::memrchr(b'@', authority)?];
        let on_web = text[..at].ends_with(b"http") || text[..at].ends_with(b"https");
        (on_web || info.contains(&b':')).then(|| start..start + info.len() + 1)
    })
}

fn url_password(text: &[u8], info: Range<usize>) -> Option<Range<usize>> {
    let end = info.end - 1;
    let info = str::from_utf8(&text[info.start..end]).ok()?;
    let secret = match info.split_once(':') {
        Some((user, "" | "x-oauth-basic")) if is_random(user) => {
            return Some(end - info.len()..end);
        }
        Some((user, password)) => Some(password).filter(|password| *password != user)?,
        None => Some(info).filter(|token| is_random(token))?,
    };
    let lower = secret.to_ascii_lowercase();
    let is_sample = is_wordy(secret) && SAMPLE_PASSWORDS.iter().any(|word| lower.contains(word));
    (secret.len() >= 6 && !is_sample && !is_placeholder(secret)).then(|| end - secret.len()..end)
}

fn is_login(value: &[u8]) -> bool {
    str::from_utf8(value).is_ok_and(|value| !is_placeholder(value) && !is_wordy(value))
}

fn assignments(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    ASSIGNMENT.captures_iter(text).filter_map(|found| {
        let (name, is_quoted, whole) = (found.get(1)?, found.get(3).is_some(), found.get(4)?);
        let is_variable = &found[2] == b"=" && !name.as_bytes().iter().any(u8::is_ascii_lowercase);
        let mut value = str::from_utf8(whole.as_bytes()).ok()?;
        if !is_quoted && !is_variable {
            value = value.split(['&', ';', ',']).next()?;
        }
        let is_password = name.as_bytes().to_ascii_lowercase().windows(4).any(|it| it == b"pass");
        let is_whole =
            !is_quoted || matches!(text.get(whole.end()), None | Some(b'"' | b'\'' | b'\\'));
        // Elsewhere a bare word is likely to be code.
        let is_data =
            is_quoted || is_variable || is_setting(text, name.start(), whole.range(), value);
        let is_real = match (is_password || is_variable) && is_data {
            true => !is_wordy(value) && value.contains(|c: char| c.is_ascii_alphabetic()),
            false => is_random(value) && (is_data || !value.contains(['.', ':', '[', '!', '*'])),
        };
        let is_public = text[..name.start()].ends_with(b"PublicKey");
        (value.len() >= 8 && is_whole && is_real && !is_public && !is_placeholder(value))
            .then(|| whole.start()..whole.start() + value.len())
    })
}

/// A line that is one name and one value, as in YAML and INI.
fn is_setting(text: &[u8], name: usize, whole: Range<usize>, value: &str) -> bool {
    let before = text[name.saturating_sub(80)..name].rsplit(|byte| *byte == b'\n').next();
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    before.unwrap_or_default().trim_ascii_start().iter().all(is_name)
        && value.len() == whole.len()
        && !value.contains(['.', '[', ':'])
        && matches!(text.get(whole.end), None | Some(b'\r' | b'\n'))
}

/// A variable, a template, code, a path, a version or a sample.
fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_version = value.split_once('.').is_some_and(|(major, rest)| {
        major.len() < 5
            && major.parse::<u16>().is_ok()
            && rest.starts_with(|c: char| c.is_numeric())
    });
    value.starts_with(['$', '%', '[', '/', '.', '~', '^', '&', '*', '=', ':', '@', '#', '-'])
        || value.contains(['{', '}', '<', '>', '(', ')', '`', '\\'])
        || value.contains("://")
        || value.starts_with("npm:")
        || is_version
        || PLACEHOLDERS.iter().any(|word| lower.contains(word))
}

/// Words alone, as in a name.
fn is_wordy(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_alphabetic() || "_-./:".contains(c)) && !is_random(value)
}

/// Whether it changes between digits and the two cases more often than a name does.
fn is_random(value: &str) -> bool {
    let changes = value.as_bytes().windows(2).filter(|pair| {
        let [a, b] = [pair[0], pair[1]];
        (a.is_ascii_digit() && b.is_ascii_alphabetic())
            || (a.is_ascii_alphabetic() && b.is_ascii_digit())
            || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    let changes = changes.count();
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    value.len() >= 16 && changes * if has_digit { 5 } else { 4 } >= value.len().min(30)
}
