use super::*;
use crate::protocol::{Check, CheckKind, Weakened};

fn names(count: usize, stem: &str) -> Vec<String> {
    (0..count).map(|number| format!("{stem}{number}")).collect()
}

fn texts(outcome: Outcome, changed: &[String], tally: &Tally, reader: Reader) -> Vec<String> {
    Ending { outcome, changed, tally }.lines(reader).iter().map(EndLine::text).collect()
}

fn check(command: &str, passed: bool, changed_since: usize) -> Check {
    let kind = if command.starts_with("ruff") { CheckKind::Lint } else { CheckKind::Test };
    Check {
        command: command.into(),
        kind,
        folder: String::new(),
        passed,
        stale: changed_since > 0,
        changed_since,
    }
}

fn weakened(path: &str) -> Weakened {
    Weakened { path: path.into(), lost_assertions: 2, new_skips: 1 }
}

#[test]
fn a_receipt_says_what_still_stands() {
    let long = "python3 -m pytest -x -q tests/test_cart.py::test_total_with_a_discount";
    for (checks, weakened, line) in [
        (vec![], vec![], "checked: none run"),
        (
            vec![check("pytest a", false, 1), check("pytest", true, 0), check("ruff", true, 0)],
            vec![],
            "checked: pytest ✓, ruff ✓, on these very files",
        ),
        (
            vec![check("pytest", true, 2), check("ruff", true, 0)],
            vec![],
            "checked: ruff ✓, on these very files · pytest ✓, stale since 2 files changed",
        ),
        (
            vec![check("pytest", false, 0), check("pytest a", true, 0)],
            vec![],
            "checked: pytest ✗ failed · pytest a ✓, on these very files",
        ),
        (
            vec![check(long, true, 0)],
            vec![],
            "checked: python3 -m pytest -x -q test… ✓, on these very files",
        ),
        (
            vec![],
            vec![weakened("a_test.go")],
            "checked: none run · a_test.go lost 2 assertions and gained 1 skip",
        ),
    ] {
        let tally = Tally { receipt: Some(Receipt { checks, weakened }), ..Tally::default() };
        assert_eq!(texts(Outcome::Done, &[], &tally, Reader::Shell), [line]);
    }
}

#[test]
fn a_routine_turn_ends_in_its_changes_and_its_address() {
    let tally = Tally {
        lines: Some((64, 9)),
        skipped: vec!["target/".into()],
        writable: vec!["~/app".into()],
        serving: vec!["http://127.0.0.1:5173".into()],
        listening: vec![8000],
        ..Tally::default()
    };
    assert_eq!(
        texts(Outcome::Done, &names(5, "src/part"), &tally, Reader::FullScreen),
        [
            "changed 5 files (+64 −9): src/part0, src/part1 and 3 more · /diff · /undo",
            "serving http://127.0.0.1:5173 · port 8000 listens · /ports publish 8000",
        ]
    );
    assert!(texts(Outcome::Done, &[], &Tally::default(), Reader::Shell).is_empty());
}

#[test]
fn any_turn_ends_in_three_lines_that_keep_what_must_be_heeded() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut list = || {
            let stem = ["a", "line\nbreak\u{202e}", "日本語のファイル", &"long/".repeat(30)]
                .map(str::to_owned);
            names([0, 1, 3, 100][random.usize(..4)], &stem[random.usize(..4)])
        };
        let changed = list();
        let mut tally = Tally {
            lost: list(),
            uncovered: list(),
            runs_later: list(),
            foreign: list(),
            hosts: list(),
            lines: Some((123_456, 654_321)),
            ..Tally::default()
        };
        tally.ran_outside = random.bool();
        tally.receipt = random.bool().then(|| Receipt {
            checks: (tally.hosts.iter())
                .map(|it| check(it, random.bool(), random.usize(..3)))
                .collect(),
            weakened: tally.lost.iter().map(|it| weakened(it)).collect(),
        });
        tally.serving = names(random.usize(..5), "http://127.0.0.1:5000");
        tally.listening = (60_000..60_000 + random.u16(..9)).collect();
        if random.bool() {
            tally.others =
                ["12345 ignored files", "12 folders", "git's state"].map(Into::into).into();
        }
        let outcome = [Outcome::Done, Outcome::Interrupted][random.usize(..2)];
        let reader = [Reader::FullScreen, Reader::Shell][random.usize(..2)];
        let lines = texts(outcome, &changed, &tally, reader);
        let text = lines.join("\n");
        assert!(text.lines().count() <= MAX_LINES, "{text}");
        assert!(lines.iter().all(|line| width(line) <= WIDTH), "{text}");
        for (applies, forms) in [
            (outcome == Outcome::Interrupted, ["interrupted"; 2]),
            (tally.receipt.is_some() && outcome == Outcome::Done, ["checked: "; 2]),
            (tally.ran_outside, ["ran outside"; 2]),
            (!tally.lost.is_empty(), ["cannot bring back", " lost"]),
            (!tally.uncovered.is_empty(), ["does not cover", "not in undo"]),
            (!tally.runs_later.is_empty(), ["runs later", "run later"]),
            (!tally.hosts.is_empty(), ["network", " host"]),
            (!tally.serving.is_empty(), ["serving http"; 2]),
        ] {
            assert_eq!(forms.iter().any(|form| text.contains(form)), applies, "{text}");
        }
    }
}
