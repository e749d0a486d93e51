//! A provider's cache holds for as long as each request extends the one before.

use serde_json::{Value, json};

use super::{built_in, picture};
use crate::support::server::{ModelServer, Step};
use crate::support::terminal::Terminal;
use crate::support::world::{World, assert_has, eventually};

/// All that a cache goes by, in its order, and without the marks, which move.
fn cached_parts(request: &Value) -> Vec<String> {
    let head =
        ["model", "tools", "system", "instructions", "thinking", "prompt_cache_key", "session_id"];
    let items = request.get("input").unwrap_or(&request["messages"]).as_array().unwrap();
    let parts = head.iter().map(|field| &request[field]).chain(items);
    parts
        .map(|part| part.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, ""))
        .collect()
}

/// The numbers of the requests that do not extend the one before.
fn breaks(server: &ModelServer) -> Vec<usize> {
    let requests: Vec<_> = server.requests().iter().map(cached_parts).collect();
    (1..requests.len()).filter(|&at| !requests[at].starts_with(&requests[at - 1])).collect()
}

/// It is ready only once the file `ready` exists.
fn add_late_server(world: &World) {
    world.write("server.py", include_str!("../mcp/fickle_server.py"));
    let start = "until [ -e ready ]; do sleep 0.05; done; exec python3 server.py Lists.";
    world.configure(&format!(
        "model.context_window = 500000\nmcp.wait_s = 1\n[mcp.servers.late]\ncommand = 'sh'\nargs = ['-c', '{start}']"
    ));
}

fn turn(terminal: &mut Terminal, server: &ModelServer, mut steps: Vec<Step>) {
    let end = format!("Over {}.", server.requests().len());
    steps.push(Step::text(&end).thinking("that is all"));
    server.replace(steps);
    terminal.submit("go on").wait_for_end(&end);
}

fn a_long_conversation_stays_cached(provider: &str, images: u8) {
    let (world, server) = built_in(provider);
    add_late_server(&world);
    world.write("deep/AGENTS.md", "Be brief here.");
    let mut terminal = Terminal::start(&world, &world.backstay(&[]), 160, 60);
    terminal.wait_for("~/app");
    turn(&mut terminal, &server, vec![Step::shell("echo one").thinking("start")]);

    world.write("ready", "");
    eventually("the server is ready", || {
        terminal.submit("/mcp").wait_for("late: ").contains("late: ready")
    });
    let late = json!({"name": "mcp__late__say", "arguments": {
        "lines": r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"heard"}]}}"#,
    }});
    turn(
        &mut terminal,
        &server,
        vec![Step::call("call_mcp_tool", late.clone()).thinking("a new tool")],
    );
    assert_eq!(server.results().pop().unwrap(), "heard");
    assert_has(&server.requests()[2].to_string(), "Answers as told.");

    let looks =
        (0..images).map(|number| Step::calls(vec![picture(&world, number, 8)]).thinking("look"));
    turn(&mut terminal, &server, looks.collect());
    terminal.submit("/mode plan").wait_for("plan · ");
    turn(&mut terminal, &server, vec![Step::call("read_file", json!({"path": "deep/AGENTS.md"}))]);
    terminal.submit("/mode auto").wait_for("auto · ");

    let waits = Step::shell("until [ -e steered ]; do sleep 0.05; done").thinking("wait");
    server.replace(vec![waits, Step::text("Steered.")]);
    terminal.submit("go on").wait_for("until [ -e steered ]");
    terminal.submit("and be quick").wait_for("be quick");
    world.write("steered", "");
    terminal.wait_for_end("Steered.");
    assert_has(&server.last_request(), "and be quick");
    terminal.submit("/quit").wait_for("to go on with this conversation");

    // In another process the server is late again, and the list of tools must not show it.
    std::fs::remove_file(world.path("ready")).unwrap();
    server.replace(vec![Step::call("call_mcp_tool", late), Step::text("Resumed.")]);
    world.run(&["exec", "--continue", "go on"]).ok();
    assert_has(&server.results().pop().unwrap(), "its server is not running");
    assert_eq!(breaks(&server), [0; 0], "{provider}");

    world.write("ready", "");
    let before = server.requests().len();
    server.push_verdict(Step::text("The summary."));
    let mut terminal = Terminal::start(&world, &world.backstay(&["--continue"]), 160, 60);
    terminal.wait_for("Resumed.");
    eventually("the server is ready", || {
        terminal.submit("/mcp").wait_for("late: ").contains("late: ready")
    });
    terminal.submit("/compact").wait_for("compacted the conversation");
    terminal.wait_for("% of context");
    turn(&mut terminal, &server, vec![Step::shell("echo after").thinking("afresh")]);
    assert_eq!(breaks(&server), [before], "{provider}");
    assert_has(&server.requests()[before]["tools"].to_string(), "mcp__late__say");
}

#[test]
fn on_anthropics_protocol_only_a_compaction_breaks_the_cache() {
    a_long_conversation_stays_cached("anthropic", 22);
}

#[test]
fn on_responses_only_a_compaction_breaks_the_cache() {
    a_long_conversation_stays_cached("openai", 22);
}

#[test]
fn on_chat_completions_only_a_compaction_breaks_the_cache() {
    a_long_conversation_stays_cached("openrouter", 22);
}

#[test]
fn with_mistrals_order_of_messages_only_a_compaction_breaks_the_cache() {
    a_long_conversation_stays_cached("mistral", 3);
}

#[test]
fn more_images_than_a_provider_takes_bring_a_compaction_and_no_silent_edit() {
    let (world, server) = built_in("mistral");
    server.push_verdict(Step::text("The summary."));
    let looks = (0..10).map(|number| Step::calls(vec![picture(&world, number, 8)]));
    server.replace(looks.chain([Step::text("Done.")]).collect());
    assert_has(&world.run(&["exec", "go"]).stderr, "compacted the conversation");
    let images = |request: &Value| request.to_string().matches("data:image/png").count();
    assert_eq!(
        Vec::from_iter(server.requests().iter().map(images)),
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 4, 5]
    );
    assert_eq!(breaks(&server), [9]);
}
