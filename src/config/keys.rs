//! The dotted keys of the config, such as `sandbox.limits.tmp_mb`. They are read off `Settings` as
//! JSON, so no second list needs keeping. `config get` prints them, and a mistyped key gets the
//! nearest one as a hint.

use serde_json::Value;

use super::settings::Settings;
use crate::problem::Problem;

/// Sections are objects, and an unset key is null.
pub fn tree(settings: &Settings) -> Value {
    serde_json::to_value(settings).unwrap_or_default()
}

pub fn find<'a>(tree: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(tree, |value, part| value.get(part))
}

/// Every dotted key below `prefix`, with its value. The root's prefix is empty.
pub fn leaves(prefix: &str, tree: &Value) -> Vec<(String, Value)> {
    match tree.as_object() {
        Some(section) => {
            section.iter().flat_map(|(name, value)| leaves(&join(prefix, name), value)).collect()
        }
        None => vec![(prefix.to_owned(), tree.clone())],
    }
}

pub fn join(prefix: &str, name: &str) -> String {
    if prefix.is_empty() { name.to_owned() } else { format!("{prefix}.{name}") }
}

/// One key, the keys of a section, or all of them.
pub fn get(settings: &Settings, key: Option<&str>) -> Result<Vec<(String, Value)>, Problem> {
    let tree = tree(settings);
    let Some(key) = key else { return Ok(leaves("", &tree)) };
    find(&tree, key).map(|value| leaves(key, value)).ok_or_else(|| unknown(key))
}

pub fn unknown(key: &str) -> Problem {
    Problem::usage(format!("unknown key `{key}`")).fix(hint(key))
}

/// What to do about a key that does not exist.
pub fn hint(key: &str) -> String {
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    if ["api_key", "apikey", "key", "token"].contains(&name.to_lowercase().as_str()) {
        return "keys are not kept in the config: run `backstay login`".to_owned();
    }
    let tree = tree(&Settings::default());
    let siblings = if section.is_empty() { Some(&tree) } else { find(&tree, section) };
    let siblings = siblings.and_then(Value::as_object).into_iter().flat_map(|keys| keys.keys());
    let all: Vec<String> = leaves("", &tree).into_iter().map(|(key, _)| key).collect();
    let ending = format!(".{name}");
    let moved: Vec<&str> =
        all.iter().map(String::as_str).filter(|k| k.ends_with(&ending)).collect();
    let meant = match moved.as_slice() {
        [] => nearest(name, siblings.map(String::as_str))
            .map(|name| join(section, name))
            .or_else(|| nearest(key, all.iter().map(String::as_str)).map(str::to_owned)),
        moved => Some(
            nearest(key, moved.iter().copied()).map_or_else(|| moved.join("` or `"), str::to_owned),
        ),
    };
    match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "leave it out; `backstay config get` lists every key".to_owned(),
    }
}

/// What to do about a value that is none of `choices`.
pub fn choice_hint(value: &str, choices: &[&str]) -> String {
    match nearest(value, choices.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}

fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.trim().to_lowercase();
    candidates
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&word, candidate), candidate))
        .filter(|&(likeness, candidate)| {
            likeness >= 0.7 || (word.len() > 2 && candidate.starts_with(&word))
        })
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
