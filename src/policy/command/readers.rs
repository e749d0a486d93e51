//! The commands that plainly change nothing, such as `ls` and `git log`. Cautious mode runs a line
//! of these with no question.

use super::word::Word;

const READERS: &[&str] = &[
    "basename",
    "cat",
    "cd",
    "cmp",
    "comm",
    "cut",
    "df",
    "diff",
    "dirname",
    "du",
    "echo",
    "false",
    "file",
    "grep",
    "head",
    "id",
    "jq",
    "ls",
    "nl",
    "od",
    "pwd",
    "readlink",
    "realpath",
    "sha256sum",
    "stat",
    "tail",
    "test",
    "tr",
    "true",
    "uname",
    "wc",
    "which",
    "whoami",
];
const GIT_READERS: &[&str] =
    &["blame", "describe", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"];
/// Programs that only read, unless one of these options is given.
const READERS_WITHOUT: &[(&str, &[&str])] = &[
    ("find", &["-delete", "-exec", "-ok", "-fprint", "-fls"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("sort", &["-o", "--o", "--co"]),
    ("tree", &["-o"]),
];

pub fn only_reads(words: &[Word]) -> bool {
    let Some(words) = words.iter().map(Word::known).collect::<Option<Vec<&str>>>() else {
        return false;
    };
    let lacks = |options: &[&str]| {
        !words.iter().any(|word| options.iter().any(|option| gives(word, option)))
    };
    match words.as_slice() {
        ["git", action, ..] => {
            GIT_READERS.contains(action) && lacks(&["--output", "--ext-diff", "--op", "-O"])
        }
        ["sed", "-n", script, files @ ..] => {
            let prints_lines = script
                .strip_suffix('p')
                .is_some_and(|range| range.bytes().all(|b| b"0123456789,$".contains(&b)));
            prints_lines && !files.iter().any(|file| file.starts_with('-'))
        }
        [program, ..] => {
            READERS.contains(program)
                || READERS_WITHOUT.iter().any(|(name, options)| name == program && lacks(options))
        }
        [] => false,
    }
}

/// A one-letter option may lie anywhere in a cluster, as in `sort -uo`.
fn gives(word: &str, option: &str) -> bool {
    let is_cluster = word.starts_with('-') && !word.starts_with("--");
    word.starts_with(option) || (is_cluster && option.len() == 2 && word.contains(&option[1..]))
}

/// Whether it is a git command that may change its repository, as `git -C lib commit` does.
pub fn changes_repository(words: &[Word]) -> bool {
    let mut words = words.iter().map(|word| word.known().unwrap_or_default());
    if words.next().is_none_or(|program| program.rsplit('/').next() != Some("git")) {
        return false;
    }
    while let Some(word) = words.next() {
        match word {
            "-C" | "-c" => drop(words.next()),
            option if option.starts_with('-') => {}
            action => return !GIT_READERS.contains(&action),
        }
    }
    false
}
