//! A *check* is a test, a build or a linter. This finds the checks in a shell line, and `files`
//! tells code from other files, and tests from code. A turn's receipt rests on both.
//!
//! A line's exit status says nothing of a check inside it, as in `pytest | tail`. So each check's
//! place is noted, and the shell tool puts a word before it that records its own status.

pub mod files;

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use tree_sitter::Node;

use super::command::{self, Command, Line};
use super::matching::{fits_wildcard, pattern};
use crate::protocol::CheckKind;

/// A line with more has the rest go unrecorded.
const MAX_IN_LINE: usize = 32;
/// With one of these on each side of a check, the check ran on files that nobody has a record of.
const FILE_MOVERS: [&str; 6] = ["git", "sed", "perl", "cp", "mv", "patch"];

#[derive(Deserialize)]
struct Table {
    runners: Vec<String>,
    takes_value: Vec<String>,
    never: Vec<String>,
    idle: Vec<String>,
    test: Vec<String>,
    lint: Vec<String>,
    build: Vec<String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/checks.toml")).expect("the built-in table parses")
});

/// A check as a line has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Found {
    /// As it is written, with its variables and wrappers, and without its redirections.
    pub command: String,
    pub kind: CheckKind,
    /// Where its program's name starts in the line.
    pub at: usize,
    /// Whether the line may change files after it.
    pub has_writer_after: bool,
}

/// A check that has run to its end.
#[derive(Debug, Clone)]
pub struct RanCheck {
    pub command: String,
    pub kind: CheckKind,
    pub folder: PathBuf,
    pub passed: bool,
    pub has_writer_after: bool,
    /// In nanoseconds, by the clock of the files' times, where the shell could tell it.
    pub ended_at: Option<i64>,
}

/// `line` is `script`, read. `own` are the user's patterns, which count as tests.
pub fn find(script: &str, line: &Line, own: &[String]) -> Vec<Found> {
    let is_check = |command: &Command| kind_of(command, own).is_some();
    let tree = line.commands.iter().any(is_check).then(|| command::parse(script)).flatten();
    let Some(tree) = tree.filter(|_| !line.is_partial) else { return Vec::new() };
    let mut parts = Vec::new();
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        // `$!` must stay the id of the program itself, and a function can be exported to a shell that lacks ours.
        let is_detached = node.next_sibling().is_some_and(|next| next.kind() == "&");
        if is_detached || node.kind() == "function_definition" {
            continue;
        }
        parts.extend(
            (node.kind() == "command").then(|| (node, Line::read(&script[node.byte_range()]))),
        );
        pending.extend(node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev());
    }
    let writes = |(_, part): &(Node, Line)| {
        !part.is_plainly_read_only() && !part.commands.iter().all(|it| it.name() == "echo")
    };
    let moves = |part: &(Node, Line)| {
        writes(part) && part.1.commands.iter().any(|it| FILE_MOVERS.contains(&it.name()))
    };
    let first_mover = parts.iter().position(moves);
    let last_mover = parts.iter().rposition(moves);
    let last_writer = parts.iter().rposition(writes);
    let first_check = line.commands.iter().position(is_check).unwrap_or_default();
    let is_redirected_after =
        line.commands[first_check + 1..].iter().any(|it| !it.writes.is_empty());
    let found = parts.iter().enumerate().filter_map(|(number, (node, part))| {
        // The status of `bash -c 'pytest | tail'` is not pytest's.
        let is_own_status = part.is_single()
            || kind_of(part.commands.last()?, own).is_some()
                && !part.commands.iter().any(|it| it.is_unwrapped);
        let is_negated = part.commands.len() > 1 && script[node.byte_range()].contains("! ");
        let kind = kind_of(part.commands.last().filter(|_| is_own_status && !is_negated)?, own)?;
        let is_detour = first_mover.is_some_and(|it| it < number) && last_mover > Some(number);
        let mut name = node.child_by_field_name("name").filter(|_| !is_detour)?;
        if &script[name.byte_range()] == "time" {
            let mut later =
                std::iter::successors(name.next_named_sibling(), Node::next_named_sibling);
            let is_program = |it: &Node| {
                let word = &script[it.byte_range()];
                !word.starts_with('-') && !word.contains('=')
            };
            name = later.find(is_program)?;
        }
        Some(Found {
            command: script[node.byte_range()].to_owned(),
            kind,
            at: name.start_byte(),
            has_writer_after: last_writer > Some(number) || is_redirected_after,
        })
    });
    found.take(MAX_IN_LINE).collect()
}

/// Whether a test runner says that it found nothing to run, as most do with a status of 0. A filter such as
/// `tail` can leave only the last of cargo's suites, which is often empty.
pub fn found_no_test(output: &str, is_filtered: bool) -> bool {
    static NONE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?m-u)^(?:running 0 tests|# tests 0$| *0 passing)|\[no test(?: file|s to run)|No tests (?:were )?found",
        )
    });
    static SOME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?m-u)^(?:Ran|running|# tests) [1-9]|\b[1-9]\d* pass|^ok [ -~\t]*(?:s|cached\))$")
    });
    (output.contains("\nRan 0 tests in") || (!is_filtered && NONE.is_match(output)))
        && !SOME.is_match(output)
}

fn kind_of(command: &Command, own: &[String]) -> Option<CheckKind> {
    let table = &*TABLE;
    let is_named = |list: &[String], word: &str| list.iter().any(|it| it == word);
    let mut options = Vec::new();
    let mut plain = Vec::new();
    let mut words = command.words.iter().map(|word| word.text.as_str());
    while let Some(word) = words.next() {
        if is_named(&table.never, word) {
            return None;
        } else if !word.starts_with(['-', '+']) {
            // `make -j 4` and `make CC=clang` name no target.
            plain.extend((!word.contains('=') && word.parse::<u32>().is_err()).then_some(word));
        } else if is_named(&table.takes_value, word) {
            words.next();
        } else {
            options.push(word);
        }
    }
    let kinds = [
        (own, CheckKind::Test),
        (&table.test, CheckKind::Test),
        (&table.lint, CheckKind::Lint),
        (&table.build, CheckKind::Build),
    ];
    let mut rest = plain.as_slice();
    loop {
        let fits = |pattern: &String| after(pattern, rest, &options);
        if table.idle.iter().any(|it| fits(it).is_some()) {
            return None;
        }
        if let Some((_, kind)) =
            kinds.iter().find(|(patterns, _)| patterns.iter().any(|it| fits(it).is_some()))
        {
            return Some(*kind);
        }
        rest = table.runners.iter().find_map(fits)?;
    }
}

/// The words that follow the pattern's, if it fits.
fn after<'a, 'b>(
    pattern: &str,
    mut words: &'a [&'b str],
    options: &[&str],
) -> Option<&'a [&'b str]> {
    for (number, wanted) in pattern.split_whitespace().enumerate() {
        if wanted == "$" || wanted.starts_with('-') {
            (options.contains(&wanted) || (wanted == "$" && words.is_empty())).then_some(())?;
            continue;
        }
        let (word, rest) = words.split_first()?;
        let wanted = wanted.trim_start_matches("./");
        let is_program = number == 0 && !wanted.contains('/');
        let word =
            if is_program { word.rsplit('/').next()? } else { word.trim_start_matches("./") };
        fits_wildcard(wanted, word).then_some(())?;
        words = rest;
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(script: &str) -> Vec<Found> {
        find(script, &Line::read(script), &["./ci/run".to_owned()])
    }

    #[test]
    fn checks_are_found_behind_runners_wrappers_and_pipes() {
        use CheckKind::{Build, Lint, Test};
        for (script, command, kind) in [
            ("cargo +nightly test -q 2>&1 | tail -5", "cargo +nightly test -q", Test),
            (
                "cd web && CI=1 timeout 60 npm --prefix a test || true",
                "CI=1 timeout 60 npm --prefix a test",
                Test,
            ),
            (
                "uv run --with pytest python -m pytest -x",
                "uv run --with pytest python -m pytest -x",
                Test,
            ),
            (
                ".venv/bin/python3.12 tests/test_cart.py",
                ".venv/bin/python3.12 tests/test_cart.py",
                Test,
            ),
            ("pytest $(git diff --name-only)", "pytest $(git diff --name-only)", Test),
            ("bash -c 'go test ./...'", "bash -c 'go test ./...'", Test),
            ("bash test.sh > log", "bash test.sh", Test),
            ("ci/run", "ci/run", Test),
            ("yarn eslint .", "yarn eslint .", Lint),
            ("make -j 4 -C src", "make -j 4 -C src", Build),
            ("time npx tsc --noEmit", "time npx tsc --noEmit", Build),
        ] {
            let all: Vec<_> = found(script).into_iter().map(|it| (it.command, it.kind)).collect();
            assert_eq!(all, [(command.to_owned(), kind)], "{script}");
        }
    }

    #[test]
    fn what_proves_nothing_is_no_check() {
        for script in [
            "echo pytest; cat test.sh",
            "pip install pytest && npm install test",
            "pytest --collect-only; cargo test --no-run; tsc --version",
            "make clean; cargo fmt; python app.py",
            "bash -c 'pytest | tail'",
            "pytest &",
            "make -n test; gcc -v; ctest -N; go test -c; bash -c '! pytest'",
            "t() { pytest; }; export -f t",
            "git stash && pytest; git stash pop",
        ] {
            assert_eq!(found(script), [], "{script}");
        }
    }

    #[test]
    fn the_recording_word_goes_straight_before_the_program() {
        for script in ["time -p CI=1 pytest | tail", "A=1 pytest; true"] {
            assert!(script[found(script)[0].at..].starts_with("pytest"), "{script}");
        }
    }

    #[test]
    fn a_run_of_no_test_is_told_from_one_with_an_empty_suite() {
        for (output, is_filtered, is_none) in [
            ("---\nRan 0 tests in 0.000s\n\nOK", true, true),
            ("running 0 tests\ntest result: ok. 0 passed; 9 filtered out", false, true),
            ("running 0 tests\ntest result: ok. 0 passed", true, false),
            ("running 3 tests\nrunning 0 tests", false, false),
            ("ok  \tshop\t0.002s [no tests to run]", false, true),
            ("?   \tcmd\t[no test files]\nok  \tshop\t(cached)", false, false),
        ] {
            assert_eq!(found_no_test(output, is_filtered), is_none, "{output}");
        }
    }

    #[test]
    fn a_change_after_a_check_is_told_from_one_before_it() {
        for (script, has_writer_after) in [
            ("sed -i s/a/b/ a.py && pytest | tail; echo \"rc=$?\"", false),
            ("pytest && make lint", true),
            ("pytest; echo x > a.py; bash -n a.sh", true),
            ("pytest; sed -i s/a/b/ a.py", true),
            ("pytest && echo x > a.py", true),
        ] {
            assert_eq!(found(script)[0].has_writer_after, has_writer_after, "{script}");
        }
    }
}
