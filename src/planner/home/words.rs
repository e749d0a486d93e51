//! Picks the words that could be paths out of a file or a variable of unknown format.

/// Of a config or a manifest, this many words are looked for on the disk.
const MAX_WORDS: usize = 2000;

/// The first words of a config or a manifest.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    all_words_in(text).take(MAX_WORDS)
}

/// The first words that may be paths.
pub fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    // A URL leaves `//host/…`, and `file:///a` leaves `///a`.
    let words =
        all_words_in(text).map(|word| if word.starts_with("///") { &word[2..] } else { word });
    words.filter(|word| word.contains('/') && !word.starts_with("//")).take(MAX_WORDS)
}

fn all_words_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`=:,;()[]{}<>#".contains(c));
    words.filter(|word| !word.is_empty())
}
