//! What stands in a secret's place. Written back, it would destroy the secret that it hides.

use std::sync::LazyLock;

use regex::Regex;

const OPENING: &str = "[scrubbed: ";

static MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("{}[A-Za-z0-9_ ]+]", regex::escape(OPENING)))
        .expect("a built-in pattern compiles")
});

pub(super) fn of(label: &str) -> String {
    // A setting's name can hold any character, and `MARK` must match what is shown.
    let label = label.replace(|c: char| !c.is_ascii_alphanumeric() && c != ' ', "_");
    format!("{OPENING}{label}]")
}

pub fn first(text: &str) -> Option<&str> {
    added("", text)
}

/// A mark that `after` holds more often than `before`.
pub fn added<'a>(before: &str, after: &'a str) -> Option<&'a str> {
    if !after.contains(OPENING) {
        return None;
    }
    let mut marks: Vec<&str> = MARK.find_iter(after).map(|found| found.as_str()).collect();
    marks.sort_unstable();
    let mut alike = marks.chunk_by(|a, b| a == b);
    alike.find(|same| same.len() > before.matches(same[0]).count()).map(|same| same[0])
}
