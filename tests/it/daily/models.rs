//! `/model`, `/effort`, named providers, the cost, and starting a local server.

use std::net::TcpListener;

use serde_json::json;

use super::last_request;
use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::terminal::Terminal;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

fn provider(server: &ModelServer) -> String {
    format!(
        "[[model.providers]]\nname = 'work'\nbase_url = '{}'\napi = 'anthropic'\nkey_variable = 'WORK_ACCESS'\n",
        server.url()
    )
}

#[test]
fn the_model_and_its_provider_change_in_mid_conversation() {
    let mut world = World::new();
    let other = ModelServer::start(
        Api::Anthropic,
        vec![Step::text("From work."), Step::text("Still work.")],
    );
    world.configure(&provider(&other));
    world.set_env("WORK_ACCESS", KEY);
    let mut user = User::start(&mut world);
    user.turn("first words", vec![Step::shell("echo ${WORK_ACCESS-unset}").thinking("signed")]);
    assert_eq!(user.server.results(), ["unset\n"]);

    user.terminal.submit("/model bigger").wait_for("although the server does not list it");
    user.terminal.submit("/effort");
    user.pick("How hard", "high");
    user.terminal.wait_for("bigger (high)");
    user.turn("second words", vec![]);
    let body = user.server.requests().pop().unwrap();
    assert_eq!((&body["model"], &body["reasoning_effort"]), (&"bigger".into(), &"high".into()));

    user.terminal.submit("/model");
    assert_lacks(&user.terminal.wait_for("work/scripted"), "embedding");
    user.pick("Which model?", "work");
    user.terminal.submit("third words").wait_for_end("From work.");
    assert_has(&last_request(&other), "first words");
    user.terminal.submit("/new").wait_for("Describe a change");
    user.terminal.submit("afresh").wait_for_end("Still work.");
}

#[test]
fn a_provider_is_chosen_by_its_name() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Anthropic, vec![Step::text("From work.")]);
    world.configure(&format!("model.name = 'elsewhere'\n{}", provider(&server)));
    assert_has(
        &world.run(&["--provider", "work", "exec", "go"]).fails(2),
        "key_variable of the provider work is not set",
    );
    assert_has(
        &world.run(&["--provider", "wrok", "exec", "go"]).fails(2),
        "use one of work, anthropic",
    );
    world.set_env("WORK_ACCESS", KEY);
    assert_eq!(world.run(&["--provider", "work", "exec", "go"]).ok(), "From work.\n");
    assert_eq!(server.requests()[0]["model"], "scripted");
}

#[test]
fn the_footer_shows_the_cost_or_that_it_is_unknown() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.server.replace(vec![Step::text("One.").prompt_tokens(2_000_000)]);
    user.terminal.submit("go").wait_for("2.0M tokens · cost unknown");
    user.terminal.submit("/cost").wait_for("A price is unknown; a [[model.prices]]");
    world.configure("[[model.prices]]\nmodel = 'scripted'\ninput = 1.5\noutput = 10000");
    user.server.replace(vec![Step::text("Two.").prompt_tokens(1_000_000)]);
    user.terminal.submit("go").wait_for("1.0M tokens · $4.90");
}

/// The words of the screen's row that has `label`, after the label.
fn row(screen: &str, label: &str) -> String {
    let after = screen.lines().rev().find_map(|line| line.split_once(label)).expect(screen).1;
    after.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn cost_and_context_say_where_the_money_and_the_window_went() {
    let mut world = World::new();
    world.configure(
        "model.context_window = 1000000\n[[model.prices]]\nmodel = 'scripted'\ninput = 10\noutput = 1000\n\
         tiers = [{ above = 200000, input = 20, output = 1000 }]",
    );
    world.write("big.txt", "a line of plain words\n".repeat(1500));
    let mut user = User::start(&mut world);
    user.terminal.submit("/cost").wait_for("no request has been made yet");
    user.server.replace(vec![
        Step::call("read_file", json!({"path": "big.txt"})).prompt_tokens(150_000),
        Step::call("task", json!({"prompt": "look"})).prompt_tokens(150_000),
        Step::text("Looked.").prompt_tokens(10_000),
        Step::text("Read.").prompt_tokens(249_980),
    ]);
    // Only the last request is long enough for the dearer tier, although the sum is far above it.
    user.terminal.submit("go").wait_for("25% of context · $8.18");
    let screen = user.terminal.submit("/cost").wait_for("$8.18 so far");
    assert_eq!(row(&screen, "conversation · scripted"), "3 requests $8.06");
    assert_eq!(row(&screen, "tasks · scripted"), "1 request $0.12");
    assert_eq!(row(&screen, "output and reasoning"), "80 tokens $0.08");
    let screen = user.terminal.submit("/context").wait_for("250.0k of 1.0M tokens (25%)");
    let largest = screen.lines().skip_while(|line| !line.contains("compacts at")).nth(1);
    assert_has(largest.unwrap(), "results of read_file");
}

#[test]
fn effort_offers_and_sets_only_what_the_model_takes() {
    let mut world = World::new();
    let mut user = User::start_by(&mut world, |it| it.backstay(&["--model", "deepseek-flash"]));
    let offered = user.terminal.submit("/effort").wait_for("How hard");
    assert!(offered.contains("max") && !offered.contains("medium") && !offered.contains("minimal"));
    user.pick("How hard", "max");
    user.terminal.wait_for("deepseek-flash (max)");
    user.terminal
        .submit("/effort minimal")
        .wait_for("now low, since deepseek-flash does not take minimal");
    user.turn("go", vec![]);
    assert_eq!(user.server.requests()[0]["reasoning_effort"], "low");
    user.terminal.submit("/model gpt-4.1").wait_for("the model is now gpt-4.1");
    user.terminal.submit("/effort").wait_for("gpt-4.1 takes no effort level");
    user.turn("go", vec![]);
    assert_eq!(user.server.requests()[1].get("reasoning_effort"), None);
}

#[test]
fn the_set_up_screen_starts_an_installed_server() {
    let mut world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    drop(listener);
    world.set_env("BACKSTAY_LOCAL_SERVERS", format!("http://{address}/v1"));
    let stand_in = "printf '#!/bin/sh\\necho \"$@\" $OLLAMA_CONTEXT_LENGTH > ~/started; sleep 20\\n' > $F; chmod +x $F";
    world
        .outside(&format!("mkdir ~/bin; for F in ~/bin/ollama ./llama-server; do {stand_in}; done"))
        .ok();
    world.set_env("PATH", format!("{0}/bin:{0}/app:/usr/bin:/bin", world.home.display()));
    let mut terminal = Terminal::start(&world, &world.backstay(&[]), 120, 30);
    assert_lacks(&terminal.wait_for("1 Start Ollama"), "Start llama.cpp");
    terminal.send("\r");
    eventually("it is started", || {
        std::fs::read(world.path("~/started")).is_ok_and(|it| it == b"serve 32768\n")
    });
    let listener = TcpListener::bind(address).unwrap();
    let _server = ModelServer::on(listener, Api::Chat, vec![Step::text("Local.")]).keyless();
    terminal.wait_for("Started Ollama as process");
    terminal.submit("go").wait_for_end("Local.");
}
