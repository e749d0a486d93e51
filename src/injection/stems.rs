//! Words without their endings.

/// The first letters in lower case, and then zeros.
pub type Stem = [u8; 6];

/// Crude, but enough to take `parse`, `parsed` and `parsing` for one word.
pub fn stem(word: &str) -> Stem {
    let mut letters = word.as_bytes();
    for ending in ["'s", "s", "ing", "ed", "e"] {
        let rest = letters.strip_suffix(ending.as_bytes());
        letters = rest.filter(|rest| rest.len() > 2).unwrap_or(letters);
    }
    padded(letters)
}

pub fn padded(letters: &[u8]) -> Stem {
    std::array::from_fn(|at| letters.get(at).map_or(0, u8::to_ascii_lowercase))
}
