//! `backstay status --probe`

use serde_json::{Value, json};

use super::{HOSTED, built_in};
use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn a_probe_is_one_request_with_a_tool_call_and_plain_status_is_none() {
    for (name, ..) in HOSTED {
        let (world, server) = built_in(name);
        assert_has(&world.run(&["status"]).ok(), "a window of");
        assert!(server.received().is_empty());
        server.push(Step::call("report", json!({"word": "ready"})));
        assert_has(&world.run(&["status", "--probe"]).ok(), "passed: the model called a tool");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_probe_that_fails_gives_the_cause_and_a_fix() {
    let mut world = World::new();
    assert_has(&world.run(&["status", "--probe"]).stdout, "failed: no model is set up");
    let server = ModelServer::start(Api::Chat, Vec::new());
    server.attach(&mut world);
    for (step, cause, fix) in [
        (Step::text("ready"), "made no sound tool call", "use a model that calls tools"),
        (Step::status(401, "auth", KEY), "refused access", "check the key in BACKSTAY_API_KEY"),
        (Step::status(429, "insufficient_quota", ""), "quota is spent", "add credit"),
        (Step::status(404, "not_found", ""), "no such model or path", "has its /v1"),
        (Step::status(503, "busy", ""), "is failing", "try again"),
    ] {
        server.push(step);
        let ran = world.run(&["status", "--probe", "--json"]);
        assert_lacks(&ran.stdout, KEY);
        let error = &serde_json::from_str::<Value>(&ran.stdout).unwrap()["probe"]["error"];
        assert_has(error["message"].as_str().unwrap(), cause);
        assert_has(error["fix"].as_str().unwrap(), fix);
        ran.fails(1);
    }
    assert_eq!(server.requests().len(), 5);
}
