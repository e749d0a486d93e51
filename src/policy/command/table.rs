//! What `assets/programs.toml` says of a program. That file explains the fields.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde::Deserialize;

use super::arguments::Arguments;
use super::word::Word;
use crate::protocol::ExitKind;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/programs.toml"))
        .expect("the built-in table parses")
});
static BY_NAME: LazyLock<HashMap<&str, Vec<&ProgramFacts>>> = LazyLock::new(|| {
    let mut entries = HashMap::<_, Vec<_>>::new();
    for entry in &TABLE.programs {
        entry.names.iter().for_each(|name| entries.entry(name).or_default().push(entry));
    }
    entries
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    programs: Vec<ProgramFacts>,
    sockets: Vec<Socket>,
}

/// Words that a table writes with spaces between them.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "String")]
pub struct List(Vec<String>);

/// One `[[programs]]` entry: when it fits a command, and what that command then does.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProgramFacts {
    pub reason: String,
    names: List,
    when: List,
    with: List,
    unless: List,
    bare: bool,
    valued: List,
    /// Options whose value, if they have one, is the rest of their word.
    attached: List,
    pub reads: List,
    pub writes: List,
    pub skip: usize,
    pub instead: List,
    acts: Option<String>,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
    pub operands: Role,
    pub opaque_with: List,
    pub project: bool,
    pub exit: Option<ExitKind>,
    pub for_user: bool,
    pub called: List,
    pub channel: Option<String>,
}

/// What a program's operands are.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Nothing that it opens.
    #[default]
    Names,
    Read,
    Write,
    /// Files that it replaces, perhaps keeping a copy under the suffix of `-i`.
    Edit,
    Make,
    Remove,
    Copy,
    Move,
    Link,
    /// A file to read, then one to write.
    Filter,
    /// A file to write, then those to read.
    Pack,
    Repack,
    Tar,
    Dd,
    Find,
    Git,
    Fetch,
    Login,
    Transfer,
    Connect,
    Forge,
    Bucket,
    /// Another command.
    Wrap,
    /// Another command, which gets more words from the input.
    Feed,
    /// A shell line, in pieces.
    Watch,
    Shell,
    Script,
    Opaque,
}

/// One `[[sockets]]` entry: a socket that gives more than its own service, and the exit that it is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Socket {
    pub reason: String,
    /// `$` stands for the path's end.
    parts: List,
    pub exit: ExitKind,
}

impl From<String> for List {
    fn from(words: String) -> Self {
        Self(words.split_whitespace().map(str::to_owned).collect())
    }
}

impl List {
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(String::as_str)
    }

    pub fn has(&self, word: &str) -> bool {
        self.iter().any(|known| known == word)
    }
}

impl ProgramFacts {
    fn fits(&self, arguments: &Arguments) -> bool {
        // `cargo +nightly publish`
        let operands = || arguments.operands.iter().filter(|word| !word.text.starts_with('+'));
        let leads = |action: &str| {
            let mut operands = operands();
            action.split('/').all(|part| operands.next().is_some_and(|word| word.text == part))
        };
        (!self.bare || arguments.operands.is_empty())
            && (self.when.0.is_empty() || self.when.iter().any(leads))
            && (self.with.0.is_empty() || arguments.has(self.with.iter()))
            && !(arguments.has(self.unless.iter()) || self.unless.iter().any(leads))
    }

    /// Whether a script in its own little language may do more than print.
    pub fn acts(&self, script: &Word) -> bool {
        let Some(pattern) = &self.acts else { return false };
        let compiled = self.compiled.get_or_init(|| Regex::new(pattern).ok());
        script.known().zip(compiled.as_ref()).is_none_or(|(text, acts)| acts.is_match(text))
    }
}

/// The entry that fits a command, and its arguments as that program reads them.
pub fn look_up(name: &str, words: &[Word]) -> Option<(&'static ProgramFacts, Arguments)> {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let entries = BY_NAME.get(name).or_else(|| BY_NAME.get(unversioned))?;
    let takes_value = |option: &str| {
        entries
            .iter()
            .any(|it| it.valued.has(option) || it.reads.has(option) || it.writes.has(option))
    };
    let is_attached = |option: &str| entries.iter().any(|entry| entry.attached.has(option));
    let ends_at_operand = entries.iter().any(|entry| {
        use Role::{Feed, Git, Script, Shell, Watch, Wrap};
        matches!(entry.operands, Wrap | Feed | Watch | Shell | Script | Git)
    });
    let arguments = Arguments::read(words, &takes_value, &is_attached, ends_at_operand);
    entries.iter().find(|entry| entry.fits(&arguments)).map(|entry| (*entry, arguments))
}

/// What lies behind a socket, if its path tells.
pub fn socket(path: &str) -> Option<&'static Socket> {
    let path = format!("{path}$");
    TABLE.sockets.iter().find(|socket| socket.parts.iter().any(|part| path.contains(part)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_entry_has_names_a_reason_and_a_pattern_that_compiles() {
        for entry in &super::TABLE.programs {
            assert!(!entry.reason.is_empty() && !entry.names.0.is_empty(), "{entry:?}");
            assert!(entry.acts.iter().all(|acts| regex::Regex::new(acts).is_ok()), "{entry:?}");
        }
    }
}
