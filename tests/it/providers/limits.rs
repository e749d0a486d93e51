//! A request that is too large or comes too soon.

use super::built_in;
use crate::support::server::Step;
use crate::support::world::{assert_has, assert_lacks};

#[test]
fn each_way_to_say_too_large_brings_a_compaction_and_no_retry() {
    let over_the_rate =
        "Request too large for gpt-6.2-sol on tokens per min (TPM): Limit 30000, Requested 31538.";
    for (provider, refusal) in [
        (
            "anthropic",
            Step::text("Half")
                .and_call("shell", serde_json::json!({"command": "touch made"}))
                .then_window_full(),
        ),
        ("mistral", Step::text("Half").then_window_full()),
        (
            "anthropic",
            Step::status(400, "ValidationException", "Input is too long for requested model."),
        ),
        ("openai", Step::status(429, "rate_limit_exceeded", over_the_rate)),
        ("openai", Step::default().then_error("rate_limit_exceeded", over_the_rate)),
    ] {
        let (world, server) = built_in(provider);
        server.push_verdict(Step::text("The summary."));
        server.replace(vec![Step::shell("seq 4000"), refusal, Step::text("Done.")]);
        let ran = world.run(&["exec", "go"]);
        assert_lacks(&ran.stderr, "trying again");
        assert_eq!(ran.ok(), "Done.\n");
        assert_has(&server.requests()[2].to_string(), "The summary.");
        assert!(!world.path("made").exists());
    }
    let (world, server) = built_in("openai");
    server.push(Step::status(429, "rate_limit_exceeded", over_the_rate));
    assert_has(&world.run(&["exec", "go"]).fails(1), "raise the account's rate limit");
}

#[test]
fn a_wait_that_is_named_in_mid_stream_is_kept() {
    let (world, server) = built_in("openai");
    let limited = "Rate limit reached on tokens per min (TPM). Please try again in 2.4s.";
    server.replace(vec![
        Step::default().then_error("rate_limit_exceeded", limited),
        Step::text("Done."),
    ]);
    let ran = world.run(&["exec", "go"]);
    assert_has(&ran.stderr, "trying again in 3 s");
    ran.ok();
}

#[test]
fn an_answer_that_broke_off_counts_towards_the_budget() {
    let (world, server) = built_in("anthropic");
    let broken = Step::text("Half").prompt_tokens(500_000).then_cut();
    server.replace(vec![broken, Step::shell("true"), Step::text("Never.")]);
    assert_has(&world.run(&["exec", "--max-cost", "0.5", "go"]).fails(1), "having spent $1.0");
    assert_eq!(server.received().iter().filter(|request| request.is_post()).count(), 1);
}

#[test]
fn a_budget_that_runs_out_in_a_summary_stops_the_turn_and_drops_nothing() {
    let (world, server) = built_in("anthropic");
    let too_long = Step::status(400, "invalid_request_error", "prompt is too long");
    server.replace(vec![Step::shell("seq 100000 103000"), too_long, Step::text("Went on.")]);
    server.push_verdict(Step::text("Half").prompt_tokens(500_000).then_cut());
    let stopped = world.run(&["exec", "--max-cost", "0.5", "go"]).fails(1);
    assert_has(&stopped, "error: stopped at --max-cost");
    assert_has(&world.run(&["exec", "--continue", "more"]).ok(), "Went on.");
    assert_has(&server.last_request(), "101500");
}

#[test]
fn a_server_that_says_not_to_retry_is_obeyed() {
    let (world, server) = built_in("anthropic");
    server.push(Step::status(500, "api_error", "no").header("x-should-retry", "false"));
    assert_lacks(&world.run(&["exec", "go"]).fails(1), "trying again");
}
