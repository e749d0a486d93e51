//! Finds strings that look like credentials. Randomness alone never counts, or hashes would go too:
//! a string needs a provider's prefix, or a place that only a credential has.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::span::Span;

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

pub(super) fn pattern(source: &str) -> Regex {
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
    pattern(&format!(r#"(?i)({names}|_PASS|_PWD)\\?["']?([ \t]*(?::=|=>|[:=])[ \t]*)(\\?["'])?"#))
});

/// A name such as `STRIPE_KEY` or `AccountKey`: the word before its ending, and the value.
static NAMED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"([A-Za-z][a-z0-9]*|[A-Z0-9]+)(?:_KEY|_key|-[Kk]ey|Key|_SK)\\?["']?[ \t]*[:=][ \t]*\\?["']?([\w+/-]{12,}=*)"#,
    )
});

/// A key of one of these kinds finds or verifies something, and opens nothing.
const OPEN_KEYS: &str = "public pub publishable site host gpg signing cache idempotency partition sort row foreign \
    object map query lookup dedup routing translation i18n";

fn named_keys(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    NAMED_KEY.captures_iter(text).filter_map(|found| {
        let kind = str::from_utf8(&found[1]).ok()?;
        let value = found.get(2)?;
        let is_open = OPEN_KEYS.split(' ').any(|word| kind.eq_ignore_ascii_case(word));
        let is_bare = text[value.start() - 1].is_ascii_whitespace();
        let is_code = match text.get(value.end()) {
            Some(b',' | b';' | b')') => is_bare,
            next => matches!(next, Some(b'(' | b'.' | b'[')),
        };
        let written = str::from_utf8(value.as_bytes()).ok()?;
        let is_variable = !kind.contains(|c: char| c.is_ascii_lowercase());
        let is_real =
            is_random(written) || (is_variable && written.contains(|c: char| c.is_ascii_digit()));
        // A key in base64 may start with a slash, as a path does.
        let is_sample = is_placeholder(written.trim_start_matches('/'))
            || (written.starts_with('/') && !written.ends_with('='));
        (is_real && !is_open && !is_code && !is_sample).then(|| value.range())
    })
}

pub(super) fn find(text: &[u8]) -> Vec<Span> {
    // A command with no output does not pay for compiling the patterns.
    if text.is_empty() {
        return Vec::new();
    }
    let keys = KEY.find_iter(text).map(|key| (key.range(), "key"));
    let blocks = blocks(text).filter_map(|block| Some((block.start..block.end?, "private key")));
    let headers = AUTHORIZATION.captures_iter(text).filter_map(|found| found.get(1));
    let headers = headers.filter(|value| is_login(value.as_bytes()));
    let passwords = user_infos(text).filter_map(|info| url_password(text, info));
    (keys.chain(blocks))
        .chain(headers.map(|value| (value.range(), "credential")))
        .chain(passwords.map(|range| (range, "password")))
        .chain(
            assignments(text)
                .into_iter()
                .chain(named_keys(text))
                .map(|range| (range, "credential")),
        )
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
    let mut at = 0;
    std::iter::from_fn(move || {
        let header = BLOCK_START.find_at(text, at)?;
        let mut block = Block { start: header.start(), end: None, is_open: false };
        at = header.end();
        loop {
            // A part is sought only nearby, or many first lines would each search all the rest.
            let near = &text[..text.len().min(at + 2 * MAX_KEY_GAP)];
            let part = BLOCK_PART.find_at(near, at).filter(|part| part.start() <= at + MAX_KEY_GAP);
            let Some(part) = part.and_then(|part| BLOCK_PART.find_at(text, part.start())) else {
                return Some(Block { is_open: near.len() == text.len(), ..block });
            };
            at = part.end();
            if part.as_bytes().starts_with(b"-") {
                return Some(Block { end: block.end.map(|_| at), ..block });
            }
            block.end = Some(at);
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

fn assignments(text: &[u8]) -> Vec<Range<usize>> {
    let mut values = Vec::new();
    let mut read = 0;
    while let Some(found) = ASSIGNMENT.captures_at(text, read) {
        let start = found.get_match().start();
        let end = found.get_match().end();
        let name = &found[1];
        let sign = &found[2];
        let is_quoted = found.get(3).is_some();
        let is_variable = sign == b"=" && !name.iter().any(u8::is_ascii_lowercase);
        let stops: &[u8] = if is_quoted || is_variable { b"\"'`\\" } else { b"\"'`\\&;," };
        let is_part = |byte: &&u8| byte.is_ascii_graphic() && !stops.contains(byte);
        read = end + text[end..].iter().take_while(is_part).count();
        let value = str::from_utf8(&text[end..read]).unwrap_or_default();
        let value = if is_quoted { value } else { value.trim_end_matches([';', ',']) };
        let next = text.get(read);

        let is_whole = !is_quoted || matches!(next, None | Some(b'"' | b'\'' | b'\\'));
        let is_code = !is_quoted
            && !is_variable
            && (value.contains(['.', ':', '['])
                || (sign.len() > 1 && matches!(next, Some(b',' | b';'))));
        // As in YAML and INI. Elsewhere a bare word must look random.
        let is_setting = matches!(next, None | Some(b'\r' | b'\n')) && starts_line(text, start);
        let is_password = name.to_ascii_lowercase().windows(4).any(|part| part == b"pass");
        let is_real = match is_variable || (is_password && (is_quoted || is_setting)) {
            true => !is_wordy(value) && value.contains(|c: char| c.is_ascii_alphabetic()),
            false => is_random(value),
        };
        let is_public = text[..start].ends_with(b"PublicKey");
        if value.len() >= 8
            && is_whole
            && is_real
            && !is_code
            && !is_public
            && !is_placeholder(value)
        {
            values.push(end..end + value.len());
        }
    }
    values
}

/// Whether only the start of its name stands before this place in the line.
fn starts_line(text: &[u8], at: usize) -> bool {
    let before = text[at.saturating_sub(80)..at].rsplit(|byte| *byte == b'\n').next();
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    before.unwrap_or_default().trim_ascii_start().iter().all(is_name)
}

/// A variable, a template, code, a path, a version or a sample.
pub fn is_placeholder(value: &str) -> bool {
    let is_version = value.split_once('.').is_some_and(|(major, rest)| {
        major.len() < 5
            && major.parse::<u16>().is_ok()
            && rest.starts_with(|c: char| c.is_numeric())
    });
    value.starts_with(['$', '%', '[', '/', '.', '~', '^', '&', '*', '=', ':', '@', '#', '-'])
        || value.contains(['{', '}', '<', '>', '(', ')', '`', '\\'])
        || value.contains("://")
        || ["npm:", "workspace:", "catalog:", "file:", "link:", "github:"]
            .iter()
            .any(|it| value.starts_with(it))
        || is_version
        || has_placeholder_word(value)
}

pub fn has_placeholder_word(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    PLACEHOLDERS.iter().any(|word| lower.contains(word))
}

/// Words alone, as in a name.
fn is_wordy(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_alphabetic() || "_-./:".contains(c)) && !is_random(value)
}

/// Whether it changes between digits and the two cases more often than a name does.
pub fn is_random(value: &str) -> bool {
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
