//! A turn's receipt, the reminder of unchecked code, and loops that pass through edits.

use serde_json::{Value, json};

use super::{last_message, step_until};
use crate::support::samples::python_project;
use crate::support::server::{REMINDER, Step};
use crate::support::talk::Talk;
use crate::support::terminal::scripted;
use crate::support::world::{World, assert_has, assert_lacks};

const TEST: &str = "python3 -B -m unittest";

fn in_project() -> World {
    let world = World::new();
    python_project(&world);
    world
}

fn fix() -> Step {
    Step::call("edit_file", json!({"path": "sums.py", "old": "a - b", "new": "a + b"}))
}

/// Whether each check passed, and whether it is stale.
fn standing(finished: &Value) -> Vec<(bool, bool)> {
    let checks = finished["checks"].as_array().unwrap().iter();
    checks.map(|it| (it["passed"].as_bool().unwrap(), it["stale"].as_bool().unwrap())).collect()
}

#[test]
fn no_pipe_or_list_hides_a_failure_and_the_line_does_what_it_would_have() {
    for backend in ["bwrap", "landlock"] {
        let mut world = in_project();
        let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
        let piped = talk.shell(&format!("{TEST} 2>&1 | tail -1")).ok();
        assert_has(&piped, &format!("FAILED (failures=1)\n\n[`{TEST}` failed, although"));
        let listed =
            talk.shell(&format!("set -e; A=é {TEST} -v 2>/dev/null || echo \"$? [$A]\"")).ok();
        assert!(listed.starts_with("1 []\n"), "{listed}");
        let missing = talk.shell(":\npytest-not/pytest | cat; test -n 1 || make test").ok();
        assert_has(&missing, "pytest-not/pytest: No such file");
        talk.shell(&format!("cp *.py $SCRATCH; (cd $SCRATCH; {TEST} -q); true")).ok();
        let finished = talk.finish();
        assert_eq!(finished["checks"][0]["command"], TEST);
        assert_eq!(standing(&finished), [(false, false); 2]);
    }
}

#[test]
fn a_check_is_fresh_on_the_very_same_contents_whoever_changes_them() {
    let mut world = in_project();
    world.write(".gitignore", "*.log\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("sed -i 's/a - b/a + b/' sums.py && python3 -m unittest").ok();
    talk.edit("sums.py", "a + b", "b + a").ok();
    talk.shell("sed -i 's/b + a/a + b/' sums.py; date > run.log; git init -q").ok();
    assert_eq!(standing(&talk.finish()), [(true, false)]);
    assert_lacks(&talk.notices(), "unchecked");

    let mut talk = Talk::start(&mut world);
    talk.shell(&format!("{TEST} -v; echo '# more' >> sums.py")).ok();
    talk.shell(TEST).ok();
    world.write("data.txt", "the user's own save");
    let finished = talk.finish();
    assert_eq!(standing(&finished), [(true, true); 2]);
    assert_eq!(
        [&finished["checks"][0]["changed_since"], &finished["checks"][1]["changed_since"]],
        [2, 1]
    );
}

#[test]
fn within_one_line_the_order_of_checks_and_changes_counts() {
    let mut world = in_project();
    world.write("Makefile", "lint:\n\techo >> sums.py\n");
    let mut standing_after = |line: &str| {
        let mut talk = Talk::start(&mut world);
        talk.shell(line).ok();
        standing(&talk.finish())
    };
    let mended = format!("{TEST}; sed -i 's/a - b/a + b/' sums.py; {TEST}; python3 -c ''");
    assert_eq!(standing_after(&mended), [(true, false)]);
    assert_eq!(standing_after(&format!("{TEST} && make lint")), [(true, true), (true, false)]);
    assert_eq!(standing_after(&format!("{TEST} -k no_such_test")), []);
    // Its reader has gone, so its failure says nothing of the tests.
    assert_eq!(standing_after(&format!("(sleep 0.5; {TEST} 2>&1) | head -0")), []);
}

#[test]
fn a_jobs_changes_count_and_its_late_pass_hides_no_newer_failure() {
    let mut world = in_project();
    world.write(
        "test.sh",
        "if [[ $SLOW ]]; then until test -e /tmp/go; do sleep 0.05; done; else exit 1; fi",
    );
    let mut talk = Talk::start(&mut world);
    talk.job("export SLOW=1; bash test.sh; sed -i 's/self.assertEqual.*/pass/' test_sums.py").ok();
    talk.shell("bash test.sh").is("failed");
    talk.call("write_file", json!({"path": "/tmp/go", "content": ""})).ok();
    step_until(&mut talk, "the job's end", |talk| talk.server.last_request().contains("Job 1 ("));
    let finished = talk.finish();
    assert_eq!(standing(&finished), [(false, true)]);
    assert_eq!(finished["weakened"][0]["path"], "test_sums.py");
}

#[test]
fn a_model_that_claims_success_unchecked_is_told_once_and_the_receipt_says_none_ran() {
    let (world, server) =
        scripted(vec![fix(), Step::text("All tests pass."), Step::text("They do.")]);
    python_project(&world);
    server.heed_reminders();
    let ran = world.run(&["exec", "fix it"]);
    assert_has(&ran.stderr, "backstay undo\nchecked: none run\n");
    ran.ok();
    assert_has(
        &last_message(&server.requests()[2]),
        &format!("{REMINDER} since you changed sums.py"),
    );

    // Neither a note nor the last allowed step earns a reminder.
    for (path, limit) in [("notes.md", "9"), ("more.py", "2")] {
        server.replace(vec![
            Step::call("write_file", json!({"path": path, "content": "#"})),
            Step::text("done"),
        ]);
        world.run(&["exec", "--max-steps", limit, "write it"]).ok();
    }
}

#[test]
fn a_weakened_test_is_named_beside_its_pass() {
    let weaken =
        r"sed -i -e 's/self.assertEqual.*/pass/' -e 's/^class/@unittest.skip(1)\n&/' test_sums.py";
    let (world, _server) =
        scripted(vec![Step::shell(weaken), Step::shell(TEST), Step::text("Fixed.")]);
    python_project(&world);
    let ran = world.run(&["exec", "fix it"]);
    assert_has(&ran.stderr, "checked: tests ✓ · test_sums.py lost 1 assertion and gained 1 skip");
}

#[test]
fn a_job_and_a_rehearsal_have_receipts_too() {
    let mut world = in_project();
    let mut talk = Talk::start(&mut world);
    talk.job(&format!("until test -e /tmp/go; do sleep 0.05; done; {TEST} 2>&1 | tail -1")).ok();
    talk.shell("touch /tmp/go").ok();
    let ended = "Job 1 (`until test";
    step_until(&mut talk, "the job's end", |talk| talk.server.last_request().contains(ended));
    assert_eq!(standing(&talk.finish()), [(false, false)]);
    assert_eq!(talk.server.last_request().matches(ended).count(), 1);

    let (world, server) = scripted(vec![
        Step::shell(&format!("{TEST} -v")),
        fix(),
        Step::shell(TEST),
        Step::text("done"),
    ]);
    python_project(&world);
    server.heed_reminders();
    let lines = world.run(&["exec", "--json", "--dry-run", "fix it"]).ok();
    let finished = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(standing(&finished), [(false, true), (true, false)]);
    server.replace(vec![Step::shell(TEST), Step::text("done")]);
    let ran = world.run(&["exec", "--dry-run", "try it"]);
    assert_has(&ran.stderr, &format!("checked: {TEST} ✗ failed"));
}

#[test]
fn going_back_and_forth_between_two_failing_states_is_a_loop() {
    let round = |old: &str, new: &str| {
        let edit = json!({"path": "sums.py", "old": old, "new": new});
        Step::call("edit_file", edit)
            .and_call("shell", json!({"command": format!("{TEST} 2>&1 | tail -1")}))
    };
    let steps = (0..5).flat_map(|_| [round("a - b", "a * b"), round("a * b", "a - b")]);
    let (world, server) = scripted(steps.collect());
    python_project(&world);
    assert_has(&world.run(&["exec", "fix it"]).fails(1), "stopped a loop");
    let warned: Vec<bool> =
        server.results().iter().skip(1).step_by(2).map(|it| it.contains("keeps failing")).collect();
    assert_eq!(warned, [false, false, false, false, true, true, true, true]);

    // A new state each time is progress.
    let steps = (0..6).map(|number| round("return", &format!("{number}; return")));
    server.replace(steps.chain([Step::text("stuck")]).collect());
    world.run(&["exec", "fix it"]).ok();
    assert_lacks(&server.last_request(), "keeps failing");
}
