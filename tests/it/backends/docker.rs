//! Commands in containers, against a real engine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::server::Step;
use crate::support::talk::{Talk, is_running, marker};
use crate::support::terminal::ESC;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

/// Prints the first of a cgroup's files that exists, so that both versions of cgroups serve.
const LIMIT: &str = "limit() { cd /sys/fs/cgroup; cat \"$@\" 2>/dev/null | head -n 1; }; ";

#[test]
fn each_default_holds_inside_the_container() {
    let mut world = World::in_docker("");
    world.set_env("MY_TOKEN", "made-up");
    for file in [".env", ".env.example", "tracked.key", "~/notes"] {
        world.write(file, "made-up\n");
    }
    world.write("deep/.vscode/tasks.json", "{}\n");
    world.outside("git init -q && git -c safe.directory='*' add tracked.key").ok();
    world.give_away();
    let owner = format!("{}\n", world.owner());
    for (line, expected) in [
        ("echo $(id -u):$(id -g)", owner.as_str()),
        ("pwd; echo $FROM_IMAGE ${MY_TOKEN-gone}", "/workspace\nyes gone\n"),
        ("ls /sys/class/net", "lo\n"),
        ("touch /var/open/x 2>&1 | grep -c Read-only", "1\n"),
        (
            "grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status | cut -f2",
            "0000000000000000\n0000000000000000\n1\n",
        ),
        ("limit memory.max memory/memory.limit_in_bytes", "1073741824\n"),
        ("limit cpu.max cpu/cpu.cfs_quota_us | cut -d' ' -f1", "100000\n"),
        ("limit pids.max pids/pids.max", "256\n"),
        ("cat .env .env.example tracked.key; ls -A .git; cat ~/notes 2>/dev/null; true", ""),
        (
            "cat deep/.vscode/tasks.json; exec 2>/dev/null; echo > deep/.vscode/tasks.json || mv deep moved || echo kept",
            "{}\nkept\n",
        ),
        ("find / -type s -not -path '/proc/*' 2>/dev/null; true", ""),
        ("echo new > made; echo x > /tmp/x; echo y > $SCRATCH/y; cat /tmp/x $SCRATCH/y", "x\ny\n"),
    ] {
        assert_eq!(world.inside(&format!("{LIMIT}{line}")).ok(), expected, "{line}");
    }
    assert_eq!(world.outside("stat -c %u:%g made").ok(), owner);
    world.run(&["undo", "--yes"]).ok();
    assert!(!world.path("made").exists() && world.containers().is_empty());
}

#[test]
fn each_default_is_a_setting() {
    let world = World::in_docker(
        "read_only_root = false\ncapabilities = [\"NET_RAW\"]\nno_new_privileges = false\nmemory_mb = 64\ncpus = 2\nprocesses = 50
        workspace = \"/code\"\nblank_all = false\nuser = \"77:88\"\nnetwork = \"host\"",
    );
    world.write(".env.example", "sample\n");
    world.write(".env", "made-up\n");
    let line = "pwd; cat .env .env.example; echo $(id -u):$(id -g); touch /var/open/x; grep -E 'CapBnd|NoNewPrivs' /proc/self/status | cut -f2
        limit memory.max memory/memory.limit_in_bytes; limit cpu.max cpu/cpu.cfs_quota_us | cut -d' ' -f1; limit pids.max pids/pids.max; readlink /proc/self/ns/net";
    let network = std::fs::read_link("/proc/self/ns/net").unwrap();
    let expected = format!(
        "/code\nsample\n77:88\n0000000000002000\n0\n67108864\n200000\n50\n{}\n",
        network.display()
    );
    assert_eq!(world.inside(&format!("set -e; {LIMIT}{line}")).ok(), expected);
    assert_has(&world.inside("tail /dev/zero").stderr, "docker.memory_mb");
}

#[test]
fn exec_mode_keeps_its_container_until_the_plan_changes_and_run_mode_never_does() {
    let mut world = World::in_docker("");
    let mut talk = Talk::start(&mut world);
    let first = talk.shell("hostname").ok();
    talk.shell("mkdir sub; cd sub; export KEPT=1; echo x > /tmp/note; echo y > file").ok();
    assert_eq!(talk.shell("hostname; echo $PWD $KEPT").ok(), format!("{first}/workspace/sub 1\n"));
    assert_has(&talk.read("/tmp/note").ok(), "x");
    assert_has(&talk.read("/workspace/sub/file").ok(), "y");
    assert_has(&talk.server.requests()[0].to_string(), "Working folder: /workspace ");

    world.write("sub/.env", "made-up");
    let second = talk.unread("hostname; cat .env /tmp/note").ok();
    assert!(
        !second.starts_with(&first) && second.ends_with("x\n") && !second.contains("made-up"),
        "{second}"
    );
    assert_eq!(world.containers().len(), 1);
    talk.finish();
    assert!(world.containers().is_empty());

    let mut world = World::in_docker("mode = \"run\"");
    let mut talk = Talk::start(&mut world);
    assert_ne!(talk.shell("hostname").ok(), talk.shell("hostname").ok());
    assert!(world.containers().is_empty());
}

#[test]
fn a_time_limit_and_esc_end_the_process_in_the_container_and_a_job_goes_on() {
    let mut world = World::in_docker("");
    world.write("page", "served\n");
    let mut user = User::start(&mut world);
    user.terminal.wait_for("auto · docker");
    user.begin(Step::call(
        "shell",
        json!({"command": "httpd -f -p 127.0.0.1:8080", "background": true}),
    ));
    user.result();
    let [late, orphan, stopped] = [marker(), marker(), marker()];
    user.begin(Step::call(
        "shell",
        json!({"command": format!("(setsid sleep {orphan} &); sleep {late}"), "timeout_s": 1}),
    ));
    assert_has(&user.result(), "timed out");
    user.begin(Step::shell(&format!("sleep {stopped}")));
    eventually("it sleeps", || is_running(&stopped));
    user.terminal.send(ESC).wait_for_end("interrupted");
    assert!(![late, orphan, stopped].iter().any(|sleeper| is_running(sleeper)));
    assert_eq!(
        user.run(
            "until wget -Y off -qO- http://127.0.0.1:8080/page 2>/dev/null; do sleep 0.1; done"
        ),
        "served\n"
    );
}

#[test]
fn exits_undo_and_the_guard_work_as_under_bubblewrap() {
    let mut world = World::in_docker("");
    world.write("~/notes/old", "old\n");
    world.write("kept", "kept\n");
    let [open, closed] = [(); 2].map(|()| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
                client.write_all(b"HTTP/1.0 200 OK\r\n\r\nanswered\n").ok();
            }
        });
        port
    });
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let fetch =
        |port| format!("wget -Y off -qO- http://127.0.0.1:{port}/ 2>/dev/null || echo closed");
    let line = format!("{}; {}", fetch(open), fetch(closed));
    let granted = talk
        .call("shell", json!({"command": line, "needs": {"hosts": [format!("127.0.0.1:{open}")]}}));
    assert_has(&granted.ok(), "answered\nclosed\n");
    assert_has(&talk.shell(&line).ok(), "closed\nclosed\n");

    let copied = talk.shell("echo new > ~/notes/new; eval 'cat ~/notes/o'ld; rm /workspace/kept");
    assert_eq!(copied.exits, ["write"]);
    assert_lacks(&copied.ok(), "old");
    assert_eq!(world.read("~/notes/new"), "new\n");
    let read = talk.shell("cat ~/notes/old");
    assert_eq!(read.exits, ["read"]);
    assert_eq!(read.ok(), world.read("~/notes/old"));
    assert_has(&talk.unread("mkdir .vscode; echo {} > .vscode/tasks.json").ok(), "quarantine");
    talk.finish();
    world.run(&["undo", "--yes"]).ok();
    assert!(
        world.path("kept").exists()
            && !world.path("~/notes/new").exists()
            && !world.path(".vscode").exists()
    );
}

#[test]
fn a_killed_backstays_container_is_gone_after_the_next_start() {
    let mut world = World::in_docker("");
    let mut living = Talk::start(&mut world);
    living.shell("true").ok();
    let [own] = <[String; 1]>::try_from(world.containers()).unwrap();
    let mut killed = Talk::start(&mut world);
    killed.shell("true").ok();
    // Frozen, so that it cannot end by itself.
    let other = world.containers().into_iter().find(|id| *id != own).unwrap();
    world.outside(&format!("docker pause {other}")).ok();
    drop(killed);

    // This one's owner has the id of a living process, and another time of start.
    let label = world
        .outside(&format!(
            "docker inspect -f '{{{{index .Config.Labels \"backstay.owner\"}}}}' {own}"
        ))
        .ok();
    let reused = format!("{} 1", label.rsplit_once(' ').unwrap().0);
    world.outside(&format!("docker create --network none --label 'backstay.owner={reused}' -v \"$PWD:/p\" backstay-test-bare sleep 999")).ok();
    world.inside("true").ok();
    assert_eq!(world.containers(), [own]);
    living.shell("true").ok();
}

#[test]
fn only_its_writable_folders_are_open_and_they_are_trimmed() {
    let mut world =
        World::in_docker("mode = \"run\"\nwritable = [\"out\"]\nmax_writable_size = 10");
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("touch beside; echo small > out/a; seq 99 > out/b").ok();
    assert_has(&said, "Read-only file system");
    assert_has(&said, "out/b (288 bytes)");
    assert_eq!(world.outside("find . -type f").ok(), "./out/a\n");
}
