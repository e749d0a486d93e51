//! What is known of a model: the catalogue, what its server says, and the config.

use serde_json::{Value, json};

use super::{HOSTED, anthropic, built_in, picture, status, works};
use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::terminal::Terminal;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn with_only_its_key_each_provider_works_compacts_in_time_and_keeps_a_budget() {
    for (name, ..) in HOSTED {
        let (world, server) = built_in(name);
        let window = status(&world, &[])["model"]["context_window"].as_u64().expect(name);
        server.push_verdict(Step::text("The summary."));
        server.replace(vec![
            Step::shell("echo one"),
            Step::shell("echo two").prompt_tokens(window - window / 10),
            Step::text("Never."),
        ]);
        assert_has(
            &world.run(&["exec", "--max-cost", "0.03", "go"]).fails(1),
            "stopped at --max-cost",
        );
        assert_eq!(server.requests().len(), 2, "{name}");
        // A prompt that is a seventh of the window leaves the earlier steps no room to stay in.
        world.write("long.txt", "word ".repeat(window as usize / 10));
        server.replace(vec![Step::text("Done.")]);
        let mut exec = world.backstay(&["exec", "--continue", "-"]);
        let ran =
            exec.stdin(std::fs::File::open(world.path("long.txt")).unwrap()).output().unwrap();
        assert_has(&String::from_utf8_lossy(&ran.stderr), "compacted the conversation");
    }
}

fn page(ids: &[&str], has_more: bool) -> Value {
    let entry = |id: &&str| json!({"id": id, "type": "model", "max_input_tokens": 300_000, "max_tokens": 9000});
    json!({"data": Value::from_iter(ids.iter().map(entry)), "has_more": has_more, "last_id": ids.last()})
}

#[test]
fn a_paged_list_is_read_whole_and_beats_the_catalogue_and_the_config_beats_both() {
    let (world, server) = anthropic();
    let server = server.beside(|request| match request.target() {
        "/v1/models?limit=1000" => Some((200, page(&["claude-opus-5-6"], true))),
        "/v1/models?limit=1000&after_id=claude-opus-5-6" => {
            Some((200, page(&["claude-sonnet-5-6"], false)))
        }
        _ => None,
    });
    works(&world, &server, &[]);
    assert_eq!(server.requests()[0]["max_tokens"], 9000);
    let mut terminal = Terminal::start(&world, &world.backstay(&[]), 120, 30);
    terminal.wait_for("~/app");
    assert_has(
        &terminal.submit("/model").wait_for("now · 300.0k context · $2.00 in"),
        "claude-opus-5-6",
    );

    world.configure("[model]\nmax_output_tokens = 7000\ncontext_window = 50000");
    server.push(Step::call("report", json!({"word": "ready"})));
    let probed: Value =
        serde_json::from_str(&world.run(&["status", "--json", "--probe"]).ok()).unwrap();
    assert_eq!(probed["model"]["context_window"], 50_000);
    assert_eq!(server.requests().pop().unwrap()["max_tokens"], 7000);
}

#[test]
fn a_model_that_takes_no_images_is_sent_none_unless_the_config_says_so() {
    let (world, server) = built_in("groq");
    for (config, count) in [("", 0), ("model.images = true", 1)] {
        world.configure(config);
        server.replace(vec![Step::calls(vec![picture(&world, 0, 8)]), Step::text("Done.")]);
        world.run(&["exec", "go"]).ok();
        assert_eq!(server.last_request().matches("data:image").count(), count);
    }
}

/// A gateway at `OPENAI_BASE_URL`. `refuse` gives the error for a route that it does not serve.
fn gateway(api: Api, refuse: fn(&str) -> Option<(u16, Value)>) -> (World, ModelServer) {
    let mut world = World::new();
    let server =
        ModelServer::start(api, Vec::new()).beside(move |request| refuse(request.target()));
    world.set_env("OPENAI_BASE_URL", server.url());
    world.set_env("OPENAI_API_KEY", KEY);
    (world, server)
}

fn posts(server: &ModelServer) -> Vec<String> {
    let posts = server.received().into_iter().filter(|request| request.is_post());
    posts.map(|request| request.target().trim_start_matches("/v1/").to_owned()).collect()
}

#[test]
fn behind_a_gateway_a_model_gets_the_protocol_that_works() {
    let needs_responses = |target: &str| {
        let message = "Function tools with reasoning_effort are not supported for this model in \
                       /v1/chat/completions. To use function tools, use /v1/responses.";
        target.ends_with("completions").then(|| (400, json!({"error": {"message": message}})))
    };
    let (mut world, server) = gateway(Api::Responses, needs_responses);
    world.set_env("OPENAI_ORG_ID", "org-shop");
    works(&world, &server, &["--model", "gpt-6.2-sol"]);
    assert_eq!(posts(&server), ["responses"; 2]);
    assert_eq!(server.received().pop().unwrap().header("openai-organization"), Some("org-shop"));
    works(&world, &server, &["--model", "our-alias"]);
    assert_eq!(posts(&server)[2..], ["chat/completions", "responses", "responses"]);
    world.configure("model.api = 'chat'");
    assert_has(
        &world.run(&["--model", "our-alias", "exec", "go"]).fails(1),
        "model.api = \"responses\"",
    );

    let (world, server) =
        gateway(Api::Chat, |it| it.ends_with("responses").then(|| (404, json!({}))));
    works(&world, &server, &["--model", "gpt-5.1"]);
    assert_eq!(posts(&server), ["responses", "chat/completions", "chat/completions"]);
}

#[test]
fn ollamas_window_is_learned_once_the_model_is_loaded_and_no_request_overfills_it() {
    let mut world = World::new();
    let mut is_loaded = false;
    let server = ModelServer::start(Api::Chat, Vec::new()).keyless().beside(move |request| {
        is_loaded |=
            request.target() == "/api/generate" && request.json() == json!({"model": "scripted"});
        let loaded =
            json!({"name": "scripted:latest", "model": "scripted:latest", "context_length": 4096});
        let running = json!({"models": Vec::from_iter(is_loaded.then_some(loaded))});
        request.target().starts_with("/api/").then_some((200, running))
    });
    world.set_env("BACKSTAY_LOCAL_SERVERS", server.url());
    (0..30).for_each(|_| server.push_verdict(Step::text("The summary.")));
    let steps = (0..30).map(|step| Step::shell(&format!("seq {step}000 {step}100")));
    server.replace(steps.chain([Step::text("Done.")]).collect());
    let ran = world.run(&["exec", "go"]);
    assert_eq!(ran.stderr.matches("a window of only 4096 tokens").count(), 1);
    assert_lacks(&ran.stderr, "cut the prompt");
    ran.ok();
    // The scripted server counts a token for four bytes.
    let longest = server.received().iter().map(|request| request.body.len() / 4).max().unwrap();
    assert!(longest < 4096, "a request had {longest} tokens");
    assert!((1..15).contains(&server.reviews().len()), "{} summaries", server.reviews().len());
}

#[test]
fn lm_studio_tells_the_window_of_a_loaded_model() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, vec![Step::call("report", json!({}))]).beside(|request| {
        let instances = json!([{"config": {"context_length": 12_000}}]);
        let model = json!({"key": "ministral-3b-2512", "max_context_length": 131_072, "loaded_instances": instances});
        (request.target() == "/api/v1/models").then(|| (200, json!({"models": [model]})))
    });
    server.attach(&mut world);
    // The catalogue knows this model too, as its maker sells it.
    let said = world.run(&["--model", "ministral-3b-2512", "status", "--probe"]).ok();
    assert_has(&said, "a window of 12.0k tokens\n");
}

#[test]
fn a_mistral_model_under_an_alias_teaches_its_order_of_messages() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new()).beside(|request| {
        let messages = request.json()["messages"].as_array()?.clone();
        let follows =
            messages.windows(2).any(|it| it[0]["role"] == "tool" && it[1]["role"] == "user");
        follows.then(|| (400, json!({"message": "Unexpected role 'user' after role 'tool'"})))
    });
    server.attach(&mut world);
    server.replace(vec![Step::calls(vec![picture(&world, 0, 8)]), Step::text("Seen.")]);
    world.run(&["exec", "go"]).ok();
    assert_has(&server.requests()[1].to_string(), "data:image/png");
}
