//! A server that dies, floods, stalls, forgets or garbles costs one clear error.

use serde_json::json;

use super::{Listening, fickle, own};
use crate::daily::PLANTED;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::terminal::ESC;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn a_call_can_be_stopped_or_run_out_of_time() {
    let mut world = World::new();
    world.configure(&own(&world, "everything", ""));
    let slow = || {
        let arguments = json!({"duration": 9999, "steps": 1});
        Step::call("mcp__everything__trigger-long-running-operation", arguments)
    };
    let mut user = User::start(&mut world);
    user.begin(slow());
    user.terminal.wait_for("running: mcp__everything__trigger");
    user.terminal.send(ESC).wait_until("it ends", |screen| !screen.contains("running: "));
    user.turn("on", vec![Step::call("mcp__everything__echo", json!({"message": "hi"}))]);
    assert_has(&user.server.results()[0], "interrupted by the user");
    assert_eq!(user.server.results()[1], "Echo: hi");

    world.configure(&own(&world, "everything", "timeout_s = 1"));
    user.begin(slow());
    assert_has(&user.result(), "no answer in 1 s");
}

#[test]
fn a_fickle_server_is_screened_bounded_and_started_again() {
    for backend in ["bwrap", "landlock", "local"] {
        let mut world = World::new();
        fickle(&world, PLANTED, "");
        let mut user = User::start_by(&mut world, |it| it.backstay(&["--sandbox", backend]));
        let screen = user.turn("go", vec![Step::call("mcp__odd__quit", json!({}))]);
        assert_has(&screen, "is offered without its description");
        assert_has(
            &user.server.results()[0],
            "the server failed: it ended with exit status 1\ntold to quit",
        );
        let tools = user.server.requests()[0]["tools"].clone();
        assert_lacks(&tools.to_string(), PLANTED);

        let big = tools.as_array().unwrap().last().unwrap()["function"]["name"].as_str().unwrap();
        user.begin(Step::call(big, json!({})));
        assert_has(&user.result(), "all of the output is in $SCRATCH/");
    }
}

#[test]
fn a_garbled_answer_fails_its_call_and_a_log_line_does_not() {
    let mut world = World::new();
    fickle(&world, "Lists.", "timeout_s = 100");
    let mut talk = Talk::start(&mut world);
    let answer = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":ID,{rest}}}"#);
    let deep = format!(r#""result":{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    for rest in [r#""result":{"content":["#, r#""error":"words""#, &deep] {
        let called = talk.call("mcp__odd__say", json!({"lines": answer(rest)}));
        assert_has(&called.is("failed"), "malformed, or nested over 128 levels");
    }
    let huge = answer(r#""result":{"a":"HUGE"}"#);
    assert_has(&talk.call("mcp__odd__say", json!({"lines": huge})).is("failed"), "over 16 MB");
    let sound = answer(r#""result":{"content":[{"type":"text","text":"fine"}]}"#);
    let lines = format!(
        "starting\nHUGE\nsent {sound}\n{{level: 1}}\n{{\"id\":1,\"sent\":{sound}}}\n{sound}"
    );
    assert_eq!(talk.call("mcp__odd__say", json!({"lines": lines})).ok(), "fine");
}

#[test]
fn a_server_that_dies_floods_or_stalls_fails_one_call_and_serves_the_next() {
    let mut world = World::new();
    fickle(&world, "Lists.", "timeout_s = 100");
    let fine = json!({"lines": r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"fine"}]}}"#});
    let mut talk = Talk::start(&mut world);
    for kind in ["notifications", "stdout", "stderr"] {
        assert_has(
            &talk.call("mcp__odd__flood", json!({"kind": kind})).is("failed"),
            "it sent a flood",
        );
        assert_eq!(talk.call("mcp__odd__say", fine.clone()).ok(), "fine");
    }
    // It is started again only so often.
    talk.call("mcp__odd__quit", json!({})).is("failed");
    assert_has(&talk.call("mcp__odd__say", fine.clone()).is("failed"), "its server is not running");
    assert_has(&talk.notices(), "odd: gone until the next turn: it ended with exit status 1");
    talk.finish();

    fickle(&world, "Lists.", "timeout_s = 3");
    let mut talk = Talk::start(&mut world);
    talk.server.push(Step::calls(vec![("mcp__odd__stall", json!({})), ("mcp__odd__say", fine)]));
    assert_has(
        &talk.result().is("timed_out"),
        "no answer in 3 s; it may be done in part\nit no longer answers",
    );
    assert_eq!(talk.result().ok(), "fine");
}

#[test]
fn an_http_server_that_forgets_its_session_or_dies_fails_at_once_and_is_reached_again() {
    let mut world = World::new();
    let server = Listening::everything(&world, 0);
    let port = server.port;
    world.configure(&(server.config() + "timeout_s = 100"));
    let mut talk = Talk::start(&mut world);
    let echo = |talk: &mut Talk| talk.call("mcp__everything__echo", json!({"message": "hi"}));
    echo(&mut talk).ok();
    drop(server);
    let server = Listening::everything(&world, port);
    // The client's stream may have tried the port while nothing listened there.
    let failure = echo(&mut talk).is("failed");
    assert!(
        failure.contains("No valid session ID") || failure.contains("Connection refused"),
        "{failure}"
    );
    assert_eq!(echo(&mut talk).ok(), "Echo: hi");
    talk.finish();

    let mut user = User::start(&mut world);
    let slow = json!({"duration": 1000, "steps": 10_000});
    user.begin(Step::call("mcp__everything__trigger-long-running-operation", slow));
    user.terminal.wait_for("1 of 10000");
    drop(server);
    assert_has(&user.result(), "the server failed");
}
