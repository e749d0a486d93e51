//! `${NAME}` and `${NAME:-default}` in a setting, which stand for the value of one of the user's variables.
//! Editors write the first as `${env:NAME}`.

use std::sync::LazyLock;

use regex::Regex;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a test uses it")
});

/// Holds the name of a variable that is unset or empty, and has no default.
#[derive(Debug, thiserror::Error)]
#[error("it needs ${0}, which is not set")]
pub struct Unset(String);

pub fn names(text: &str) -> impl Iterator<Item = &str> {
    REFERENCE.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// `used` hears each name with the value that took its place.
pub fn fill(
    text: &str,
    variable: impl Fn(&str) -> Option<String>,
    mut used: impl FnMut(&str, &str),
) -> Result<String, Unset> {
    let mut filled = String::new();
    let mut done = 0;
    for found in REFERENCE.captures_iter(text) {
        let place = found.get_match();
        let name = &found[1];
        let default = || found.get(2).map(|default| default.as_str().to_owned());
        let value = variable(name).filter(|value| !value.is_empty()).or_else(default);
        let value = value.ok_or_else(|| Unset(name.to_owned()))?;
        used(name, &value);
        filled.extend([&text[done..place.start()], &value]);
        done = place.end();
    }
    Ok(filled + &text[done..])
}
