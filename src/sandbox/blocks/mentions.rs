//! Finds paths and names in a command's line and output.

use crate::policy::names;

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || "._-".contains(character)
}

/// Whether `text` holds the path, or one below it, and not merely a longer name or a namesake in
/// another folder.
pub fn mentions(text: &str, path: &str) -> bool {
    text.match_indices(path).any(|(at, _)| {
        let before = &text[..at];
        let after = &text[at + path.len()..];
        let folder = before.strip_suffix('/').filter(|_| !path.starts_with('/'));
        let is_elsewhere = folder.is_some_and(|folder| {
            let parent = folder.trim_end_matches(is_name_part);
            !(matches!(&folder[parent.len()..], "" | "." | "..") || parent.ends_with('$'))
        });
        !(is_elsewhere || before.ends_with(is_name_part) || after.starts_with(is_name_part))
    })
}

pub fn mentions_whole(text: &str, path: &str) -> bool {
    mentions(&text.replace(&format!("{path}/"), "_"), path)
}

/// The paths in a text, as far as spaces and punctuation part them.
pub fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "'\"`‘’:,;=()<>|".contains(c));
    words.filter(|word| word.starts_with(['/', '~', '$']) && word.len() < names::MAX_PATH).take(200)
}
