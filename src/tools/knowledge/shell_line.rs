//! Splits what was typed into arguments, and puts them into an inline command as text. One with a space
//! or the like goes through a variable: `git log $1` becomes `arg1='a; b'; git log "${arg1}"`.
//! So even where the open quote is misjudged, as in a here-document, the shell never reads an argument as code.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// As a shell would split them, but a lone apostrophe or a `#` is only text.
pub fn words_of(arguments: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""([^"]*)"(?:\s|$)|'([^']*)'(?:\s|$)|((?:\\ |\S)+)"#).expect("a test uses it")
    });
    let word = |found: Captures| match found.get(1).or(found.get(2)) {
        Some(quoted) => quoted.as_str().to_owned(),
        None => found[3].replace("\\ ", " "),
    };
    WORD.captures_iter(arguments).map(word).collect()
}

#[derive(Default)]
pub struct ShellLine {
    /// What must come before the command.
    pub assignments: String,
    count: usize,
    /// The quotes, parentheses and comment that are open, the innermost last.
    open: Vec<char>,
    previous: Option<char>,
}

impl ShellLine {
    /// Takes in the command's own text, up to the next argument.
    pub fn pass(&mut self, text: &str) {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            let previous = self.previous.replace(character);
            match (self.open.last(), character) {
                (Some('#'), '\n') | (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') => {
                    self.open.pop();
                }
                (Some('#' | '\''), _) => {}
                (_, '\\') => drop(characters.next()),
                (Some('"'), '(') if previous == Some('$') => self.open.push('('),
                (Some('"'), _) => {}
                (_, '"' | '\'' | '(') => self.open.push(character),
                (_, '#') if previous.is_none_or(char::is_whitespace) => self.open.push('#'),
                _ => {}
            }
        }
    }

    /// What stands for `value` at this place. `words` are for `$ARGUMENTS`, which outside quotes is several.
    pub fn text_for(&mut self, value: &str, words: Option<&[String]>) -> String {
        self.previous = Some('_');
        match words.filter(|_| !matches!(self.open.last(), Some('"' | '\''))) {
            Some(words) => words.iter().map(|it| self.one(it)).collect::<Vec<_>>().join(" "),
            None => self.one(value),
        }
    }

    fn one(&mut self, word: &str) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./:@+,".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.to_owned();
        }
        self.count += 1;
        let name = format!("arg{}", self.count);
        self.assignments += &format!("{name}={}; ", shlex::try_quote(word).unwrap_or_default());
        match self.open.last() {
            Some('"') => format!("${{{name}}}"),
            Some('\'') => format!("'\"${{{name}}}\"'"),
            _ => format!("\"${{{name}}}\""),
        }
    }
}
