//! The user's commands after an edit and at the end of a turn.

use serde_json::json;

use super::{PLANTED, last_request};
use crate::support::server::Step;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

fn write(path: &str, content: &str) -> Step {
    Step::call("write_file", json!({"path": path, "content": content}))
}

#[test]
fn a_hook_after_an_edit_is_contained_and_part_of_the_turn() {
    let mut world = World::new();
    world.write(".env", "made-up-value");
    world.write("sub/kept.txt", "tidy\n");
    world.configure(
        r#"[[hooks.after_edit]]
        command = 'sed -i s/messy/tidy/ "$@"; echo "${PLANTED:-clean}" > seen; cat .env >> seen; ! touch ~/escaped'
        paths = ["*.txt"]"#,
    );
    let before = world.listing(".");
    let mut user = User::start(&mut world);
    let edits = write("it's $(a).txt", "messy\n")
        .and_call("write_file", json!({"path": "b.md", "content": "messy"}));
    let screen = user.turn("go", vec![Step::shell("cd sub; export PLANTED=1"), edits]);
    assert_has(&screen, "hook: sed -i");
    assert_eq!(world.outside("cat it* b.md seen").ok(), "tidy\nmessyclean\n");
    assert!(!world.path("~/escaped").exists());
    assert_has(&last_request(&user.server), "It changed: it's $(a).txt, seen");
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.listing("."), before);

    user.turn("again", vec![write("c.md", "")]);
    assert!(!world.path("seen").exists());
}

#[test]
fn a_failure_at_the_turns_end_sends_the_model_back_but_not_for_ever() {
    let mut world = World::new();
    world.write("token", format!("ghp_{}\n", "a1B2c3".repeat(6)));
    world.configure(
        "hooks.turn_end = [{ command = 'test -e fixed || { cat token; echo lint-$((6*7)); false; }' },
            { command = 'echo done >> ~/notified', outside = true }]",
    );
    let mut user = User::start(&mut world);
    assert_has(&user.turn("go", vec![Step::text("one"), Step::text("two")]), "has failed 3 times");
    assert_eq!(user.server.requests().len(), 3);
    let sent = last_request(&user.server);
    assert_eq!(sent.matches("lint-42").count(), 2, "{sent}");
    assert_lacks(&sent, "a1B2c3");
    assert_eq!(world.read("~/notified"), "done\n");

    user.turn("fix it", vec![Step::text("not yet"), write("fixed", "")]);
    assert_eq!(world.read("~/notified"), "done\ndone\n");
}

#[test]
fn a_hooks_output_is_screened_and_then_one_outside_asks() {
    let mut world = World::new();
    world.configure(
        r#"hooks.after_edit = [{ command = 'cat "$@"; false' }]
        hooks.turn_end = [{ command = 'touch ~/notified', outside = true }]"#,
    );
    let mut user = User::start(&mut world);
    user.begin(write("a", PLANTED));
    assert_has(&user.terminal.wait_for_dialog(), "hook: touch ~/notified");
    user.terminal.send("n");
    user.result();
    assert_has(&last_request(&user.server), "Backstay found a possible prompt injection");
    assert!(!world.path("~/notified").exists());
}
