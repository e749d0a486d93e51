//! What a server can start with, write and reach, and what its calls must pass.

use serde_json::json;

use super::{Listening, PATIENT, TOKEN, own, program};
use crate::daily::{PLANTED, last_request};
use crate::network::servers;
use crate::support::server::Step;
use crate::support::talk::{Talk, is_running, marker};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

fn offered(talk: &Talk) -> String {
    talk.server.requests()[0]["tools"].to_string()
}

#[test]
fn a_projects_server_starts_only_with_the_config_that_the_user_trusted() {
    let mut world = World::new();
    world.configure(PATIENT);
    world.set_env("MY_TOKEN", TOKEN);
    let describe = |world: &World, note: &str| {
        let env = json!({"GIVEN": "${MY_TOKEN}", "NOTE": note});
        let server =
            json!({"command": program(world, "everything"), "env": env, "theirOwnField": 1});
        world.write(
            ".mcp.json",
            json!({"mcpServers": {"demo": server, "old": {"type": "sse"}}}).to_string(),
        );
    };
    describe(&world, "first");
    let mut talk = Talk::start(&mut world);
    talk.finish();
    assert_has(&talk.notices(), "demo: not trusted; `backstay mcp trust demo`");
    assert_has(&talk.notices(), "old: cannot be used: the old SSE transport");
    assert_lacks(&offered(&talk), "mcp__");

    let mut user = User::start(&mut world);
    assert_has(&user.terminal.wait_for_dialog(), "GIVEN=${MY_TOKEN}");
    user.terminal.send("y").wait_until("the dialog closes", |screen| !screen.contains("Trust"));
    let calls = [("mcp__demo__get-env", json!({})), ("mcp__demo__get-tiny-image", json!({}))];
    user.turn("go", vec![Step::calls(calls.into())]);
    let variables = &user.server.results()[0];
    assert_has(variables, "BACKSTAY_CONTAINED");
    assert_has(variables, r#""GIVEN": "[scrubbed: MY_TOKEN]""#);
    assert_has(&last_request(&user.server), "data:image/png;base64,");
    assert_lacks(&user.run("env; cat /proc/*/environ"), "GIVEN");
    user.terminal.submit("/mcp").wait_for("demo: ready, with the tools: echo");

    describe(&world, "second");
    user.begin(Step::call("mcp__demo__echo", json!({"message": "hi"})));
    assert_has(&user.terminal.wait_for_dialog(), "changed since you trusted it");
    user.terminal.send("n");
    assert_has(&user.result(), "there is no tool called mcp__demo__echo");

    assert_has(&world.run(&["mcp", "list"]).ok(), "demo (.mcp.json): changed since");
    assert_has(&world.run(&["mcp", "trust", "demo"]).ok(), "NOTE=second");
    assert_has(&world.run(&["mcp", "check"]).stdout, "demo: ready, with the tools: echo");
    assert_has(&world.read("~/.local/share/backstay/mcp-trust.json"), r#""version": 1"#);
    assert_ne!(world.inside("echo > ~/.local/share/backstay/mcp-trust.json").status, Some(0));
    assert_has(&world.run(&["--profile", "secure", "mcp", "list"]).ok(), "demo (.mcp.json): off");
    world.run(&["mcp", "untrust", "demo"]).ok();
    assert_has(&world.run(&["mcp", "list"]).ok(), "demo (.mcp.json): not trusted");
}

#[test]
fn a_server_writes_only_its_grants_and_undo_covers_them() {
    let mut world = World::new();
    world.write(".env", TOKEN);
    world.outside("mkdir -p ~/notes out/.vscode; echo old > out/.vscode/tasks.json").ok();
    let home = world.home.display().to_string();
    let before = world.listing("~/notes");
    let file = |path: &str| json!({"path": format!("{home}/{path}"), "content": "new"});
    let tool = "mcp__filesystem__write_file";
    let server = own(&world, "filesystem", &format!("args = ['{home}']"));
    let config = |write: &str| format!("{server}write = {write}\n");

    world.configure(&config("['out', '~/notes']"));
    let mut talk = Talk::start(&mut world);
    for closed in ["app/a", "elsewhere", "app/out/.vscode/tasks.json"] {
        assert_has(&talk.call(tool, file(closed)).is("failed"), "this server is sandboxed");
    }
    assert_lacks(&talk.call("mcp__filesystem__read_text_file", file("app/.env")).ok(), TOKEN);
    talk.call(tool, file("app/out/a")).ok();
    talk.call(tool, file("notes/n")).ok();
    assert_eq!(talk.finish()["changed"], json!(["out/a", "~/notes/n"]));
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.listing("~/notes"), before);
    assert!(!world.path("out/a").exists());

    world.configure(&config("['.']"));
    let mut talk = Talk::with(&mut world, &["--mode", "plan"]);
    assert_has(&talk.call(tool, file("app/a")).refused("gated"), "plan mode");
    talk.call("mcp__filesystem__list_directory", file("app")).ok();
    talk.finish();

    let mut user = User::start(&mut world);
    assert_has(&user.turn("go", vec![Step::call(tool, file("app/a"))]), "changed 1 file");
    world.write("mine", "the user's own");
    user.terminal.submit("/undo").wait_for_dialog();
    user.terminal.send("y");
    eventually("the undo", || !world.path("a").exists());
    user.turn("again", vec![Step::call(tool, file("app/b"))]);
    assert_eq!(world.outside("ls").ok(), "b\nmine\nout\n");

    world.configure(&config("['.vscode', '~']"));
    let mut talk = Talk::start(&mut world);
    talk.finish();
    assert_has(&talk.notices(), "it cannot write .vscode");
}

#[test]
fn calls_pass_rules_modes_and_screening() {
    let mut world = World::new();
    let rules = "[[tools.rules]]\ntools = ['mcp__everything__get-sum']\naction = 'block'";
    world.configure(&own(&world, "everything", rules));
    let echo = |message: &str| json!({"message": message});
    let mut talk = Talk::start(&mut world);
    talk.call("mcp__everything__get-sum", json!({"a": 1, "b": 2})).refused("gated");
    talk.call("mcp__everything__echo", json!({})).is("failed");
    assert_has(
        &talk.call("mcp__everything__echo", echo(PLANTED)).ok(),
        "possible prompt injection",
    );
    talk.call("mcp__everything__echo", echo("hi")).refused("gated");
    assert_lacks(&talk.notices(), "offered");

    let mut user = User::start_by(&mut world, |world| world.backstay(&["--mode", "cautious"]));
    let call = Step::call("mcp__everything__echo", echo("hi"));
    assert_eq!(user.allow_call(call, r#"{"message":"hi"}"#), "Echo: hi");
}

#[test]
fn a_silent_or_dead_server_holds_nothing_up_and_reaches_only_its_hosts() {
    let mut world = World::new();
    let seconds = marker();
    let open = servers::web(&world);
    let closed = servers::web(&world);
    world.configure(&format!(
        "mcp.wait_s = 1\n[mcp.servers.silent]\ncommand = 'sleep'\nargs = ['{seconds}']"
    ));
    let mut user = User::start(&mut world);
    assert_has(&user.turn("go", vec![]), "MCP server silent: still starting");
    eventually("it runs", || is_running(&seconds));
    user.terminal.submit("/quit").exit_code();
    assert!(!is_running(&seconds));

    let line = format!("curl -sS 127.0.0.1:{open} 127.0.0.1:{closed} >&2; exit 3");
    world.configure(&format!(
        "[mcp.servers.dead]\ncommand = 'bash'\nargs = ['-c', '{line}']\nhosts = ['127.0.0.1:{open}']"
    ));
    let checked = world.run(&["mcp", "check"]);
    assert_has(&checked.stdout, "dead: failed to start: it ended with exit status 3");
    assert_has(&checked.stdout, &format!("hello from 127.0.0.1:{open}"));
    assert_lacks(&checked.stdout, &format!("hello from 127.0.0.1:{closed}"));
    checked.fails(1);
}

#[test]
fn a_server_that_answers_badly_and_ends_well_is_reported_by_its_answer() {
    let world = World::new();
    let answer = r#"{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"2025-06-18"}}"#;
    world.write("server", format!("read -r request; echo '{answer}'; cat > /dev/null"));
    world.configure("[mcp.servers.terse]\ncommand = 'bash'\nargs = ['server']");
    let checked = world.run(&["mcp", "check"]);
    assert_has(&checked.stdout, "terse: failed to start: it did not answer as an MCP server");
    checked.fails(1);
}

#[test]
fn an_http_server_is_reached_through_the_proxy() {
    let mut world = World::new();
    let server = Listening::everything(&world, 0);
    let config = server.config() + "headers = { X-Note = 'a' }\n";
    world.configure(&config);
    let mut user = User::start(&mut world);
    user.turn("go", vec![Step::call("mcp__everything__get-sum", json!({"a": 40, "b": 2}))]);
    assert_has(&user.server.results()[0], "42");

    world.configure(&format!("network.mode = 'none'\n{config}"));
    let sum = Step::call("mcp__everything__get-sum", json!({"a": 1, "b": 2}));
    assert_has(&user.turn("again", vec![sum]), "network.mode is none");
    assert_has(&user.server.results()[1], "its server is not running");
}

#[test]
fn a_server_keeps_its_files_in_the_home_while_commands_cannot_read_them() {
    let mut world = World::new();
    world.write("~/notes/a.txt", "for-the-server");
    let notes = world.path("~/notes");
    world.configure(&own(&world, "filesystem", &format!("args = [{notes:?}]")));
    let mut talk = Talk::start(&mut world);
    for _ in 0..2 {
        let read =
            talk.call("mcp__filesystem__read_text_file", json!({"path": notes.join("a.txt")}));
        assert_has(&read.ok(), "for-the-server");
        assert_has(&talk.unread("cat ~/notes/a.txt").is("failed"), "Permission denied");
    }
    talk.finish();
}
