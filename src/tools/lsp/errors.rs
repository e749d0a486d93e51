//! An error that a server reports, and whether a change has brought it.
//!
//! Lines shift, so an error is known by its message and by the text of its line, and never by its number.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::importers::is_in_word;
use super::wire::Diagnostic;
use crate::text::clipped;
use crate::workspace::Workspace;

const MAX_MESSAGE: usize = 400;

#[derive(Debug, Clone)]
pub struct CodeError {
    pub path: PathBuf,
    /// Both count from 1.
    pub line: usize,
    column: usize,
    message: String,
    /// Its line, trimmed, and the part of that which it points at.
    source: String,
    marked: String,
}

impl CodeError {
    /// `lines` are those of its file.
    pub fn new(path: &Path, Diagnostic { range, message }: &Diagnostic, lines: &[&str]) -> Self {
        let source = lines.get(range.start.line).copied().unwrap_or_default();
        let end = if range.end.line == range.start.line { range.end.character } else { usize::MAX };
        let marked: Vec<u16> =
            source.encode_utf16().take(end).skip(range.start.character).collect();
        Self {
            path: path.to_owned(),
            line: range.start.line.saturating_add(1),
            column: range.start.character.saturating_add(1),
            message: clipped(
                &message.lines().map(str::trim).collect::<Vec<_>>().join("; "),
                MAX_MESSAGE,
            ),
            source: clipped(source.trim(), MAX_MESSAGE),
            marked: clipped(&String::from_utf16_lossy(&marked), MAX_MESSAGE),
        }
    }

    pub fn show(&self, workspace: &Workspace) -> String {
        format!("{}:{}:{}: {}", workspace.show(&self.path), self.line, self.column, self.message)
    }
}

/// Splits `now` into the errors that `known` has too, and those that it has not. Each known error
/// answers for one.
pub fn split(now: Vec<CodeError>, known: &[CodeError]) -> (Vec<CodeError>, Vec<CodeError>) {
    type Key<'a> = (Option<&'a Path>, &'a str, Option<&'a str>);
    // The same place; then a line that has moved to another file; then a line that was edited.
    let keys: [fn(&CodeError) -> Key<'_>; 3] = [
        |it| (Some(&it.path), &it.message, Some(&it.source)),
        |it| (None, &it.message, Some(&it.source)),
        |it| (Some(&it.path), &it.message, None),
    ];
    let mut is_known = vec![false; now.len()];
    let mut unused: Vec<&CodeError> = known.iter().collect();
    for key in keys {
        let mut by_key: HashMap<Key, Vec<&CodeError>> = HashMap::new();
        unused.into_iter().for_each(|it| by_key.entry(key(it)).or_default().push(it));
        for (error, is_known) in now.iter().zip(&mut is_known).filter(|(_, is_known)| !**is_known) {
            *is_known = by_key.get_mut(&key(error)).and_then(Vec::pop).is_some();
        }
        unused = by_key.into_values().flatten().collect();
    }
    let mut is_known = is_known.into_iter();
    now.into_iter().partition(|_| is_known.next() == Some(true))
}

/// The lines that changes have added or removed. It stands in for the errors before them, where a
/// checker reads the disk and never saw that as it was.
#[derive(Default)]
pub struct Touched {
    lines: BTreeSet<(PathBuf, String)>,
    words: BTreeSet<String>,
}

impl Touched {
    pub fn add(&mut self, path: &Path, old: &str, new: &str) {
        let [old, new] =
            [old, new].map(|text| text.lines().map(str::trim).collect::<BTreeSet<_>>());
        for line in old.symmetric_difference(&new) {
            self.lines.insert((path.to_owned(), clipped(line, MAX_MESSAGE)));
            self.words.extend(words(line).map(str::to_owned));
        }
    }

    /// Whether the error lies on a changed line, or points at a name that such a line has.
    pub fn may_have_caused(&self, error: &CodeError) -> bool {
        self.lines.contains(&(error.path.clone(), error.source.clone()))
            || words(&error.marked).any(|word| self.words.contains(word))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| !is_in_word(it))
        .filter(|word| word.starts_with(|it: char| !it.is_numeric()) && *word != "self")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::lsp::wire::{Position, Range};

    fn error(path: &str, message: &str, source: &str) -> CodeError {
        let range = Range { start: Position::default(), end: Position { line: 0, character: 5 } };
        CodeError::new(path.as_ref(), &Diagnostic { range, message: message.into() }, &[source])
    }

    #[test]
    fn an_old_error_stays_old_when_it_moves_and_a_second_like_it_is_new() {
        let known =
            [error("a", "no x", "f(x)"), error("a", "no y", "g(y)"), error("a", "no z", "h(z)")];
        let now = vec![
            error("a", "no x", "k(x)"),
            error("a", "no x", "f(x)"),
            error("b", "no y", "g(y)"),
            error("a", "no z", "h(z, 1)"),
        ];
        let (_, new) = split(now, &known);
        assert_eq!(Vec::from_iter(new.iter().map(|it| it.source.as_str())), ["k(x)"]);
    }

    #[test]
    fn with_no_earlier_errors_a_change_answers_for_its_lines_and_its_names() {
        let mut touched = Touched::default();
        touched.add("a".as_ref(), "fn total(a) {\nold(1)", "fn total(a, b) {\nold(1)");
        assert!(touched.may_have_caused(&error("b", "2 arguments", "total(1)")));
        assert!(!touched.may_have_caused(&error("a", "no such function", "old(1)")));
    }
}
