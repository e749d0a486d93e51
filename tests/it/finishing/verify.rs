//! `/verify` and `/review`.

use serde_json::json;

use crate::support::samples::{cargo_project, python_project};
use crate::support::server::Step;
use crate::support::terminal::scripted;
use crate::support::world::{assert_has, assert_lacks};

#[test]
fn verify_tells_a_test_that_proves_the_change_from_one_that_does_not() {
    for (test, verdict) in [
        (
            "def test_zero(self): self.assertEqual(add(0, 1), 1)",
            "**Verified:** 1 new test failed without the change to sums.py",
        ),
        (
            "def test_zero(self): self.assertEqual(add(1, 0), 1)",
            "**Not verified:** the tests fail without the change to sums.py, but so do",
        ),
    ] {
        let change = format!("sed -i 's/a - b/a + b/' sums.py; echo '    {test}' >> test_sums.py");
        let (world, server) = scripted(vec![
            Step::shell(&change),
            Step::shell("python3 -m unittest 2>&1 | tail"),
            Step::text("done"),
        ]);
        python_project(&world);
        world.run(&["exec", "fix it"]).ok();
        let files = world.listing("~/app");
        assert_has(&world.run(&["exec", "--continue", "/verify"]).ok(), verdict);
        let alone = world.run(&["exec", "--continue", "/verify python3 -m unittest -k zero"]).ok();
        assert_eq!(
            alone.contains("the tests pass without the change"),
            verdict.contains("Not"),
            "{alone}"
        );
        assert_eq!(world.listing("~/app"), files);
        assert_eq!(server.requests().len(), 3);
    }
}

#[test]
fn verify_takes_a_new_file_that_cannot_be_imported_for_a_failure() {
    let change = "cp sums.py tax.py; sed -e s/sums/tax/ -e 's/5)/-1)/' test_sums.py > test_tax.py";
    let steps = [change, "python3 -m unittest test_tax"].map(Step::shell);
    let (world, _server) = scripted(steps.into_iter().chain([Step::text("done")]).collect());
    python_project(&world);
    world.run(&["exec", "add tax"]).ok();
    assert_has(&world.run(&["exec", "--continue", "/verify"]).ok(), "the new `test_tax` fails");
}

#[test]
fn verify_keeps_a_rust_files_new_tests_and_leaves_out_its_code() {
    let code =
        "pub fn add(a: i32, b: i32) -> i32 { a + b }\npub fn double(a: i32) -> i32 { add(a, a) }\n";
    let tests = "#[cfg(test)]\nmod tests {\n#[test]\nfn doubles() { assert_eq!(super::double(2), 4); }\n}\n";
    let write = json!({"path": "src/lib.rs", "content": format!("{code}{tests}")});
    let (world, _server) = scripted(vec![
        Step::call("write_file", write),
        Step::shell("cargo test --offline"),
        Step::text("done"),
    ]);
    cargo_project(&world);
    world.configure("lsp.enabled = false");
    world.write("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a + b }\n");
    assert_has(&world.run(&["exec", "/verify"]).fails(1), "no turn's changes stand");
    world.run(&["exec", "add double"]).ok();
    assert_has(
        &world.run(&["exec", "--continue", "/verify"]).ok(),
        "**Verified:** the changed tests fail",
    );
}

#[test]
fn a_review_sees_the_change_and_not_the_talk_and_can_change_nothing() {
    let (world, server) =
        scripted(vec![Step::shell("echo new-line >> a.txt"), Step::text("my-own-excuse")]);
    world.write("a.txt", "old-line\n");
    world.write("b.txt", "");
    world.init_git();
    world.write("b.txt", "the-users-work\n");
    world.run(&["exec", "my-first-wish"]).ok();
    let write = Step::call("write_file", json!({"path": "c.txt", "content": "x"}));
    server.replace(vec![
        write.and_call("shell", json!({"command": "echo x >> a.txt"})),
        Step::text("a.txt:2 is wrong"),
    ]);
    assert_eq!(
        world.run(&["exec", "--continue", "/review mind-the-gap"]).ok(),
        "a.txt:2 is wrong\n"
    );
    let first = server.requests()[2].to_string();
    ["+new-line", "mind-the-gap"].iter().for_each(|part| assert_has(&first, part));
    ["my-first-wish", "my-own-excuse", "the-users-work", "\"write_file\""]
        .iter()
        .for_each(|part| assert_lacks(&first, part));
    assert_eq!(world.read("a.txt"), "old-line\nnew-line\n");
    assert!(!world.path("c.txt").exists());

    server.replace(vec![Step::text("fixed")]);
    world.run(&["exec", "--continue", "fix that"]).ok();
    assert_has(&server.last_request(), "a.txt:2 is wrong");

    // A new conversation has only what is uncommitted, and the user's own command of that name comes first.
    server.replace(vec![Step::text("fine"), Step::text("fine")]);
    world.run(&["exec", "/review"]).ok();
    assert_has(&server.last_request(), "+the-users-work");
    world.write("~/.claude/skills/review/SKILL.md", "---\ndescription: mine\n---\nmy-own-review");
    world.run(&["exec", "/review"]).ok();
    assert_has(&server.last_request(), "my-own-review");
}
