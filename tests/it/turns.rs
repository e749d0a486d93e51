//! Whole turns through `exec`: the loop, its output, modes, and exits with nobody attached.

use std::io::Write;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::samples;
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::{Talk, is_running, marker};
use crate::support::world::{World, assert_has, eventually};

#[test]
fn a_turn_mends_a_cargo_project_and_a_python_project() {
    let cargo = (
        samples::cargo_project as fn(&World) -> _,
        "src/lib.rs",
        "test result: ok",
        Api::Anthropic,
    );
    for (sample, source, passed, api) in
        [cargo, (samples::python_project, "sums.py", "OK", Api::Responses)]
    {
        let mut world = World::new();
        let server = ModelServer::start(api, sample(&world));
        server.attach(&mut world);
        let ran = world.run(&["exec", "make the failing test pass"]);
        assert_has(&ran.stderr, "changed 1 file (+1 −1)");
        assert_has(&ran.stderr, &format!(": {source} · backstay diff · backstay undo"));
        let history = world.run(&["history", "--verbose"]).ok();
        assert_has(&history, "the sandbox could write: ~/app");
        assert_eq!(ran.ok().trim(), samples::DONE);
        let results = server.results();
        assert_has(&results[0], "FAILED");
        assert_has(&results[4], passed);
        assert_has(&world.read(source), "a + b");
    }
}

#[test]
fn the_first_request_is_at_most_12_kb_and_its_prefix_is_stable() {
    for api in Api::ALL {
        let mut world = World::new();
        let server = ModelServer::start(api, vec![Step::shell("true"), Step::text("done")]);
        server.attach(&mut world);
        world.run(&["--model", "gpt-5", "exec", "make the failing test pass"]).ok();
        let requests = server.requests();
        let size = requests[0].to_string().len();
        println!("first request, {}: {size} bytes", api.name());
        assert!(size <= 12_000, "{size}");
        assert_has(&requests[0]["tools"].to_string(), "apply_patch");
        assert_eq!(requests[0]["tools"], requests[1]["tools"]);
    }
}

#[test]
fn json_lines_tell_the_whole_turn() {
    let mut world = World::new();
    world.write("gone.txt", "x");
    world.write(".gitignore", "*.log\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("mkdir -p a/b && echo x > a/b/new.txt; rm gone.txt; echo x > passing; rm passing; echo x > build.log").ok();
    talk.write("~/notes.txt", "x").refused("write");
    assert_eq!(talk.finish()["changed"], json!(["a/b/new.txt", "gone.txt"]));
    let kinds: Vec<_> = talk.events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(
        kinds,
        ["turn_started", "call", "result", "call", "exit", "result", "text", "turn_finished"]
    );
    assert_eq!(
        (&talk.events[4]["judge"], &talk.events[4]["allowed"]),
        (&json!("nobody"), &json!(false))
    );
    assert_has(&world.run(&["history"]).ok(), "write ~/notes.txt: refused");
}

#[test]
fn the_prompt_can_come_from_stdin() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, vec![Step::text("\x1b[2Jhello")]);
    server.attach(&mut world);
    let mut child = world
        .backstay(&["exec", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"from a pipe\n").unwrap();
    assert_eq!(String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(), "␛[2Jhello\n");
    assert_has(&server.requests()[0].to_string(), "from a pipe");
    assert_has(&world.run(&["exec", "-"]).fails(2), "the prompt is empty");
}

#[test]
fn read_only_calls_run_side_by_side() {
    let mut world = World::new();
    world.outside("mkfifo first second").ok();
    let mut talk = Talk::start(&mut world);
    let cat = |name: &str| ("shell", json!({"command": format!("cat {name}")}));
    talk.server.push(Step::calls(vec![cat("first"), cat("second")]));
    // One after the other, the second would never start.
    for name in ["second", "first"] {
        world.write(name, name);
        assert_eq!(talk.result().ok(), name);
    }
    talk.finish();
    assert_eq!(talk.server.results(), ["first", "second"]);
}

#[test]
fn a_bad_call_is_explained_and_the_turn_goes_on() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.call("teleport", json!({})).is("failed"), "no tool called teleport");
    assert_has(&talk.call("shell", json!({"cmd": "ls"})).is("failed"), "missing field `command`");
    assert_has(
        &talk.call("shell", json!({"command": "ls", "needs": {"net": true}})).is("failed"),
        "unknown field `net`",
    );
    talk.server.push(Step::raw_call("shell", "{\"command\": \"touch half"));
    assert_has(&talk.result().is("failed"), "not a JSON object");
    talk.call(
        "shell",
        json!({"command": "true", "timeout_s": "30", "background": null, "needs": {}}),
    )
    .ok();
    talk.finish();
}

#[test]
fn every_need_is_refused_with_nobody_attached() {
    let mut world = World::new();
    world.write(".env", "KEY=made-up");
    world.write("~/.ssh/id_rsa", "made-up");
    let _socket = std::os::unix::net::UnixListener::bind(world.path("~/s.sock")).unwrap();
    let mut talk = Talk::start(&mut world);
    for (needs, kind, why) in [
        (json!({"write": ["~/notes"]}), "write", "nobody is attached"),
        (json!({"hosts": ["example.test:443"]}), "host", "nobody is attached"),
        (json!({"sockets": ["~/s.sock"]}), "socket", "nobody is attached"),
        (json!({"devices": ["/dev/zero"]}), "device", "nobody is attached"),
        (json!({"read": [".env"]}), "masked_read", "nobody is attached"),
        (json!({"write": ["~/.bashrc"]}), "persistence", "nobody is attached"),
        (json!({"outside": true}), "outside", "nobody is attached"),
        (json!({"read": ["~/.ssh/id_rsa"]}), "secret", "never opens"),
        (json!({"write": ["~/.config/backstay/config.toml"]}), "config", "never open"),
        (json!({"write": ["~"]}), "write", "never a write root"),
    ] {
        assert_has(
            &talk.call("shell", json!({"command": "touch ran", "needs": needs})).refused(kind),
            why,
        );
    }
    assert!(!world.path("ran").exists());
    // What the sandbox gives anyway is no exit.
    talk.call(
        "shell",
        json!({"command": "touch ran", "needs": {"write": ["ran", "/tmp/x"], "read": ["ran"]}}),
    )
    .ok();
    talk.finish();
}

#[test]
fn plan_mode_is_read_only_and_cautious_mode_only_reads_unasked() {
    let mut world = World::new();
    world.write("a.txt", "before");
    let mut talk = Talk::with(&mut world, &["--mode", "plan"]);
    assert_has(&talk.shell("echo after > a.txt").is("failed"), "Read-only file system");
    assert_has(&talk.edit("a.txt", "before", "after").refused("write"), "plan mode");
    talk.shell("echo notes > $SCRATCH/plan.md").ok();
    talk.finish();

    let mut talk = Talk::with(&mut world, &["--mode", "cautious"]);
    assert_eq!(talk.shell("cat a.txt | head -1").ok(), "before");
    assert_has(&talk.shell("echo after > a.txt").is("refused"), "cautious");
    talk.edit("a.txt", "before", "after").is("refused");
    talk.finish();
    assert_eq!(world.read("a.txt"), "before");
}

#[test]
fn an_unregistered_folder_is_read_only_and_exec_says_so_first() {
    let mut world = World::unregistered();
    let mut talk = Talk::start(&mut world);
    talk.shell("touch new").is("failed");
    talk.write("new", "x").refused("write");
    talk.write("$SCRATCH/new", "x").ok();
    talk.finish();
    assert_has(talk.events[0]["text"].as_str().unwrap(), "backstay project add");
    assert!(!world.path("new").exists());
}

#[test]
fn the_home_folder_is_never_a_write_root() {
    let mut world = World::unregistered();
    world.write("~/.env", "KEY=made-up");
    let mut talk = Talk::with(&mut world, &["-C", ".."]);
    assert_has(&talk.unread("touch new").is("refused"), "cautious");
    talk.shell("cat .env").refused("masked_read");
    talk.finish();
    assert_has(&talk.notices(), "never a write root");
    for arguments in [
        &["project", "add", ".."][..],
        &["project", "add", "/"],
        &["-C", "..", "sandbox", "run", "--", "true"],
    ] {
        assert_has(&world.run(arguments).fails(2), "never a write root");
    }
}

#[test]
fn a_signal_or_a_kill_ends_the_whole_tree_and_leaves_no_file() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut world = World::new();
        world.write(".env", "KEY=made-up");
        world.init_git();
        let before = world.listing(".");
        let of_job = marker();
        let detached = marker();
        let mut talk = Talk::start(&mut world);
        talk.job(&format!("sleep {of_job}")).ok();
        talk.server.push(Step::shell(&format!(
            "trap '' TERM INT HUP; (setsid sleep {detached} &); sleep 9999"
        )));
        eventually("both run", || is_running(&of_job) && is_running(&detached));
        assert_eq!(world.listing("."), before);
        kill(Pid::from_raw(talk.child.id() as i32), signal).unwrap();
        if signal == Signal::SIGINT {
            talk.result().is("interrupted");
            assert_eq!(talk.until("turn_finished")["outcome"], "interrupted");
        }
        eventually("both end", || !is_running(&of_job) && !is_running(&detached));
        assert_eq!(world.listing("."), before);
    }
}

#[test]
fn a_project_that_vanishes_is_named() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.shell("true").ok();
    std::fs::rename(&world.project, world.path("~/moved")).unwrap();
    assert_has(&talk.shell("true").is("failed"), "~/app has been moved or removed");
    std::fs::rename(world.path("~/moved"), &world.project).unwrap();
    world.write(".env", "KEY=made-up");
    talk.shell("cat .env").refused("masked_read");
    talk.finish();
}

#[test]
fn a_busy_turn_ends_in_three_lines_and_the_history_has_the_rest() {
    let mut world = World::new();
    let port = crate::network::servers::web(&world);
    world.configure(&format!("network.allow = ['localhost:{port}']"));
    world.write("work.sh", format!(
        "mkdir -p generated/scripts; for n in $(seq 30); do echo > generated/scripts/step-$n.sh; done
        chmod +x generated/scripts/*; curl -sS localhost:{port}"
    ));
    let server =
        ModelServer::start(Api::Chat, vec![Step::shell("bash work.sh"), Step::text("done")]);
    server.attach(&mut world);
    let progress = world.run(&["exec", "go"]).stderr;
    let ending = &progress[progress.find("changed 30 files").expect(&progress)..];
    assert!(ending.lines().count() <= 3, "{ending}");
    assert!(ending.lines().all(|line| line.chars().count() <= 80), "{ending}");
    assert_has(ending, "runs later");
    assert_has(ending, &format!("network: localhost:{port}"));
    assert_has(&world.run(&["history", "--verbose"]).ok(), "generated/scripts/step-9.sh");
}
