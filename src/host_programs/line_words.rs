//! Lists the words that the shell may make of a user's line, so that each can be checked as a path.
//!
//! A word too many costs a needless check, and a word too few lets a command's file run on the host.
//! So the line is split in several ways, and all of their words count. With `HOME=/h`:
//!
//! ```text
//! top=${TOOLS:-$HOME}; sh $top/key.sh     top, /h, sh, /h/key.sh, and more
//! ```

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::policy::command::Line;
use crate::policy::environment::Variables;

/// `$NAME`, `${NAME}`, or a form such as `${NAME:-WORD}`, whose word may hold one more pair of braces.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z_][A-Za-z0-9_]*";
    let word = r"(?:[^{}]|\{[^{}]*\})*";
    let braced = format!(r"\{{(?<name>{name})(?<colon>:?)(?<sign>[-=+]?)(?<word>{word})\}}");
    Regex::new(&format!(r"\$(?:(?<bare>{name})|{braced})")).expect("a test uses it")
});

pub fn of(line: &str, environment: &Variables) -> Vec<String> {
    let assigned: Vec<String> =
        Line::read(line).assigned.into_iter().map(|(name, _)| name).collect();
    // The analyser follows the variables that the line sets, so it gets those as they are written.
    let mut words = Line::read(&expand(line, environment, &assigned)).words;
    let line = expand(line, environment, &[]);
    words.extend(shlex::split(&line).unwrap_or_default());
    let bare = line.split(|c: char| c.is_whitespace() || "\"'`=;|&<>(){}".contains(c));
    words.extend(bare.map(str::to_owned));
    words.retain(|word| !word.is_empty());
    words
}

/// Puts in each variable's value or its stated default, except for the `kept` ones. A form that trims
/// a value, such as `${HOME%/}`, gives all of it.
fn expand<'a>(text: &'a str, environment: &Variables, kept: &[String]) -> Cow<'a, str> {
    PARAMETER.replace_all(text, |found: &Captures| {
        let part = |group| found.name(group).map_or("", |part| part.as_str());
        let name = [part("bare"), part("name")].concat();
        if part("sign").is_empty() && kept.contains(&name) {
            return format!("${{{name}}}");
        }
        let value = environment.get(&name).filter(|it| part("colon").is_empty() || !it.is_empty());
        match (part("sign"), value) {
            ("-" | "=", None) | ("+", Some(_)) => expand(part("word"), environment, kept).into(),
            (_, value) => value.unwrap_or_default().to_string_lossy().into_owned(),
        }
    })
}
