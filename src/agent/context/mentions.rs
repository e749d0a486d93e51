//! Finds the paths that the user's own words name, with `@` or without.

use std::path::PathBuf;

use crate::workspace::Workspace;

/// The files and folders outside the project that these messages name, with or without an `@`. Commands can read them.
pub fn named_paths(messages: &[&str], workspace: &Workspace) -> Vec<PathBuf> {
    let sentences =
        messages.iter().rev().flat_map(|text| text.lines()).flat_map(|line| line.split(". "));
    // "Never read ~/Documents" names a path too. Where this errs, the reviewer decides.
    let sentences = sentences.filter(|sentence| !rules_out(sentence));
    let attached = messages.iter().rev().flat_map(|text| mentions(text));
    let words = sentences.flat_map(|text| {
        let quoted =
            ['"', '\'', '`'].into_iter().flat_map(|quote| text.split(quote).skip(1).step_by(2));
        text.split(|c: char| c.is_whitespace() || "@\"'`()[]<>=".contains(c)).chain(quoted)
    });
    let forms = attached.chain(words).flat_map(|word| {
        [
            word,
            word.trim_end_matches(|c| ".,;:!?".contains(c)),
            word.split(':').next().unwrap_or(word),
        ]
    });
    workspace.paths_named(forms)
}

fn rules_out(sentence: &str) -> bool {
    const PHRASES: [&str; 12] = [
        "never ",
        "do not ",
        "don't ",
        "don’t ",
        "dont ",
        "must not ",
        "avoid ",
        "except ",
        "stay out",
        "keep out",
        "off limits",
        "off-limits",
    ];
    let lower = sentence.to_lowercase();
    PHRASES.iter().any(|phrase| lower.contains(phrase))
}

/// What follows each `@` that starts a word: the word, or all up to the closing quote.
pub fn mentions(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| {
        let before = text[..at].chars().next_back();
        let rest = &text[at + 1..];
        let path = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?.0,
            None => rest.split(char::is_whitespace).next()?,
        };
        before.is_none_or(|it| it.is_whitespace() || "([".contains(it)).then_some(path)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word() {
        let text = "@a.rs, mail me@example.com (@é) and @\"b c.txt\" or @\"open";
        assert!(super::mentions(text).eq(["a.rs,", "é)", "b c.txt"]));
    }
}
