//! Ranks texts by what the user has typed.

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

/// The places of those that match, the best first. Equals keep their order.
pub fn rank<'a>(query: &str, texts: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let pattern = Pattern::new(query, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy);
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut buffer = Vec::new();
    let score =
        |(at, text)| Some((at, pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher)?));
    let mut scored: Vec<(usize, u32)> = texts.enumerate().filter_map(score).collect();
    scored.sort_by_key(|(_, score)| std::cmp::Reverse(*score));
    scored.into_iter().map(|(at, _)| at).collect()
}

/// The fix for a word that is none of `choices`.
pub fn suggest(word: &str, choices: &[impl AsRef<str>]) -> String {
    let choices: Vec<&str> = choices.iter().map(AsRef::as_ref).collect();
    let distance = |choice: &&&str| strsim::damerau_levenshtein(word, choice);
    match choices.iter().filter(|choice| distance(choice) <= 2).min_by_key(distance) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}
