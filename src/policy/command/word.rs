//! A word's value, as far as the line itself tells it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::policy::names::is_too_deep;

const MAX_BRACED: usize = 64;
/// Keeps `a=$a$a`, over and over, from filling the memory.
const MAX_EXPANDED: usize = 4096;

/// A word after expansion. The home folder is written `~`, and the shell's own folder `.`.
#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    pub text: String,
    pub form: Form,
}

/// How much of a word is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Glob,
    /// Whatever `find` finds below the text.
    Below,
    /// Somewhere in `/tmp` or `$SCRATCH`.
    Temporary,
    /// The text is only its start.
    Unknown,
    /// The text is only its start, and the rest holds a command's output.
    Output,
}

/// The variables to which the line has given values.
pub type Known = BTreeMap<String, Word>;

impl Word {
    pub fn new(text: impl Into<String>, form: Form) -> Self {
        Self { text: text.into(), form }
    }

    pub fn unknown() -> Self {
        Self::new("", Form::Unknown)
    }

    /// The whole word, with its wildcards if it has any.
    pub fn known(&self) -> Option<&str> {
        matches!(self.form, Form::Plain | Form::Glob).then_some(&self.text)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.form, Form::Unknown | Form::Output)
    }

    /// The end of this word, as a word.
    pub fn part(&self, text: &str) -> Self {
        Self::new(text, self.form)
    }

    /// Where it leads from `folder`, which may itself be relative or start with `~`.
    pub fn path_from(&self, folder: Option<&Path>) -> Option<PathBuf> {
        match self.form {
            Form::Unknown | Form::Output => None,
            _ if is_too_deep(&self.text) => None,
            Form::Temporary => Some(PathBuf::from(&self.text)),
            _ if self.text.starts_with(['/', '~']) => Some(PathBuf::from(&self.text)),
            _ => Some(folder?.join(&self.text)),
        }
    }

    /// The words that the shell makes of this source.
    pub fn expand(source: &str, known: &Known) -> Vec<Self> {
        let mut done = Vec::new();
        let mut pending = vec![source.to_owned()];
        while let Some(source) = pending.pop() {
            match braces(&source).filter(|_| source.len() < MAX_EXPANDED) {
                Some(choices) => pending.extend(choices.rev()),
                None => done.push(Self::read(&source, known)),
            }
            if done.len() + pending.len() > MAX_BRACED {
                return vec![Self::unknown()];
            }
        }
        done
    }

    pub fn read(source: &str, known: &Known) -> Self {
        let mut word = Self::new("", Form::Plain);
        let mut rest = source;
        let mut quoted = false;
        while let Some(next) = rest.chars().next() {
            let here = rest;
            rest = &rest[next.len_utf8()..];
            match next {
                '"' => quoted = !quoted,
                '\'' if !quoted => {
                    let (inside, after) = rest.split_once('\'').unwrap_or((rest, ""));
                    word.push(inside);
                    rest = after;
                }
                '\\' => match rest.chars().next() {
                    Some(escaped) if !quoted || "$`\"\\\n".contains(escaped) => {
                        let (escaped, after) = rest.split_at(escaped.len_utf8());
                        word.push(escaped.trim_matches('\n'));
                        rest = after;
                    }
                    _ => word.push("\\"),
                },
                '~' if !quoted && here.len() == source.len() => {
                    if !(rest.is_empty() || rest.starts_with('/')) {
                        return Self::unknown();
                    }
                    word.text.push('~');
                }
                '$' if rest.is_empty() || rest.starts_with([' ', '/']) => word.push("$"),
                '$' if quoted && rest.starts_with('"') => word.push("$"),
                '<' | '>' if !quoted && rest.starts_with('(') => {
                    return Self::new("/dev/fd/63", Form::Plain);
                }
                '$' | '`' => {
                    match expansion(here, known).filter(|(it, _)| word.takes(it, quoted)) {
                        Some((value, after)) => {
                            word.text.push_str(&value.text);
                            word.form =
                                if word.form == Form::Plain { value.form } else { word.form };
                            rest = after;
                        }
                        None => return word.cut_at(here),
                    }
                }
                _ => {
                    let is_range = next == '{' && rest.contains("..") && rest.contains('}');
                    if !quoted && word.form == Form::Plain && ("*?[".contains(next) || is_range) {
                        word.form = Form::Glob;
                    }
                    word.push(&here[..next.len_utf8()]);
                }
            }
        }
        if word.form == Form::Temporary && word.text.contains("..") {
            Self::unknown()
        } else {
            word
        }
    }

    fn push(&mut self, text: &str) {
        // A quoted tilde is a name like any other.
        if self.text.is_empty() && text.starts_with('~') {
            self.text.push_str("./");
        }
        self.text.push_str(text);
    }

    fn takes(&self, value: &Self, quoted: bool) -> bool {
        let splits = !quoted && value.text.contains([' ', '\t', '\n', '*', '?', '[']);
        !(splits || value.is_unknown() || self.text.len() + value.text.len() > MAX_EXPANDED)
            && (self.text.is_empty() || value.form == Form::Plain)
    }

    fn cut_at(self, rest: &str) -> Self {
        let is_temporary = self.form == Form::Temporary || self.text.starts_with("/tmp/");
        let form = if is_temporary && !rest.contains("..") && !self.text.contains("..") {
            Form::Temporary
        } else if rest.contains("$(") || rest.contains('`') {
            Form::Output
        } else {
            Form::Unknown
        };
        Self { form, ..self }
    }
}

/// The value of the expansion with which `source` starts, and what follows it.
fn expansion<'a>(source: &'a str, known: &Known) -> Option<(Word, &'a str)> {
    let substituted = (source.strip_prefix("$(").and_then(|rest| rest.split_once(')')))
        .or_else(|| source.strip_prefix('`')?.split_once('`'));
    if let Some((command, after)) = substituted {
        let value = match command.split_whitespace().next()? {
            "pwd" if command.trim() == "pwd" => Word::new(".", Form::Plain),
            "mktemp" if !command.contains('(') => Word::new("/tmp/tmp", Form::Temporary),
            _ => return None,
        };
        return Some((value, after));
    }
    let rest = source.strip_prefix('$')?;
    let (name, after) = match rest.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => rest.split_at(
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()),
        ),
    };
    let value = match name {
        _ if known.contains_key(name) => known[name].clone(),
        "HOME" => Word::new("~", Form::Plain),
        "PWD" => Word::new(".", Form::Plain),
        "SCRATCH" => Word::new("$SCRATCH", Form::Temporary),
        "TMPDIR" | "TMPDIR:-/tmp" => Word::new("/tmp", Form::Temporary),
        _ => return None,
    };
    Some((value, after))
}

/// The sources that the first unquoted `{a,b}` stands for.
fn braces(source: &str) -> Option<impl DoubleEndedIterator<Item = String>> {
    let mut quote = None;
    let mut open = None;
    let mut previous = ' ';
    for (at, next) in source.char_indices() {
        match (quote, next) {
            _ if previous == '\\' => {}
            (None, '\'' | '"') => (quote, open) = (Some(next), None),
            (Some(mark), _) if mark == next => quote = None,
            (None, '(' | '`') => return None,
            (None, '{') => open = (previous != '$').then_some(at),
            (None, '}') => {
                if let Some(open) = open.take().filter(|open| source[*open..at].contains(',')) {
                    let before = &source[..open];
                    let after = &source[at + 1..];
                    let choices = source[open + 1..at].split(',');
                    return Some(choices.map(move |choice| format!("{before}{choice}{after}")));
                }
            }
            _ => {}
        }
        previous = next;
    }
    None
}
