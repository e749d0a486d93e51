//! Reads an env file as each of the usual loaders would.
//!
//! They disagree. In `A=one#two`, Node takes `one` and a shell all of it. In `B="a\$b\nc"`, a shell undoes
//! the first escape and python-dotenv the second. Any of them may print its result, so a setting has a
//! list of readings, where a dotenv crate would give one and stop at the first line that it rejects.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|([A-Za-z_]\w*))")
        .expect("a built-in pattern compiles")
});

pub struct Setting<'a> {
    pub name: &'a str,
    /// The value as it is written, and then as loaders parse it.
    pub readings: Vec<String>,
}

/// Reads `NAME=value` and `name: value`, with or without `export`, quotes and a comment. A line that is
/// commented out counts, and so does one within another's quotes, so that a stray quote hides nothing.
pub fn read(text: &str) -> Vec<Setting<'_>> {
    let mut settings: Vec<Setting> = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        if let Some((name, value)) = line.split_once(['=', ':']) {
            let name =
                name.trim().trim_start_matches(['#', '-', '{', ' ']).trim_start_matches("export ");
            let start = line.len() - value.trim_start().len();
            let is_comment = line.trim_start().starts_with('#');
            let readings =
                readings(if is_comment { &line[start..] } else { &rest[start..] }, &settings);
            settings.push(Setting { name: name.trim().trim_matches(['"', '\'']), readings });
        }
        rest = next;
    }
    settings
}

/// `text` starts with the value, and goes on past its line.
fn readings(text: &str, earlier: &[Setting]) -> Vec<String> {
    let line = text.lines().next().unwrap_or_default().trim_end();
    let quote = line.chars().next().filter(|first| "\"'`".contains(*first));
    let quoted = quote.and_then(|quote| quoted(&text[1..], quote));
    let written = quoted.unwrap_or_else(|| without_comment(line));
    let mut readings = vec![written.to_owned()];
    match (quote, quoted) {
        (Some('"'), Some(_)) => readings.push(unescaped(written)),
        (_, Some(_)) => {}
        (_, None) => readings.extend(written.split('#').next().map(|it| it.trim_end().to_owned())),
    }
    let shell_words = shlex::split(if quoted.is_some() { line } else { written });
    let shell_word = shell_words.and_then(|words| <[String; 1]>::try_from(words).ok());
    // In JSON and YAML, a comma follows the quote.
    readings.extend(shell_word.filter(|_| !line.ends_with(',')).into_iter().flatten());
    if quote != Some('\'') && !written.contains("\\$") {
        readings.push(expanded(written, earlier));
    }
    let is_literal = quote == Some('\'') && !written.starts_with("${");
    let mut distinct = Vec::new();
    for reading in readings {
        if !(reading.is_empty() || distinct.contains(&reading))
            && (is_literal || !is_reference(&reading))
        {
            distinct.push(reading);
        }
    }
    distinct
}

fn without_comment(line: &str) -> &str {
    let mut hashes = line.match_indices('#').map(|(at, _)| at);
    let is_only_comment = line.starts_with("# ");
    let comment = hashes.find(|at| is_only_comment || line[..*at].ends_with([' ', '\t']));
    line[..comment.unwrap_or(line.len())].trim_end()
}

/// The text up to the closing quote, which may lie on a later line.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let is_escaped =
        |end: usize| text[..end].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    let ends_value = |end: usize| {
        let after = text[end + 1..].lines().next().unwrap_or_default().trim();
        after.is_empty() || after.starts_with(['#', ',', '}', ';'])
    };
    let mut ends = text.match_indices(quote).map(|(at, _)| at);
    // Within a shell's single quotes, a backslash escapes nothing.
    let end = ends.find(|end| !is_escaped(*end) || (quote == '\'' && ends_value(*end)))?;
    // A quote that was never closed must not pair with the first one of a later value.
    Some(&text[..end]).filter(|inner| !inner.contains('\n') || ends_value(end))
}

fn unescaped(text: &str) -> String {
    let mut plain = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('n') => plain.push('\n'),
            Some('r') => plain.push('\r'),
            Some('t') => plain.push('\t'),
            Some(escaped) if escaped.is_ascii_punctuation() => plain.push(escaped),
            other => plain.extend([character].into_iter().chain(other)),
        }
    }
    plain
}

/// With `$NAME`, `${NAME}` and `${NAME:-default}` filled in from the lines above.
fn expanded(text: &str, earlier: &[Setting]) -> String {
    /// Lines that each double the one before would otherwise fill the memory.
    const MAX_FILLED: usize = 4 << 10;
    let filled = REFERENCE.replace_all(text, |found: &Captures| {
        let name = found.get(1).or(found.get(3)).map_or("", |name| name.as_str());
        let setting = earlier.iter().rfind(|setting| setting.name == name);
        let value = setting.and_then(|it| it.readings.last()).filter(|it| it.len() <= MAX_FILLED);
        let default = found.get(2).map_or("", |default| default.as_str());
        value.map_or(default, String::as_str).to_owned()
    });
    filled.into_owned()
}

/// Whether the value only says where the real one comes from. `$ummer77` is a password to Node.
pub fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
    };
    (value.starts_with("${") && value.ends_with('}'))
        || (value.starts_with("$(") && value.ends_with(')'))
        || value.strip_prefix('$').is_some_and(is_variable)
}
