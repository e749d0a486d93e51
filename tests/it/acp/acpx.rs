//! `acpx`, a client for the command line that is built on an older SDK.

use serde_json::json;

use super::editor::{done, write};
use super::{packages, unreviewed};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::world::{Ran, World, assert_has, assert_lacks, binary};

fn acpx(world: &World, arguments: &[&str]) -> Ran {
    let mut command = world.program(packages().join(".bin/acpx"));
    command.arg("--agent").arg(format!("'{}' acp", binary().display())).args(arguments);
    command.output().unwrap().into()
}

#[test]
fn acpx_runs_a_turn_and_its_policy_answers_the_questions() {
    let mut world = unreviewed();
    world.write("~/private/diary.txt", "made-up diary");
    let reading = || Step::call("read_file", json!({"path": "~/private/diary.txt"}));
    let server = ModelServer::start(Api::Chat, vec![write("a.txt", "a\n"), reading(), done()]);
    server.attach(&mut world);
    let shown = acpx(&world, &["--approve-reads", "exec", "go"]).stdout;
    assert_has(&shown, "write a.txt");
    assert_has(&shown, "Done.");
    assert_eq!(world.read("a.txt"), "a\n");
    assert_has(&server.last_request(), "the user denied");
    assert_lacks(&server.last_request(), "made-up diary");

    server.replace(vec![reading(), done()]);
    acpx(&world, &["--approve-all", "exec", "go"]).ok();
    assert_has(&server.last_request(), "made-up diary");
}

/// It starts Backstay anew for a prompt, and loads the session that it was given before any turn.
#[test]
fn acpx_keeps_a_session_from_one_prompt_to_the_next() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, vec![Step::text("First."), Step::text("Second.")]);
    server.attach(&mut world);
    acpx(&world, &["sessions", "new"]).ok();
    assert_has(&acpx(&world, &["--ttl", "1", "prompt", "one"]).ok(), "First.");
    assert_has(&acpx(&world, &["--ttl", "1", "prompt", "two"]).ok(), "Second.");
    assert_has(&server.last_request(), "First.");
    acpx(&world, &["sessions", "close"]).ok();
}
