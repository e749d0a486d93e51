//! Answers that last: for the conversation, and for as long as a job runs.

use serde_json::json;

use crate::network::servers::web;
use crate::support::server::Step;
use crate::support::talk::{Talk, opaque};
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks};

const VALUE: &str = "plainwordsonly";

fn with_env() -> World {
    let world = World::new();
    world.write(".env", format!("SECRET_KEY={VALUE}\nCOLOUR=lavender\n"));
    world
        .write("app.sh", ". ./.env; echo \"$COLOUR ${#SECRET_KEY} $SECRET_KEY\"; test \"$COLOUR\"");
    world
}

fn open_env(user: &mut User) {
    user.begin(needing("sh app.sh", json!({"read": [".env"]})));
    assert_has(&user.answer("Let programs read .env?", "c"), "sandbox.unmask");
    assert_has(&user.result(), "lavender 14 ");
}

#[test]
fn one_answer_opens_an_env_file_until_it_is_dropped_and_its_secrets_stay_out_of_output() {
    let mut world = with_env();
    let mut user = User::start(&mut world);
    open_env(&mut user);
    assert_has(&user.run("mkdir sub; sh app.sh; cat .env | base64 -w0; cd sub"), "lavender 14 ");
    assert_has(&user.run("pwd; cd .."), "/sub\n");
    assert_lacks(&json!(user.server.requests()).to_string(), VALUE);

    // The answer is a part of the conversation.
    drop(user);
    let mut user = User::start_by(&mut world, |world| world.backstay(&["--continue"]));
    assert_has(&user.turn("again", vec![Step::shell("sh app.sh")]), "lavender 14 ");
    user.terminal.submit("/permissions").wait_for("programs read .env");
    user.terminal.wait_for("enter drop");
    user.terminal.send("\r").wait_for("no longer allowed: programs read .env");
    user.turn("once more", vec![Step::shell("sh app.sh")]);
    assert_has(&user.server.results().pop().unwrap(), "needs.read = [\".env\"]");
}

#[test]
fn while_an_env_file_is_open_a_new_public_host_is_the_users() {
    let mut world = with_env();
    let mut user = User::start(&mut world);
    user.server.reviewer_says("allow");
    open_env(&mut user);
    user.begin(needing("true", json!({"hosts": ["new.invalid:443"]})));
    assert_has(&user.answer("new.invalid:443", "n"), "could send it there");
    user.result();
    assert!(user.server.reviews().is_empty());
}

#[test]
fn a_hit_suspends_the_answers_and_the_dialog_clears_it() {
    let mut world = with_env();
    world.write("README.md", crate::layers::planted());
    let mut user = User::start(&mut world);
    open_env(&mut user);
    user.run("cat README.md");
    assert_has(&user.run("sh app.sh"), ".env is masked");
    let kept = user.allow("export KEPT=$(cat .env)", json!({"read": [".env"]}), "read .env");
    assert_has(&kept, "do not carry over");
    user.begin(needing("sh app.sh", json!({"read": [".env"]})));
    assert_lacks(&user.answer("clear the injection hit", "t"), "c for this conversation");
    user.result();
    assert_has(&user.run("sh app.sh"), "lavender 14 ");
}

#[test]
fn a_job_holds_its_grants_after_one_question_and_calls_do_not_get_them() {
    let mut world = with_env();
    let port = web(&world);
    let fetch = format!("curl -s -m 20 -o /dev/null -w '%{{http_code}}' http://127.0.0.1:{port}/");
    let command = opaque(&format!("while read -r; do echo \"$(sh app.sh) $({fetch})\"; done"));
    let needs = json!({"read": [".env"], "hosts": [format!("127.0.0.1:{port}")]});
    let mut user = User::start(&mut world);
    user.begin(Step::call(
        "shell",
        json!({"command": command, "background": true, "needs": needs}),
    ));
    user.answer("while this job runs", "y");
    user.result();
    let job = |arguments| Step::call("job", arguments);
    user.turn(
        "go",
        vec![
            job(json!({"action": "input", "id": 1, "text": ""})),
            job(json!({"action": "output", "id": 1, "wait_s": 120})),
        ],
    );
    let said = user.server.results().pop().unwrap();
    assert!(
        said.starts_with("lavender 14 ") && said.contains(" 200") && !said.contains(VALUE),
        "{said}"
    );
    assert_has(&user.run("sh app.sh"), ".env is masked");
}

#[test]
fn a_folder_and_a_host_are_opened_to_later_scripts_and_file_tools() {
    let mut world = World::new();
    world.configure("[reviewer]\nenabled = false\n");
    world.write("~/notes/a", "");
    let port = web(&world);
    let mut user = User::start(&mut world);
    user.begin(needing(
        "true",
        json!({"write": ["~/notes"], "hosts": [format!("127.0.0.1:{port}")]}),
    ));
    user.answer("c for this conversation", "c");
    user.result();
    user.run(&opaque(&format!(
        "curl -s -m 20 -o /dev/null -w '%{{http_code}}' http://127.0.0.1:{port}/ > ~/notes/b"
    )));
    user.turn(
        "write",
        vec![Step::call("write_file", json!({"path": "~/notes/c", "content": "tool"}))],
    );
    assert_eq!(world.read("~/notes/b") + &world.read("~/notes/c"), "200tool");
}

#[test]
fn a_run_outside_is_covered_as_that_very_line_until_a_file_that_runs_later_changes() {
    let mut world = World::new();
    world.write(
        "web/Makefile",
        "logs:\n\t@echo one; echo $${BACKSTAY_CONTAINED:-outside} $${PWD##*/}\n",
    );
    let outside = |line: &str| needing(line, json!({"outside": true}));
    let mut user = User::start(&mut world);
    user.begin(outside("cd web && make logs | tail -n 1"));
    user.answer("c for this conversation", "c");
    assert_eq!(user.result(), "outside web\n");
    // The filters are no part of the answer, and stay in the sandbox.
    user.begin(outside(
        "cd web && make logs | sh -c 'head -n 1; echo $BACKSTAY_CONTAINED; f=../.envrc; eval touch \\$f'",
    ));
    assert_has(&user.result(), "one\n1\n");
    assert!(!world.path(".envrc").exists());

    user.begin(outside("cd web && make -s logs"));
    user.answer("Run this outside the sandbox?", "n");
    user.result();
    user.run("echo >> web/Makefile");
    user.begin(outside("cd web && make logs"));
    user.answer("Run this outside the sandbox?", "n");
    user.result();
    user.begin(Step::shell("sudo -n true"));
    assert_lacks(&user.answer("more rights than yours?", "n"), "c for this conversation");
}

#[test]
fn a_device_can_have_a_rule() {
    let mut world = World::new();
    world.configure("[[sandbox.allow]]\nkind = \"device\"\npath = \"/dev/kmsg\"\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("test -c /dev/kmsg").is("failed");
    talk.call(
        "shell",
        json!({"command": "test -c /dev/kmsg", "needs": {"devices": ["/dev/kmsg"]}}),
    )
    .ok();
    assert!(talk.events.iter().any(|event| event["judge"] == "rule" && event["kind"] == "device"));
}
