//! Reads a shell line without running it. The reading saves questions and failed attempts; it is
//! the kernel that enforces.
//!
//! `Line::read` gives a flat list of commands, each with its words expanded as far as the line
//! tells, and the folder that it runs in:
//!
//! ```text
//! cd web && D=dist && timeout 5 rm -r "$D" $X
//!
//! cd web                          in .
//! timeout 5 rm -r dist UNKNOWN    in web
//! rm -r dist UNKNOWN              in web
//! ```
//!
//! Start with `walk`, which goes over tree-sitter's syntax tree. `word` expands words, `shell`
//! tracks `cd` and variables, `wrappers` finds commands within commands, and `table` says what each
//! program's arguments mean. `effects` and `deletes` work from the result.

mod arguments;
mod file_programs;
mod handles;
mod outside_line;
mod readers;
mod shell;
mod simple;
pub mod table;
mod walk;
mod word;
mod wrappers;

use std::path::PathBuf;
use std::sync::Arc;

pub use arguments::Arguments;
pub use file_programs::{DdOperand, Find, Placement};
pub use handles::Handles;
pub use outside_line::OutsideLine;
use table::ProgramFacts;
pub use walk::parse;
pub use word::{Form, Word};

const SYSTEM_FOLDERS: [&str; 5] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin"];

/// All that a shell line tells about itself.
#[derive(Debug, Default)]
pub struct Line {
    /// In the order in which they run. A wrapper comes before the command that it runs.
    pub commands: Vec<Command>,
    /// Every known word, also of redirections and assignments.
    pub words: Vec<String>,
    /// The variables that it sets, for one command or for good.
    pub assigned: Vec<(String, Word)>,
    /// What `[ -f NAME ]` and its like look for, less any quotes.
    pub tested: Vec<String>,
    /// Some of it is too large or too deep, or does not parse.
    pub is_partial: bool,
    /// It has a list, a pipe, a substitution or any other compound, at any depth.
    pub is_compound: bool,
    /// Only simple commands, joined by pipes and lists, and writing to no file.
    plain: bool,
}

/// One simple command of a line.
#[derive(Debug, Clone, Default)]
pub struct Command {
    /// The program and its arguments. Empty for the redirections of a compound.
    pub words: Vec<Word>,
    /// What the table says of it, with its arguments.
    pub known: Option<(&'static ProgramFacts, Arguments)>,
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// Those of `writes` that it empties first.
    pub truncates: Vec<Word>,
    pub input: Input,
    pub folders: Arc<Folders>,
    /// It lies in a function, or in text that does not parse, and so may never run.
    pub is_unsure: bool,
    /// The commands that it runs follow it in the line.
    pub is_unwrapped: bool,
    /// A wrapper gives it a display or bus inside the sandbox.
    pub has_own_channel: bool,
}

/// What a command gets on its standard input.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Input {
    #[default]
    Nothing,
    /// A file, or another command's output.
    Data,
    /// A here-document that needs no expansion.
    Text(Arc<str>),
    /// The names that `find` finds below these.
    Found(Vec<Word>),
}

/// Where a command runs. Paths count from where the line starts, or from `~` or `/`; `None` is a
/// folder that the line does not tell.
#[derive(Debug, Clone, PartialEq)]
pub struct Folders {
    /// Where the shell is if each `cd` worked.
    pub likely: Option<PathBuf>,
    pub possible: Vec<Option<PathBuf>>,
}

impl Default for Folders {
    fn default() -> Self {
        Self { likely: Some(".".into()), possible: vec![Some(".".into())] }
    }
}

impl Command {
    /// The program's name, without its folder.
    pub fn name(&self) -> &str {
        let program = self.words.first().and_then(Word::known).unwrap_or_default();
        program.rsplit('/').next().unwrap_or_default()
    }

    /// Its words and its here-document, without their quotes.
    pub fn text(&self) -> String {
        let mut parts: Vec<&str> = self.words.iter().map(|word| word.text.as_str()).collect();
        if let Input::Text(text) = &self.input {
            parts.push(text);
        }
        parts.join(" ")
    }

    /// Whether the table can speak for the program. A namesake in another folder can do anything.
    fn is_system_program(&self) -> bool {
        let program = self.words.first().and_then(Word::known).unwrap_or_default();
        program.rsplit_once('/').is_none_or(|(folder, _)| SYSTEM_FOLDERS.contains(&folder))
    }
}

impl Line {
    pub fn may_change_repository(&self) -> bool {
        self.commands.iter().any(|command| readers::changes_repository(&command.words))
    }

    pub fn is_plainly_read_only(&self) -> bool {
        self.plain
            && !self.commands.is_empty()
            && self.commands.iter().all(|command| readers::only_reads(&command.words))
    }

    /// One command, with nothing but wrappers and redirections around it.
    pub fn is_single(&self) -> bool {
        !(self.is_compound || self.is_partial)
    }

    /// The programs that the line names, each once.
    pub fn programs(&self) -> Vec<&str> {
        let mut programs = Vec::new();
        for name in self.commands.iter().filter_map(|command| command.words.first()?.known()) {
            if !programs.contains(&name) {
                programs.push(name);
            }
        }
        programs
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn only_plain_readers_count_as_read_only() {
        for line in [
            "ls -la src",
            "git status && git diff | head -20",
            "grep -rn 'a b' . 2>/dev/null",
            "cat a 2>&1",
            "sed -n 1,20p a",
            "find . -name '*.rs'",
            "wc -l < a",
        ] {
            assert!(Line::read(line).is_plainly_read_only(), "{line}");
        }
        for line in [
            "",
            "rm a",
            "ls > a",
            "ls >& a",
            "cat $(rm a)",
            "ls; make",
            "A=b ls",
            "find . -delete",
            "./ls",
            "ls 'a",
            "git commit",
            "git diff --output=a",
            "sed -n 1p -i a",
            "echo `id`",
            "ls() { rm a; }; ls",
            "cat <(rm a)",
            "sort -uo a a",
            "git grep -nOrm a",
            "git grep --op=rm a",
        ] {
            assert!(!Line::read(line).is_plainly_read_only(), "{line}");
        }
    }

    #[test]
    fn words_and_programs_are_found_at_any_depth() {
        let line = Line::read("(cd \"$HOME/lib\" && make) > ../log; echo $(cat 'a b'); make");
        assert_eq!(line.programs(), ["cd", "make", "cat", "echo"]);
        for word in ["~/lib", "../log", "a b"] {
            assert!(line.words.iter().any(|found| found == word), "{word}");
        }
    }
}
