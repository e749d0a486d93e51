//! Finds a weak password, such as `django` or `123456`, only where it stands as a value.
//!
//! Hiding every `django` would garble source code, and would tell the reader the password besides.

use std::sync::{Arc, LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

use super::shapes::pattern;
use super::span::Span;

/// How far before a value its name is sought.
const REACH: usize = 200;
/// A program may print the value under a name of its own, which then ends so.
const PASSWORD_NAMES: [&str; 3] = ["password", "passwd", "pwd"];

/// A name and its sign, as in env files, YAML, JSON and most languages' dumps of a map.
static NAMED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([\w.-]+)[\\"'\]]*[ \t]*(?:=>|:=|[:=])[ \t]*\\?["'`]?\z"#));
static URL_USER: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^\s/:]*:\z"));
/// What makes the value the start of a longer word, or of code such as `django.setup()`.
static GOES_ON: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A(?:[.-]?\w|[(\[])"));

#[derive(Clone, PartialEq)]
pub struct Weak {
    pub name: Arc<str>,
    pub value: String,
}

impl Weak {
    /// Its line in an env file, which is no ordinary text once it is encoded.
    pub fn settings(&self) -> [String; 3] {
        ["", "\"", "'"].map(|quote| format!("{}={quote}{}", self.name, self.value))
    }

    pub(super) fn find(&self, text: &[u8]) -> Vec<Span> {
        let ranges = memmem::find_iter(text, &self.value).map(|at| at..at + self.value.len());
        let values = ranges.filter(|range| {
            let before = &text[range.start.saturating_sub(REACH)..range.start];
            let after = &text[range.end..];
            (after.starts_with(b"@") && URL_USER.is_match(before))
                || (!GOES_ON.is_match(after) && self.is_named_by(before))
        });
        values.map(|range| Span { range, label: self.name.clone(), is_known: true }).collect()
    }

    fn is_named_by(&self, before: &[u8]) -> bool {
        let Some(found) = NAMED.captures(before) else { return false };
        let name = found[1].to_ascii_lowercase();
        let own = self.name.to_ascii_lowercase();
        let own = own.rsplit(' ').next().unwrap_or_default();
        PASSWORD_NAMES.iter().chain([&own]).any(|ending| name.ends_with(ending.as_bytes()))
    }
}
