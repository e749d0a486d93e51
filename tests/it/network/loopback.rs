//! Ports that lead in from the host's loopback, and out to it.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::script;
use super::servers::web;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn a_job_cannot_use_the_port_that_a_call_was_granted() {
    let mut world = World::new();
    let port = web(&world);
    let get = format!("curl -s http://localhost:{port}/ || echo closed");
    world.write("job.sh", format!("read < /tmp/go; {{ {get}; }} > /tmp/got"));
    world.write("call.sh", format!("echo > /tmp/go; cat /tmp/got; {get}"));
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    talk.shell("mkfifo /tmp/go /tmp/got").ok();
    talk.job("bash job.sh").ok();
    talk.server.push(needing("bash call.sh", json!({"hosts": [format!("localhost:{port}")]})));
    assert_has(&talk.result().ok(), &format!("closed\nhello from localhost:{port}\n"));
}

#[test]
fn a_job_and_a_call_share_the_port_of_a_rule_which_is_named() {
    let mut world = World::new();
    let port = web(&world);
    world.configure(&format!(
        "[[sandbox.allow]]\nkind = \"host\"\nhost = \"localhost\"\nport = {port}\n"
    ));
    world.write("job.sh", format!("while read; do curl -sS http://127.0.0.1:{port}/; done"));
    let mut talk = Talk::start(&mut world);
    talk.job("bash job.sh").ok();
    assert!(talk.shell("true").exits.is_empty());
    talk.server.push(script(
        &world,
        &format!(
            "exec 3<> /dev/tcp/127.0.0.1/{port}; printf 'GET / HTTP/1.0\\n\\n' >&3; tail -1 <&3
        node -e 'fetch(\"http://localhost:{port}\").then(a => a.text()).then(console.log)'"
        ),
    ));
    let called = talk.result();
    assert_eq!(called.exits, ["host"]);
    assert_eq!(called.ok().matches("hello from").count(), 2);
    assert!(talk.events.iter().any(|event| event["judge"] == "rule"));
    assert_has(&talk.tell_job(""), "hello from");

    // The conversation's own server comes first.
    talk.job(&format!("python3 -m http.server -b 127.0.0.1 {port}")).ok();
    eventually("it answers", || {
        talk.shell(&format!("curl -s localhost:{port}")).output.contains("job.sh")
    });
}

#[test]
fn a_browser_reaches_a_jobs_server_once_it_is_published() {
    let mut world = World::new();
    world.write("page", "from the job\n");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let mut user = User::start(&mut world);
    user.terminal.submit("/ports").wait_for("no job listens on a port");
    user.begin(Step::call(
        "shell",
        json!({"command": format!("python3 -m http.server {port}"), "background": true}),
    ));
    user.result();
    let get =
        format!("curl -s --retry 60 --retry-connrefused --retry-delay 1 localhost:{port}/page");
    assert_eq!(user.run(&get), "from the job\n");
    let screen =
        user.terminal.submit("/ports").wait_for(&format!("port {port} is only in the sandbox"));
    assert_eq!(screen.matches("only in the sandbox").count(), 1, "{screen}");

    let screen =
        user.terminal.submit(&format!("/ports publish {port}")).wait_for("is taken on the host");
    let other: u16 = screen
        .split("http://127.0.0.1:")
        .last()
        .unwrap()
        .split(',')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(world.outside(&format!("curl -sS 127.0.0.1:{other}/page")).ok(), "from the job\n");
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert_lacks(&table, &format!("00000000:{other:04X} "));
    user.terminal.submit(&format!("/ports unpublish {port}")).wait_for("no longer published");
    eventually("it closes", || TcpStream::connect(("127.0.0.1", other)).is_err());

    drop(taken);
    // A child that another test is starting holds the socket until its `exec`.
    eventually("it is free", || TcpStream::connect(("127.0.0.1", port)).is_err());
    user.terminal.submit(&format!("/ports {port}")).wait_for(&format!("http://127.0.0.1:{port}"));
    assert_eq!(world.outside(&format!("curl -sS localhost:{port}/page")).ok(), "from the job\n");
    user.terminal.submit("/quit").wait_for_dialog();
    user.terminal.send("y").exit_code();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}
