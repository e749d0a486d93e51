//! Reads a line of YAML, properties or an env list as a setting whose value runs to the line's end.
//! So it sees the passwords that are not one word, as in `- "SMTP_PASSWORD=abcd efgh"`.

use std::sync::LazyLock;

use regex::Regex;

use super::env_file::{self, Holds};
use crate::secrets::scrub;

/// A comment's mark, a list's dash, a quote that opens, the name, a quote that closes it, the sign, and a YAML anchor.
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^[ \t#]*(?:- +|export +)?(["']?)([A-Za-z0-9_.-]+)(["']?) *([=:])[ \t]*(?:&[A-Za-z0-9_-]+ +)?"#)
        .expect("a built-in pattern compiles")
});

pub struct SettingLine<'a> {
    /// All that stands before the value.
    pub lead: &'a str,
    pub name: &'a str,
    pub has_quoted_name: bool,
    /// As in YAML, where an empty value needs quotes.
    pub has_colon: bool,
    /// The quote around the whole of `NAME=value`, if any.
    pub outer_quote: &'a str,
    /// A quoted value is text, whatever it starts with.
    is_quoted: bool,
    /// Without its quotes and its comment. For `${NAME:-word}`, it is the word.
    pub value: &'a str,
}

impl<'a> SettingLine<'a> {
    /// `None` unless the name is a secret's.
    pub fn of_secret(line: &'a str) -> Option<Self> {
        let found = LEAD.captures(line)?;
        let [opening, name, closing, sign] = found.extract().1;
        let lead = found.get(0)?.as_str();
        let written = line[lead.len()..].trim_end();
        let quote = written.chars().next().filter(|it| ['"', '\''].contains(it));
        let value = match quote.and_then(|quote| written[1..].rsplit_once(quote)) {
            Some((inner, _)) => inner,
            None if sign == ":" || written.starts_with('$') => {
                written.split(" #").next().unwrap_or_default().trim_end()
            }
            None => written.trim_end_matches(['"', '\'']),
        };
        let default = value.strip_prefix("${").and_then(|inner| inner.split_once(":-"));
        (env_file::holds(name) == Holds::Secret).then_some(Self {
            lead,
            name,
            has_quoted_name: !closing.is_empty(),
            has_colon: sign == ":",
            is_quoted: quote.is_some(),
            outer_quote: if closing.is_empty() { opening } else { "" },
            value: default.map_or(value, |(_, word)| word.trim_end_matches('}')),
        })
    }

    /// Whether the value stands in the lines below, as after YAML's `|` or `>-`.
    pub fn starts_block(&self) -> bool {
        self.has_colon && matches!(self.value.trim_end_matches(['-', '+']), "|" | ">")
    }

    /// Whether the value says where the secret is, or is none.
    pub fn is_harmless(&self) -> bool {
        let value = self.value;
        let is_yaml_syntax =
            self.has_colon && !self.is_quoted && value.starts_with(['[', '{', '!', '#']);
        let is_path = ["/", "./", "~/"].iter().any(|start| value.starts_with(start))
            && !env_file::is_token(value.trim_start_matches('/'));
        // Compose writes a literal dollar as two.
        let is_variable = value.starts_with('$') && !value.starts_with("$$");
        let is_template = ["{{", "${", "<%", "%("].iter().any(|start| value.contains(start));
        value.len() < 4
            || is_variable
            || is_template
            || is_yaml_syntax
            || is_path
            || (value.starts_with('<') && value.ends_with('>'))
            || env_file::is_stock_word(value)
            || ["true", "false", "null"].contains(&value)
            || scrub::has_placeholder_word(value)
    }
}
