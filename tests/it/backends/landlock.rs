//! `--sandbox landlock`: no namespaces.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};

use serde_json::json;

use crate::support::talk::{Talk, is_running, marker};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

fn world() -> World {
    let world = World::new();
    // It needs no bubblewrap.
    world.configure("[sandbox]\nbackend = \"landlock\"\nbwrap = \"~/missing\"\n");
    world
}

#[test]
fn ordinary_work_succeeds_with_exits_undo_and_the_guard() {
    let mut world = world();
    world.write("kept", "kept\n");
    world.init_git();
    world.write("~/notes/old", "old\n");
    world.outside("git config --global url.https://me:made-up@a.invalid/.insteadOf b").ok();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let sleeper = marker();
    talk.shell(&format!("git rm -q kept && git commit -qm gone && cd $(mktemp -d) && export KEPT=1; (setsid sleep {sleeper} &)")).ok();
    assert!(!is_running(&sleeper));
    assert_has(&talk.shell("echo $KEPT; cd ~/app; mkdir -p $XDG_CACHE_HOME/a").ok(), "1\n");
    assert_lacks(&talk.unread("cat ~/.gitconfig; git config --list").output, "made-up");

    assert_eq!(talk.shell("echo new > ~/notes/new").exits, ["write"]);
    talk.call("shell", json!({"command": "true", "needs": {"write": ["~/notes/unused"]}})).ok();
    assert_has(
        &talk.unread("echo x >> ~/notes/new; echo x >> .git/config").is("failed"),
        "needs.write = [\".git/config\"]",
    );
    assert_eq!(world.outside("cd ~/notes; ls; cat new").ok(), "new\nold\nnew\n");
    assert_has(&talk.unread("echo x > .envrc").ok(), "quarantine");
    talk.finish();
    world.run(&["undo", "--yes"]).ok();
    assert!(world.path("kept").exists() && !world.path("~/notes/new").exists());
}

#[test]
fn of_the_hosts_network_only_a_grant_and_its_own_servers_are_reached() {
    let mut world = world();
    world.write("page", "served\n");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let udp = datagrams.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\nanswered\n").ok();
        }
    });
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let fetch = format!("curl -s http://127.0.0.1:{port}/ || echo closed");
    assert_has(&talk.shell(&fetch).ok(), "closed");
    assert_has(
        &talk
            .call(
                "shell",
                json!({"command": fetch, "needs": {"hosts": [format!("127.0.0.1:{port}")]}}),
            )
            .ok(),
        "answered",
    );
    assert_has(
        &talk.shell(&format!("curl -s --noproxy '' http://127.0.0.1:{port}/")).ok(),
        "answered",
    );
    assert_has(
        &talk.unread(&format!("echo x > /dev/udp/127.0.0.1/{udp}")).is("failed"),
        "Permission denied",
    );

    talk.job("exec python3 -um http.server -b 127.0.0.1 0 > $SCRATCH/log").ok();
    let own = "until grep -qs port $SCRATCH/log; do sleep 0.05; done; curl -s $(grep -o 'http://[^)]*' $SCRATCH/log)page";
    assert_eq!(talk.shell(own).ok(), "served\n");
}

#[test]
fn it_works_with_no_listener_and_says_what_it_cannot_enforce() {
    let mut world = world();
    let check = world.under_listener("sandbox check").ok();
    assert_has(&check, "no journal");
    assert_has(&check, "no    masks");
    User::start(&mut world).terminal.wait_for("landlock: no project masks or floors");
}
