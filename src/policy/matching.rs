//! Matchers for the built-in tables and patterns.

use regex::Regex;

/// Compiles a regular expression that is written in the source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a built-in pattern compiles")
}

/// The pattern may hold one `*`, which stands for any text.
pub fn fits_wildcard(pattern: &str, word: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => word.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == word,
    }
}
