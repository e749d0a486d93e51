//! The `shell` and `job` tools.

use serde_json::json;

use crate::support::talk::{Talk, is_running, marker};
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn the_folder_and_variables_carry_over_but_no_secret_does() {
    let mut world = World::new();
    world.set_env("GOING", "here");
    let mut talk = Talk::start(&mut world);
    let first = talk.shell("mkdir sub && cd sub && export KEPT=$'a\\nb' MY_TOKEN=made-up; unset GOING; set -eu; exit 3").is("failed");
    assert_has(&first, "MY_TOKEN");
    assert_has(&first, "[exit status 3]");
    assert_eq!(
        talk.shell(r#"echo "${PWD##*/} $KEPT ${MY_TOKEN-none} ${GOING-none}""#).ok(),
        "sub a\nb none none\n"
    );

    std::fs::remove_dir(world.path("sub")).unwrap();
    assert_has(&talk.shell("touch elsewhere").is("failed"), "not run");
    assert_has(&talk.shell("pwd").ok(), "/app\n");
    assert!(!world.path("elsewhere").exists());
    talk.finish();
}

#[test]
fn an_activated_virtualenv_lasts() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.shell("python3 -m venv --without-pip .venv && . .venv/bin/activate").ok();
    assert_has(&talk.shell("python -c 'import sys; print(sys.prefix)'").ok(), "/app/.venv");
    talk.finish();
}

#[test]
fn a_time_limit_is_marked_and_keeps_the_output() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let sleeper = marker();
    let output = talk
        .call("shell", json!({"command": format!("echo started; sleep {sleeper}"), "timeout_s": 2}))
        .is("timed_out");
    assert_eq!(output, "started\n[timed out: ended at its time limit of 2 s]");
    assert!(!is_running(&sleeper));
    talk.finish();
}

#[test]
fn long_output_gives_a_head_a_tail_and_a_file() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let output = talk.shell("seq 200000").ok();
    assert!(
        output.starts_with("1\n2\n")
            && output.ends_with("199999\n200000\n")
            && output.len() < 25_000
    );
    assert_has(&output, "$SCRATCH/output-1.log");
    talk.shell("seq 200000 | cmp - $SCRATCH/output-1.log").ok();
    let page = talk
        .call("read_file", json!({"path": "$SCRATCH/output-1.log", "offset": 100_000, "limit": 1}))
        .ok();
    assert!(page.starts_with("100000\t100000\n"), "{page}");
    assert_eq!(
        talk.shell(&format!("wc -c <<'END'\n{}\nEND", "x".repeat(300_000))).ok(),
        "300001\n"
    );
    talk.finish();
}

#[test]
fn nothing_waits_on_a_terminal_or_an_editor() {
    let mut world = World::new();
    world.init_git();
    world.set_env("EDITOR", "sleep 9999;");
    let mut talk = Talk::start(&mut world);
    let sleeper = marker();
    assert_has(&talk.shell(&format!("sleep {sleeper} &")).ok(), "use background");
    assert!(!is_running(&sleeper));
    talk.shell("read x").is("failed");
    talk.shell("read x < /dev/tty").is("failed");
    assert_has(
        &talk.shell("touch a && git add a && git commit").is("failed"),
        "empty commit message",
    );
    talk.finish();
}

#[test]
fn a_helper_that_outlives_its_command_finishes_its_work_unremarked() {
    // The helper begins its work only once the shell, which holds the other end of its pipe, has gone.
    let line = "exec 3> >(read -r word; cat; for ((i = 0; i < 5000; i++)); do :; done; echo $word >log); echo whole >&3";
    for backend in ["bwrap", "landlock"] {
        let mut world = World::new();
        let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
        assert_eq!(talk.shell(line).ok(), "[no output]", "{backend}");
        assert_eq!(world.read("log"), "whole\n", "{backend}");
        talk.finish();
    }
}

#[test]
fn a_helper_is_not_ended_while_its_write_waits_for_the_snapshot() {
    let world = World::new();
    world.outside("mkdir many; for n in {1..2000}; do echo $n > many/$n; done").ok();
    let line = "exec 3> >(read -r word; cat; echo $word >log); echo whole >&3";
    world.run(&["sandbox", "run", "--", "bash", "-c", line]).ok();
    assert_eq!(world.read("log"), "whole\n");
}

#[test]
fn a_process_that_never_rests_still_ends_with_its_call() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let busy = marker();
    let said = talk.shell(&format!("(exec -a sleep yes {busy} >/dev/null) &")).ok();
    assert_has(&said, "use background");
    assert!(!is_running(&busy));
    talk.finish();
}

#[test]
fn a_block_is_named_with_the_need_that_opens_it() {
    let mut world = World::new();
    world.write("config/.env", "KEY=made-up");
    world.write(".vscode/tasks.json", "{}");
    let _socket = std::os::unix::net::UnixListener::bind(world.path("~/s.sock")).unwrap();
    let mut talk = Talk::start(&mut world);
    assert_has(
        &talk.unread("touch ~/state.json").is("failed"),
        r#"needs.write = ["~/state.json"]"#,
    );
    assert_has(&talk.unread("cat config/.env").ok(), "says nothing about its contents");
    assert_has(
        &talk.shell("rm -r config").is("failed"),
        "config/.env, which is masked and was left in place",
    );
    assert_has(&talk.unread("rm -r .vscode").is("failed"), r#"needs.write = [".vscode"]"#);
    assert_has(
        &talk.unread("curl -s --unix-socket ~/s.sock http://localhost/").is("failed"),
        "needs.sockets",
    );
    assert_has(&talk.unread("h=name.invalid; : </dev/tcp/$h/80").is("failed"), "needs.hosts");
    assert_eq!(world.read("config/.env"), "KEY=made-up");
    talk.finish();
}

#[test]
fn a_job_serves_later_calls_but_not_the_host() {
    let mut world = World::new();
    world.write("page.txt", "served");
    let mut talk = Talk::start(&mut world);
    // The same port is taken on the host, which shows that the loopback is another.
    let host = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = host.local_addr().unwrap().port();
    assert_has(
        &talk.job(&format!("python3 -m http.server --bind 127.0.0.1 {port}")).ok(),
        "job 1 is running",
    );
    let fetch = format!(
        "curl -sS --retry 60 --retry-connrefused --retry-delay 1 http://127.0.0.1:{port}/page.txt"
    );
    assert_has(&talk.shell(&fetch).ok(), "served");
    assert_has(
        &talk.call("job", json!({"action": "output", "id": 1, "wait_s": 60})).ok(),
        "GET /page.txt",
    );
    assert_has(&talk.call("job", json!({"action": "list"})).ok(), "job 1 (running): python3");
    assert_has(&talk.call("job", json!({"action": "stop", "id": 1})).ok(), "job 1 stopped");
    talk.shell(&format!("curl -sS http://127.0.0.1:{port}/")).is("failed");
    assert_has(&talk.call("job", json!({"action": "stop", "id": 7})).is("failed"), "no job 7");
    talk.finish();
}

#[test]
fn a_jobs_socket_in_the_project_answers_later_calls() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let server = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('app.sock'); s.listen(); input(); print('up'); s.accept()[0].send(b'hello')";
    talk.job(&format!("python3 -c \"{server}\"")).ok();
    assert_has(&talk.tell_job("go"), "up");
    let client =
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('app.sock'); print(s.recv(9))";
    assert_has(&talk.shell(&format!("python3 -c \"{client}\"")).ok(), "hello");
    talk.finish();
}

#[test]
fn a_job_keeps_its_masks_and_floors_when_the_host_replaces_them() {
    let mut world = World::new();
    world.write(".env", "KEY=made-up");
    world.write(".gitignore", "*.env\n");
    world.write("~/.netrc", "password made-up");
    world.write(".mcp.json", "{}");
    world.init_git();
    let mut talk = Talk::start(&mut world);
    // Each answer is one line, so that it arrives in one piece.
    talk.job(r#"while read -r line; do echo "<$(eval "$line" 2>&1 | tr '\n' ' ')>"; done"#).ok();
    world.outside("sed -i s/KEY/NEW/ .env; sed -i s/p/P/ ~/.netrc; git config a.b c; echo made-up > late.env; mkdir ~/.aws; echo made-up > ~/.aws/credentials").ok();
    // A launch first brings every running sandbox up to date.
    talk.shell("true").ok();
    let seen = talk.tell_job("cat .env ~/.netrc late.env ~/.aws/credentials; echo >> .git/config");
    assert_lacks(&seen, "made-up");
    assert_has(&seen, ".git/config: Read-only file system");

    std::fs::remove_file(world.path(".mcp.json")).unwrap();
    let last = talk.call("job", json!({"action": "output", "id": 1, "wait_s": 120})).ok();
    assert_has(&last, "stopped: .mcp.json was removed");
    talk.finish();
}

#[test]
fn a_limit_ends_the_call_and_is_named() {
    let mut world = World::new();
    world.configure("[sandbox.limits]\nprocesses = 60\nmemory_mb = 100\ntmp_mb = 2\n");
    let mut talk = Talk::start(&mut world);
    // Bounded, in case the limit should fail.
    let forks = talk.shell("f() { if (($1)); then f $(($1 - 1)) & f $(($1 - 1)) & wait; else sleep 100; fi; }; f 8").is("failed");
    assert_has(&forks, "sandbox.limits.processes");
    let memory = talk
        .shell("python3 -c 'import time; x = b\"x\" * (400 << 20); time.sleep(100)'")
        .is("failed");
    assert_has(&memory, "100 MB of memory (sandbox.limits.memory_mb)");
    assert_has(
        &talk.shell("head -c 3M /dev/zero > /tmp/large").is("failed"),
        "sandbox.limits.tmp_mb",
    );
    talk.shell("rm /tmp/large").ok();
    talk.finish();
}
