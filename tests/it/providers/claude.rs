//! Claude as it is today: it always thinks, hides that, and binds it to what came before.

use std::time::Duration;

use serde_json::{Value, json};

use super::{anthropic, bearer, built_in, hosted, picture, works};
use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::terminal::Terminal;
use crate::support::world::{World, assert_has, assert_lacks};

/// Which of these thoughts a request sends back with a signature.
fn replayed<'a>(request: &Value, thoughts: &[&'a str]) -> Vec<&'a str> {
    let messages = request["messages"].as_array().unwrap().iter();
    let answers =
        Value::from_iter(messages.filter(|it| it["role"] == "assistant").cloned()).to_string();
    thoughts.iter().copied().filter(|thought| answers.contains(thought)).collect()
}

#[test]
fn the_default_model_shows_its_thinking_and_has_its_own_output_limit() {
    let (world, server) = anthropic();
    let script = || vec![Step::shell("true").thinking("I will look first."), Step::text("Done.")];
    server.replace(script());
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 120, 30);
    assert_has(&terminal.wait_for_end("Done."), "I will look first.");
    terminal.submit("/quit");
    let request = &server.requests()[0];
    assert_eq!(request["max_tokens"], 128_000);
    assert!(
        request["tools"].as_array().unwrap().iter().all(|it| it["eager_input_streaming"] == true)
    );

    server.replace(script());
    let ran = world.run(&["exec", "go"]);
    assert_has(&ran.stderr, "~ I will look first.");
    assert_eq!(ran.ok(), "Done.\n");
}

#[test]
fn pings_keep_an_answer_alive_but_not_for_ever() {
    for provider in ["anthropic", "openai"] {
        let (world, server) = built_in(provider);
        world.configure("[model]\ntimeout_s = 2\nretries = 0");
        server.push(Step::text("Thought.").after_pings(Duration::from_secs(3)));
        assert_eq!(world.run(&["exec", "go"]).ok(), "Thought.\n");
    }
    let (world, server) = anthropic();
    world.configure("[model]\ntimeout_s = 1\nretries = 0");
    server.push(Step::text("Never.").after_pings(Duration::from_secs(600)));
    assert_has(&world.run(&["exec", "go"]).fails(1), "model.timeout_s");
}

#[test]
fn an_effort_is_sent_in_the_form_that_the_model_takes() {
    let (world, server) = anthropic();
    let sent = |model, effort| {
        server.push(Step::text("Done."));
        let ran = world.run(&["--model", model, "--effort", effort, "exec", "go"]);
        let said = ran.stderr.clone();
        ran.ok();
        (server.requests().pop().unwrap(), said)
    };
    let (request, said) = sent("claude-sonnet-5-6", "minimal");
    assert_eq!(request["output_config"]["effort"], "low");
    assert_has(&said, "does not take the effort minimal, and uses low");
    assert_eq!(sent("claude-of-next-year", "minimal").0["output_config"]["effort"], "low");
    assert_eq!(sent("claude-haiku-4-5", "medium").0["thinking"]["budget_tokens"], 8192);
}

#[test]
fn a_compaction_draws_no_refusal_and_reasoning_goes_on_after_it() {
    for provider in ["anthropic", "openrouter"] {
        let (world, server) = built_in(provider);
        world.configure("model.context_window = 40000");
        server.push_verdict(Step::text("The summary."));
        server.replace(vec![
            Step::shell("seq 4000").thinking("thought one"),
            Step::shell("echo two").thinking("thought two").prompt_tokens(39_000),
            Step::shell("echo three").thinking("thought three"),
            Step::text("Done.").thinking("thought four"),
            Step::text("Again."),
        ]);
        assert_has(&world.run(&["exec", "go"]).stderr, "compacted the conversation");
        world.run(&["exec", "--continue", "go on"]).ok();
        let requests = server.requests();
        assert_eq!(requests.len(), 5);
        let thoughts = ["thought one", "thought two", "thought three", "thought four"];
        assert_eq!(replayed(&requests[4], &thoughts), thoughts[2..], "{provider}");
        // What can no longer go back as reasoning reaches the summary, or stays as notes.
        assert_has(&server.reviews()[0].to_string(), "thought one");
        assert_has(&requests[4]["messages"].to_string(), "steps that follow:\\nthought two");
    }
}

#[test]
fn other_tools_void_only_the_reasoning_that_was_bound_to_the_old_ones() {
    let (world, server) = anthropic();
    let turn = |config, thought, flags: &[&str]| {
        world.configure(config);
        server.push(Step::text("Done.").thinking(thought));
        world.run(&[&["exec"], flags, &["go"]].concat()).ok();
        replayed(&server.requests().pop().unwrap(), &["first", "second", "third"])
    };
    let fewer = "tools.enabled = ['read_file']";
    turn("", "first", &[]);
    assert!(turn(fewer, "second", &["--continue"]).is_empty());
    assert_eq!(turn(fewer, "third", &["--continue"]), ["second"]);
    assert_eq!(turn("", "fourth", &["--continue"]), ["first"]);
}

#[test]
fn reasoning_that_the_server_rejects_is_dropped_alone_and_not_by_its_place() {
    let (world, server) = anthropic();
    world.configure("model.context_window = 40000");
    server.push_verdict(Step::text("The summary."));
    server.replace(vec![
        Step::shell("seq 4000").thinking("of another account"),
        Step::shell("echo two"),
        Step::status(400, "invalid_request_error", "Invalid `signature` in `thinking` block"),
        Step::shell("echo three").prompt_tokens(39_000),
        Step::shell("echo four").thinking("after the compaction"),
        Step::text("Done."),
    ]);
    world.run(&["exec", "go"]).ok();
    let thoughts = ["of another account", "after the compaction"];
    let requests = server.requests();
    assert!(replayed(&requests[3], &thoughts).is_empty());
    assert_eq!(replayed(&requests[5], &thoughts), ["after the compaction"]);
}

#[test]
fn more_than_twenty_large_images_lose_neither_one_of_them_nor_any_reasoning() {
    let (world, server) = anthropic();
    let read = |numbers: std::ops::Range<u8>| {
        Step::calls(numbers.map(|it| picture(&world, it, 2880)).collect())
    };
    server.replace(vec![
        read(0..20).thinking("twenty"),
        read(20..22).thinking("two more"),
        Step::text("Done."),
    ]);
    world.run(&["exec", "go"]).ok();
    let last = server.requests().pop().unwrap();
    assert_eq!(last.to_string().matches("\"base64\"").count(), 22);
    assert_eq!(replayed(&last, &["twenty", "two more"]).len(), 2);
    assert_eq!(server.results()[0], "[image/png 2000×2, scaled from 2880×4]");
}

#[test]
fn the_variables_of_anthropics_sdk_work_as_they_do_there() {
    let route = "/claude/v1/messages";
    let (mut world, server) =
        hosted("gateway.example.test", route, Api::Anthropic, ("authorization", &bearer()));
    world.set_env("ANTHROPIC_BASE_URL", "https://gateway.example.test/claude");
    world.set_env("ANTHROPIC_AUTH_TOKEN", KEY);
    world.set_env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: shop\r\nno colon\nX-Route:  eu:west ");
    works(&world, &server, &[]);
    let sent = server.received().pop().unwrap();
    assert_eq!([sent.header("x-team"), sent.header("x-route")], [Some("shop"), Some("eu:west")]);
    assert_lacks(&world.inside("env").ok(), "X-Team");
    server.push(Step::status(401, "auth", "no route eu:west"));
    assert_has(&world.run(&["exec", "go"]).fails(1), "no route [key]");

    let (mut world, server) = anthropic();
    world.set_env("ANTHROPIC_AUTH_TOKEN", "the-key-comes-first");
    works(&world, &server, &[]);
}

#[test]
fn a_gateway_that_lacks_newer_fields_gets_a_request_without_them() {
    let (world, server) = anthropic();
    let server = server.beside(|request| {
        let body = request.json();
        let message = if body["tools"][0].get("eager_input_streaming").is_some() {
            "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"
        } else if body["thinking"].get("display").is_some() {
            "thinking.adaptive.display: Extra inputs are not permitted"
        } else {
            return None;
        };
        Some((400, json!({"error": {"message": message}})))
    });
    works(&world, &server, &[]);
    assert_eq!(server.requests()[1]["thinking"], json!({"type": "adaptive"}));
    assert_eq!(server.received().iter().filter(|it| it.is_post()).count(), 4);
}

#[test]
fn under_another_name_reasoning_is_dropped_only_once_the_server_shows_that_it_binds() {
    for (model, refusals) in [("deepseek-v4-pro", 0), ("alias", 1)] {
        let (world, server) = anthropic();
        world.configure("model.provider = 'anthropic'\nmodel.context_window = 40000");
        (0..2).for_each(|_| server.push_verdict(Step::text("The summary.")));
        let long = || Step::shell("seq 4000").thinking("long");
        let full = || Step::shell("echo full").thinking("full").prompt_tokens(39_000);
        server.replace(vec![long(), full(), long(), full(), long(), Step::text("Done.")]);
        world.run(&["--model", model, "exec", "go"]).ok();
        assert_eq!(
            (server.reviews().len(), server.take_rejections().len()),
            (2, refusals),
            "{model}"
        );
        assert_eq!(replayed(&server.requests().pop().unwrap(), &["long"]), ["long"]);
    }
}

#[test]
fn an_error_that_brings_a_screenshot_keeps_it() {
    let (world, server) = anthropic();
    world.write("server.py", include_str!("../mcp/fickle_server.py"));
    world.configure(
        "mcp.wait_s = 120\n[mcp.servers.odd]\ncommand = 'python3'\nargs = ['server.py', 'Lists.']",
    );
    picture(&world, 0, 8);
    let image = json!({"type": "image", "mimeType": "image/png", "data": world.outside("base64 -w0 0.png").ok()});
    let lines =
        format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{{"isError":true,"content":[{image}]}}}}"#);
    server.replace(vec![Step::call("mcp__odd__say", json!({"lines": lines})), Step::text("Seen.")]);
    world.run(&["exec", "go"]).ok();
    assert_has(&server.requests()[1].to_string(), "\"base64\"");
}

#[test]
fn on_a_gateways_chat_protocol_claude_gets_cache_marks_unless_they_are_refused() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    server.attach(&mut world);
    let marks = || server.last_request().matches("cache_control").count();
    works(&world, &server, &["--model", "claude-sonnet-5-6"]);
    assert_eq!(marks(), 3);
    server.replace(vec![
        Step::status(400, "invalid", "unknown field cache_control"),
        Step::text("Done."),
    ]);
    world.run(&["--model", "claude-sonnet-5-6", "exec", "go"]).ok();
    assert_eq!(marks(), 0);
}
