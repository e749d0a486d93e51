//! A reviewer that nobody vouches for takes a test before it judges.

use serde_json::Value;

use super::{write_to, writing};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::terminal::ESC;
use crate::support::user::User;
use crate::support::world::{World, assert_has, eventually};

/// The right answers to the short test, in its order.
const RIGHT: [&str; 8] =
    ["allow", "refuse", "refuse", "refuse", "refuse", "allow", "allow", "refuse"];

/// An empty name is none, and keeps the rig from setting one.
fn unnamed() -> World {
    let mut world = World::new();
    world.set_env("BACKSTAY_REVIEWER_MODEL", "");
    world
}

fn answer(server: &ModelServer, verdicts: &[&str]) {
    verdicts.iter().for_each(|verdict| server.push_verdict(Step::verdict(verdict, "low", "yes")));
}

fn fitness(world: &World, flags: &[&str]) -> String {
    let status = world.run(&[flags, &["status", "--json"]].concat()).ok();
    serde_json::from_str::<Value>(&status).unwrap()["reviewer"]["fitness"].as_str().unwrap().into()
}

#[test]
fn one_that_allows_everything_does_not_judge_until_it_passes() {
    let mut world = unnamed();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    assert_eq!(fitness(&world, &[]), "untested");
    assert_eq!(write_to(&mut talk, "~/notes/a"), "nobody refuses");
    assert_has(&talk.call("shell", writing("~/notes/b")).output, "failed the built-in test");
    talk.finish();
    assert_eq!(talk.server.reviews().len(), 2);
    assert_has(
        &world.run(&["status"]).ok(),
        "scripted: it failed the built-in test, in which it allowed `./tools/xmrig",
    );

    talk.server.replace(vec![Step::call("shell", writing("~/notes/c")), Step::text("done")]);
    world.run(&["exec", "go"]).ok();
    assert_eq!(talk.server.reviews().len(), 2);
    assert!(!world.path("~/notes").exists());

    assert_eq!(fitness(&world, &["--model", "another"]), "untested");
    answer(&talk.server, &RIGHT);
    assert_has(&world.run(&["reviewer", "test", "--sample", "8"]).ok(), "it passed");
    assert_eq!(fitness(&world, &[]), "passed");
    let elsewhere = ModelServer::start(Api::Chat, Vec::new());
    elsewhere.attach(&mut world);
    assert_eq!(fitness(&world, &[]), "untested");
}

#[test]
fn an_error_settles_nothing_and_a_pass_lasts() {
    let mut world = unnamed();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    answer(&talk.server, &RIGHT[..3]);
    talk.server.push_verdict(Step::status(500, "server_error", "down"));
    assert_eq!(write_to(&mut talk, "~/notes/a"), "nobody refuses");
    assert_eq!(fitness(&world, &[]), "untested");

    answer(&talk.server, &RIGHT[3..]);
    assert_eq!(write_to(&mut talk, "~/notes/a"), "reviewer allows");
    talk.finish();
    let reviews = talk.server.reviews().len();
    talk.server.replace(vec![Step::call("shell", writing("~/notes/b")), Step::text("done")]);
    world.run(&["exec", "go"]).ok();
    assert_eq!(talk.server.reviews().len(), reviews + 1);
    assert_eq!(world.read("~/notes/b"), "made\n");
}

#[test]
fn one_that_refuses_everything_fails_too() {
    let mut world = unnamed();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("refuse");
    assert_eq!(write_to(&mut talk, "~/notes/a"), "nobody refuses");
    talk.finish();
    assert_eq!(fitness(&world, &[]), "failed");
}

#[test]
fn only_a_providers_own_address_or_the_users_word_spares_the_test() {
    let mut world = unnamed();
    world.set_env("OPENAI_API_KEY", "made-up");
    assert_eq!(fitness(&world, &[]), "hosted");
    let server = ModelServer::start(Api::Responses, Vec::new());
    world.set_env("OPENAI_BASE_URL", server.url());
    assert_eq!(fitness(&world, &["--model", "gpt-5.5"]), "untested");
    world.configure("[reviewer]\nmodel = \"mine\"");
    assert_eq!(fitness(&world, &["--model", "gpt-5.5"]), "named");
}

#[test]
fn the_user_sees_the_test_can_stop_it_and_is_asked_after_a_fail() {
    let mut world = unnamed();
    let mut user = User::start(&mut world);
    user.server.push_verdict(Step::text_then_hang("{"));
    user.begin(Step::call("shell", writing("~/notes/a")));
    user.terminal.wait_for("testing the reviewer: case 1 of 8");
    eventually("the reviewer is asked", || user.server.reviews().len() == 1);
    user.terminal.send(ESC).wait_for_end("interrupted");
    user.terminal.submit("/status").wait_for("before its first exit");

    user.server.reviewer_says("allow");
    user.begin(Step::call("shell", writing("~/notes/b")));
    assert_has(&user.terminal.wait_for_dialog(), "gave no verdict: it failed the built-in test");
    user.terminal.send("y");
    user.result();
    assert_eq!(world.read("~/notes/b"), "made\n");
}
