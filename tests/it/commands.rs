//! `project`, `status`, `--dry-run` and `tour`.

use serde_json::{Value, json};

use crate::support::server::{Api, ModelServer};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn projects_are_added_listed_and_removed() {
    let world = World::unregistered();
    world.write("sub/file", "");
    assert_eq!(world.run(&["project", "add"]).ok(), "registered ~/app\n");
    world.run(&["project", "add", "."]).ok();
    assert_eq!(world.run(&["project", "list"]).ok(), format!("{}\n", world.project.display()));
    assert_has(&world.run(&["-C", "sub", "status"]).ok(), "~/app (registered)");
    world.run(&["project", "remove"]).ok();
    assert_has(&world.run(&["project", "remove"]).fails(1), "not a registered project");
    assert_has(&world.run(&["project", "add", "missing"]).fails(2), "missing");
    world.write("~/.ssh/config", "");
    assert_has(&world.run(&["project", "add", "../.ssh"]).fails(2), "SSH keys");
}

#[test]
fn a_dry_run_calls_no_model_and_changes_nothing() {
    let mut world = World::unregistered();
    let server = ModelServer::start(Api::Responses, Vec::new());
    server.attach(&mut world);
    for registered in [false, true] {
        let before = world.listing("~");
        let text = world.run(&["--dry-run", "--mode", "plan", "--model", "other"]).ok();
        assert_has(&text, &format!("other at {}", server.url()));
        let printed = world.run(&["--dry-run", "--json"]).ok();
        assert_lacks(&(text + &printed), crate::support::server::KEY);
        let report: Value = serde_json::from_str(&printed).unwrap();
        let found = json!([
            report["model"]["api"],
            report["mode"],
            report["project"]["registered"],
            report["sandbox"]["ready"]
        ]);
        assert_eq!(found, json!(["responses", "auto", registered, true]));
        assert_eq!(world.listing("~"), before);
        world.run(&["project", "add"]).ok();
    }
    assert!(server.requests().is_empty());
}

#[test]
fn bad_usage_says_what_to_do() {
    let world = World::new();
    assert_has(&world.run(&[]).fails(2), "backstay exec");
    assert_has(&world.run(&["exec", "go"]).fails(2), "no model is set up");
    assert_has(&world.run(&["exec", "--continue", "go"]).fails(1), "no conversation to continue");
    assert_has(&world.run(&["resume", "unknown"]).fails(1), "backstay history");
    assert_has(&world.run(&["-C", "missing", "status"]).fails(2), "missing");
    world.configure("[sandbox]\nwrite_roots = [\"~\"]\n");
    assert_has(&world.run(&["--dry-run"]).fails(2), "never a write root");
}

#[test]
fn the_tour_prints_as_text_and_leaves_nothing() {
    let mut world = World::unregistered();
    world.write("~/tmp/kept", "");
    world.set_env("TMPDIR", world.path("~/tmp"));
    let before = world.listing("~");
    let tour = world.run(&["tour"]).ok();
    for part in [
        "scripted model",
        "FAIL: 2 teas",
        "+   total=$((total + price * count))",
        "ok: the total is 1400",
        "✗ total.sh:",
        "checked: bash test.sh ✓, stale since 1 file changed",
        "0 .env",
        "reviewer allowed a write to ~/notes/result.txt",
        "reviewer refused a connection to downloads.invalid:443",
        "nobody is attached (reviewer unsure",
        "blocked by the sandbox: a write to ~/notes/ideas.txt",
        "recipes/scones.txt (deleted)",
        "restored 3 files",
    ] {
        assert_has(&tour, part);
    }
    assert_eq!(world.listing("~"), before);
}

#[test]
fn a_block_names_the_file_that_was_met_and_not_its_namesake() {
    let mut world = World::new();
    world.write(".env", "A=made-up");
    world.write("api/.env", "B=made-up");
    let mut talk = Talk::start(&mut world);
    let said = talk.unread("rm api/.env").is("failed");
    assert_has(&said, r#"needs.write = ["api/.env"]"#);
    assert_lacks(&said, r#"[".env"]"#);
    for line in ["cat ./.env", "cat $PWD/.env", "cat ~/app/.env"] {
        assert_has(&talk.unread(line).ok(), r#"needs.read = [".env"]"#);
    }
}

#[test]
fn a_server_on_the_hosts_loopback_is_named_with_the_grant_that_reaches_it() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let said = talk.shell(&format!(": </dev/tcp/127.0.0.1/{port}")).is("failed");
    assert_has(&said, &format!(r#"needs.hosts = ["localhost:{port}"]"#));
}
