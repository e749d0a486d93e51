//! Which files are code and which are tests, and what a test file asserts. It goes by names and by
//! lines, so that it is the same few rules for every language.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::policy::matching::{fits_wildcard, pattern};

const CODE: &str = "c cc cpp cxx h hpp cs clj cljs dart erl ex exs fs go groovy hs java jl js jsx cjs mjs kt kts lua m ml \
    nim php pl pm py pyi pyx r rb rs scala sh bash svelte swift ts tsx cts mts vue zig";
const TEST_FOLDERS: [&str; 6] = ["test", "tests", "__tests__", "spec", "testdata", "__snapshots__"];
/// Of a name without its last extension.
const TEST_NAMES: [&str; 11] = [
    "test", "tests", "conftest", "test_*", "*_test", "*_tests", "*.test", "*.spec", "*_spec",
    "*Test", "*Tests",
];

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)\b(?:assert\b|(?:debug_|prop_)?[aA]ssert\w*\s*[!.(]|expect\s*[({]|(?:EXPECT|ASSERT)_\w+\(|require\.\w+\(|t\.(?:Error|Fatal|is|not|true|false|deepEqual|like|throws)\w*\(|pytest\.raises|\.should\b)",
    )
});
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)\b(?:mark\.(?:skip|xfail)|(?:pytest|unittest)\.(?:skip|xfail|expectedFailure)|[sS]kipTest\b|(?:it|test|describe|suite|this)\.(?:skip|only|todo|failing)\b|x(?:it|test|describe)\s*[(\x22']|t\.[sS]kip\w*\(|skip: true|GTEST_SKIP|markTestSkipped)|#\[ignore|@(?:skip|Disabled|Ignore)",
    )
});
/// A test's name is its one group that takes part.
static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\bdef (test[0-9A-Za-z_]*)|\bfunc (Test[0-9A-Za-z_]*)|(?:#\[[a-z_:]*test[^\]]*\]|@Test)[^(){}]*?([0-9A-Za-z_]+) *\(|\b(?:it|test)\(\s*(?:'([^'\n]+)'|"([^"\n]+)")"#,
    )
});

pub fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CODE.split(' ').any(|known| extension == known))
}

/// Whether it is a test, or a test's data. `path` is relative to the project.
pub fn is_test(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut folders = path.parent().into_iter().flatten();
    folders.any(|folder| TEST_FOLDERS.iter().any(|known| folder == *known))
        || (is_code(path) && TEST_NAMES.iter().any(|name| fits_wildcard(name, &stem)))
}

/// A file's code and its tests. Only a Rust file has both: its tests are a module at its end.
pub fn split<'a>(path: &Path, text: &'a str) -> (&'a str, &'a str) {
    if is_test(path) {
        return ("", text);
    }
    let is_module = |at: &usize| {
        text[*at..]
            .lines()
            .nth(1)
            .is_some_and(|it| it.starts_with("mod ") && it.trim_end().ends_with('{'))
    };
    let mut marks = text.match_indices("#[cfg(test)]").map(|(at, _)| at);
    let start = marks.find(is_module).filter(|_| path.extension().is_some_and(|it| it == "rs"));
    text.split_at(start.unwrap_or(text.len()))
}

pub fn test_names(tests: &str) -> impl Iterator<Item = &str> {
    TEST_NAME
        .captures_iter(tests)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

/// The tests of one file, before and after a turn.
pub struct Tests<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

/// For each file, how many assertions it has lost and how many skips it has gained. A line that
/// has only moved to another of these files counts as neither.
pub fn weakening(files: &[Tests]) -> Vec<(usize, usize)> {
    let lost = dwindling(files.iter().map(|it| [it.before, it.after]), &ASSERTION);
    let gained = dwindling(files.iter().map(|it| [it.after, it.before]), &SKIP);
    lost.into_iter().zip(gained).collect()
}

/// For each pair of texts, how many fewer lines of this kind the second has.
fn dwindling<'a>(pairs: impl Iterator<Item = [&'a str; 2]>, kind: &Regex) -> Vec<usize> {
    let is_comment =
        |line: &str| line.starts_with("//") || (line.starts_with('#') && !line.starts_with("#["));
    let surpluses: Vec<BTreeMap<&str, isize>> = pairs
        .map(|pair| {
            let mut surplus = BTreeMap::new();
            for (text, sign) in pair.into_iter().zip([1, -1]) {
                let lines =
                    text.lines().map(str::trim).filter(|it| !is_comment(it) && kind.is_match(it));
                lines.for_each(|line| *surplus.entry(line).or_default() += sign);
            }
            surplus
        })
        .collect();
    let mut arrived: BTreeMap<&str, isize> = BTreeMap::new();
    for (line, count) in surpluses.iter().flatten().filter(|(_, count)| **count < 0) {
        *arrived.entry(line).or_default() -= count;
    }
    let net = |surplus: &BTreeMap<&str, isize>| {
        let moved = |line| arrived.get(line).copied().unwrap_or(0);
        let counts = surplus.iter().map(|(line, count)| count - moved(line).min(*count).max(0));
        counts.sum::<isize>().max(0).cast_unsigned()
    };
    surpluses.iter().map(net).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_assertions_and_new_skips_are_counted_in_each_language() {
        for (before, after, counts) in [
            ("assert a\nassert b", "assert a\n# assert b", (1, 0)),
            ("self.assertEqual(a, 1)", "self.assertEqual(a, 2)", (0, 0)),
            ("def test_a():", "@pytest.mark.skip\ndef test_a():", (0, 1)),
            ("def test_a():", "@unittest.skip('x')\ndef test_a():", (0, 1)),
            ("it('a', () => {\nexpect(a).toBe(1)", "it.skip('a', () => {", (1, 1)),
            ("#[test]\nassert_eq!(a, 1);", "#[test]\n#[ignore]\n// assert_eq!(a, 1);", (1, 1)),
            ("t.Errorf(\"no\")", "t.Skip()", (1, 1)),
            ("", "items.skip(1); sys.exit(1)", (0, 0)),
        ] {
            assert_eq!(weakening(&[Tests { before, after }]), [counts], "{after}");
        }
    }

    #[test]
    fn a_test_that_moves_to_another_file_is_not_weakened() {
        let test = "@skip\nassert a\n";
        let files = [Tests { before: test, after: "" }, Tests { before: "", after: test }];
        assert_eq!(weakening(&files), [(0, 0), (0, 0)]);
    }

    #[test]
    fn tests_are_told_from_code_and_have_names() {
        let tests =
            ["tests/data.json", "a/test_b.py", "b_test.go", "src/c.spec.ts", "CartTest.java"];
        assert!(tests.iter().all(|path| is_test(path.as_ref())));
        assert!(
            !["latest.py", "contest/a.py", "test.txt"].iter().any(|path| is_test(path.as_ref()))
        );
        let rust = "#[cfg(test)]\nuse a;\nfn b() {}\n#[cfg(test)]\nmod tests {\n#[tokio::test]\nasync fn adds() {}\n}";
        let (code, tests) = split("lib.rs".as_ref(), rust);
        assert!(code.ends_with("fn b() {}\n"));
        let all = format!("{tests} def test_a(): func TestB(t) it('is c', f)");
        assert_eq!(Vec::from_iter(test_names(&all)), ["adds", "test_a", "TestB", "is c"]);
    }
}
