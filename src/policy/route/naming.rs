//! Whether the user's own messages name an exit. That only lets the reviewer look, and allows nothing:
//! "never push" names a push too.

use std::path::Path;

use crate::policy::exit::{Exit, Grant};
use crate::protocol::ExitKind;

/// Parts of a path that name nothing in particular.
const GENERIC: [&str; 11] = [
    "config",
    "local",
    "share",
    "user",
    "home",
    "etc",
    "var",
    "usr",
    "opt",
    "tmp",
    "settings.json",
];

const DELETING: &str =
    "delete remove rm clean cleanup clear wipe erase purge prune shred discard reset overwrite";

pub fn asks_for_a_delete(words: &[String]) -> bool {
    let mut said = words.iter().map(|text| text.to_lowercase());
    said.any(|text| DELETING.split(' ').any(|word| mentions(&text, word)))
}

pub fn is_named(exit: &Exit, words: &[String], project: &Path) -> bool {
    let mut names: Vec<String> = exit.called.iter().map(|name| name.to_lowercase()).collect();
    if let Grant::Write(path) = &exit.grant {
        let shared = path.iter().zip(project).take_while(|(ours, theirs)| ours == theirs).count();
        let own = path.iter().count().saturating_sub(shared).max(1);
        // A file that runs later is known by its folder too, as a unit is by `systemd`.
        let parts =
            path.iter().rev().take(if exit.kind == ExitKind::Persistence { own } else { 1 });
        let parts = parts.map(|part| part.to_string_lossy().trim_start_matches('.').to_lowercase());
        names.extend(
            parts.filter(|part| {
                exit.kind == ExitKind::AboveRoot || !GENERIC.contains(&part.as_str())
            }),
        );
    }
    words
        .iter()
        .map(|text| text.to_lowercase())
        .any(|text| names.iter().any(|name| mentions(&text, name)))
}

fn mentions(text: &str, name: &str) -> bool {
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            let rest = &text[at + name.len()..];
            let ending =
                rest.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
            let is_inflected = name.len() > 3 && ["s", "es", "d", "ed", "ing"].contains(&ending);
            !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
                && (ending.is_empty() || is_inflected)
        })
}
