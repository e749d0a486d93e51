//! The shell's folder and variables, as they change along a line.

use std::path::PathBuf;
use std::sync::Arc;

use super::Folders;
use super::arguments::Arguments;
use super::word::{Form, Known, Word};

const MAX_FOLDERS: usize = 32;
const MAX_PATH: usize = 1024;
const MAX_KNOWN: usize = 64;

#[derive(Clone, Default)]
pub struct Shell {
    pub folders: Arc<Folders>,
    pub known: Arc<Known>,
    /// Where `cd -` or `popd` leads.
    previous: Option<PathBuf>,
}

impl Shell {
    /// Takes in what a command does to the shell itself.
    pub fn run(&mut self, name: &str, words: &[Word], is_one_chain: bool) {
        match name {
            "cd" | "pushd" => {
                let home = Word::new("~", Form::Plain);
                let arguments = Arguments::with_valued(words, "");
                match arguments.operands.first().unwrap_or(&home) {
                    word if word.text == "-" => self.go_back(is_one_chain),
                    word => self.enter(word, is_one_chain),
                }
            }
            "popd" => self.go_back(is_one_chain),
            "eval" | "source" | "." => self.forget(|_| true),
            "read" | "unset" | "mapfile" | "readarray" | "getopts" | "printf" | "let" => {
                self.forget(|known| words.iter().any(|word| word.text.starts_with(known)))
            }
            _ => {}
        }
    }

    /// Unless all that follows waits on it, a `cd` may fail and the line go on.
    pub fn enter(&mut self, word: &Word, is_sure: bool) {
        let moved = |folder: &Option<PathBuf>| {
            let path = word.path_from(folder.as_deref());
            path.filter(|path| path.as_os_str().len() < MAX_PATH && word.form != Form::Below)
        };
        let likely = moved(&self.folders.likely).filter(|_| word.form != Form::Glob);
        self.settle(likely, self.folders.possible.iter().map(moved).collect(), is_sure);
    }

    fn go_back(&mut self, is_sure: bool) {
        let previous = self.previous.take();
        self.settle(previous.clone(), vec![previous], is_sure);
        self.previous = None;
    }

    fn settle(&mut self, likely: Option<PathBuf>, mut possible: Vec<Option<PathBuf>>, sure: bool) {
        if !sure {
            possible.extend(self.folders.possible.iter().cloned());
        }
        possible.sort();
        possible.dedup();
        if possible.len() > MAX_FOLDERS {
            possible = vec![None];
        }
        self.previous = self.folders.likely.clone();
        self.folders = Arc::new(Folders { likely, possible });
    }

    /// An assignment that may not happen leaves an earlier value in doubt.
    pub fn assign(&mut self, name: &str, value: Word, is_sure: bool) {
        // `$PWD` means the folder of that moment.
        let is_anchored = value.text != "." && !value.text.starts_with("./");
        let holds =
            is_anchored && (is_sure || self.known.get(name).is_none_or(|old| *old == value));
        if self.known.len() < MAX_KNOWN || self.known.contains_key(name) {
            let value = if holds { value } else { Word::unknown() };
            Arc::make_mut(&mut self.known).insert(name.to_owned(), value);
        }
    }

    pub fn forget(&mut self, which: impl Fn(&str) -> bool) {
        for (name, value) in Arc::make_mut(&mut self.known) {
            if which(name) {
                *value = Word::unknown();
            }
        }
    }

    /// After a branch or a loop, whatever it changed is in doubt.
    pub fn doubt_since(&mut self, before: &Self) {
        if self.folders.likely != before.folders.likely {
            self.settle(None, before.folders.possible.clone(), false);
        }
        let now = self.known.clone();
        self.forget(|name| before.known.get(name) != now.get(name));
    }
}
