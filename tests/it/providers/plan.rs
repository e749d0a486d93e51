//! Requests that a ChatGPT plan pays for. The sign-in itself is tested in `chatgpt`.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::works;
use crate::support::chatgpt::ChatGpt;
use crate::support::server::{Api, Incoming, ModelServer, Step};
use crate::support::terminal::Terminal;
use crate::support::world::{World, assert_has, assert_lacks};

/// What OpenAI's page on the limits of a plan asks of a request.
fn check(request: &Incoming) -> Result<Api, String> {
    let body = request.json();
    let mut tools = body["tools"].as_array().into_iter().flatten();
    let mut calls =
        body["input"].as_array().into_iter().flatten().filter(|it| it["type"] == "function_call");
    let is_right = request.target() == "/v1/responses"
        && body["store"] == false
        && body.get("max_output_tokens").is_none()
        && request.header("openai-organization").is_none()
        && tools.all(|tool| tool["type"] == "namespace")
        && calls.all(|call| call["namespace"] == body["tools"][0]["name"]);
    is_right.then_some(Api::Responses).ok_or_else(|| format!("a plan does not take {body}"))
}

pub fn signed_in() -> (World, ModelServer, ChatGpt) {
    let mut world = World::new();
    let is_valid = Arc::new(OnceLock::<Box<dyn Fn(&str) -> bool + Send + Sync>>::new());
    let checks = is_valid.clone();
    let server =
        ModelServer::start(Api::Responses, Vec::new()).behind(check).beside(move |request| {
            let token = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
            if !token.is_some_and(checks.wait()) {
                return Some((401, json!({"detail": "Unauthorized"})));
            }
            let models = [("hidden", "hide"), ("gpt-6.1-sol", "list"), ("gpt-6-luna", "list")]
                .map(|(slug, visibility)| json!({"slug": slug, "visibility": visibility}));
            (request.target() == "/v1/models").then(|| (200, json!({"models": models})))
        });
    let service = ChatGpt::start(&mut world, Some(&server.url()));
    assert!(is_valid.set(Box::new(service.validator())).is_ok());
    service.sign_in(&world);
    (world, server, service)
}

#[test]
fn a_plan_comes_before_keys_and_works_through_an_expired_token() {
    let (mut world, server, service) = signed_in();
    world.configure("model.max_output_tokens = 4000");
    world.set_env("OPENAI_API_KEY", "made-up-key-that-would-be-billed");
    world.set_env("OPENAI_ORG_ID", "org-shop");
    works(&world, &server, &[]);
    assert_eq!(server.requests()[0]["model"], "gpt-6.1-sol");
    service.expire_access_tokens();
    works(&world, &server, &["--provider", "chatgpt", "--model", "gpt-6-luna"]);
    let with_key: Value = super::status(&world, &["--provider", "openai"]);
    assert_eq!(with_key["model"]["key_source"], "OPENAI_API_KEY");

    server.replace(vec![Step::shell("true").prompt_tokens(200_000), Step::text("Free.")]);
    assert_has(
        &world.run(&["exec", "--json", "--max-cost", "0.01", "go"]).ok(),
        "\"on_plan\":true",
    );
}

#[test]
fn the_screen_says_that_the_plan_pays() {
    let (mut world, server, _service) = signed_in();
    world.set_env("OPENAI_BASE_URL", "http://127.0.0.1:1/v1");
    server.push(Step::text("Done.").prompt_tokens(200_000));
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 140, 30);
    assert_has(&terminal.wait_for_end("Done."), "ChatGPT plan");
    assert_lacks(&terminal.submit("/cost").wait_for("manage usage at https://"), "$");
    // What the plan has paid for gets no price when a key takes over.
    terminal.submit("/model openai").wait_for("· $0.00");
}

#[test]
fn a_spent_plan_and_a_lost_sign_in_each_get_their_fix() {
    let (world, server, service) = signed_in();
    let code = "subscription_sharing_usage_limit_exceeded";
    for step in [Step::status(429, code, "Limit."), Step::default().then_error(code, "Limit.")] {
        server.replace(vec![step]);
        let error = world.run(&["exec", "go"]).fails(1);
        assert_has(&error, "plan's usage limit is reached");
        assert_has(&error, "manage usage at https://chatgpt.com/settings/usage");
    }
    assert_eq!(server.requests().len(), 2);
    service.state().disconnect();
    assert_has(&world.run(&["exec", "go"]).stderr, "backstay login chatgpt");
    assert_has(
        &world.run(&["--provider", "chatgpt", "exec", "go"]).fails(2),
        "nobody is signed in",
    );
}
