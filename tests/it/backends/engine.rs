//! An engine that is missing, closed, remote or lacks the image. A stand-in plays the last two.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::world::{World, assert_has};

/// Serves `~/engine.sock`, and gives the request lines. It has the image once that was pulled.
fn stand_in(world: &mut World, pull: Vec<Value>, info: Value) -> Arc<Mutex<Vec<String>>> {
    let listener = UnixListener::bind(world.path("~/engine.sock")).unwrap();
    world.set_env("DOCKER_HOST", format!("unix://{}", world.path("~/engine.sock").display()));
    let requests = Arc::new(Mutex::new(Vec::<String>::new()));
    let seen = requests.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut reader = BufReader::new(&client);
            let head: Vec<String> = (&mut reader)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let Some(line) = head.first() else { continue };
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let body = std::io::read_to_string(reader.take(length.unwrap_or(0))).unwrap();
            let mut seen = seen.lock().unwrap();
            let is_pulled = seen.iter().any(|line| line.contains("/images/create"));
            let (status, answer) = match line {
                _ if line.contains("/version") => (200, json!({"ApiVersion": "1.41"}).to_string()),
                _ if line.contains("/info") => (200, info.to_string()),
                _ if line.contains("/images/create") => {
                    (200, pull.iter().map(|item| format!("{item}\r\n")).collect())
                }
                _ if line.contains("/images/") && is_pulled => (200, "{}".into()),
                _ if line.contains("/containers/json") => (200, "[]".into()),
                _ if line.contains("/containers/create") => {
                    (400, json!({"message": "bind source path does not exist: /a"}).to_string())
                }
                _ => (404, json!({"message": "no such thing"}).to_string()),
            };
            seen.push(format!("{line} {body}"));
            let head = format!(
                "HTTP/1.1 {status} X\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}",
                answer.len()
            );
            write!(client, "{head}\r\n\r\n{answer}").ok();
        }
    });
    requests
}

fn start(world: &World) -> String {
    let said = world.run(&["--sandbox", "docker", "sandbox", "run", "--", "touch", "ran"]).fails(1);
    assert!(!world.path("ran").exists());
    said
}

#[test]
fn an_engine_that_cannot_be_used_is_an_error_with_its_cause() {
    let mut world = World::new();
    assert_has(&start(&world), "no engine answers at unix://");
    assert_has(&world.run(&["--sandbox", "docker", "--dry-run"]).stdout, "no engine answers");
    let _listener = UnixListener::bind(world.path("~/no-engine")).unwrap();
    world.outside("chmod 0 ~/no-engine").ok();
    // Root may use any socket, and then waits for an answer in vain.
    assert_has(
        &start(&world),
        if nix::unistd::geteuid().is_root() { "did not answer" } else { "no permission" },
    );
    world.set_env("DOCKER_HOST", "ssh://elsewhere.invalid");
    assert_has(&start(&world), "cannot see your files");
}

#[test]
fn a_missing_image_is_pulled_with_a_bar_and_an_engine_elsewhere_is_named() {
    let mut world = World::new();
    world.configure("[docker]\nimage = \"sample\"\n");
    let part = |current: u64| json!({"id": "a", "status": "Downloading", "progressDetail": {"current": current << 20, "total": 40 << 20}});
    let requests = stand_in(
        &mut world,
        vec![part(10), part(20), json!({"id": "a", "status": "Pull complete"})],
        json!({"SecurityOptions": ["name=rootless"]}),
    );
    assert_has(&world.run(&["--sandbox", "docker", "--dry-run"]).stdout, "has no image sample");
    let said = start(&world);
    for part in [
        "pulling sample ████████████░░░░░░░░░░░░  50% of 40 MB",
        "100% of 40 MB",
        "cannot see this machine's files",
    ] {
        assert_has(&said, part);
    }
    let requests = requests.lock().unwrap().join("\n");
    assert_has(&requests, "fromImage=sample%3Alatest");
    // In a rootless engine, that is the user who runs it.
    assert_has(&requests, r#""User":"0:0""#);
}

#[test]
fn only_an_engine_that_says_it_is_rootless_gets_its_root_as_the_user() {
    for is_rootless in [true, false] {
        let mut world = World::new();
        world.give_away();
        let pull = vec![json!({"status": "Pull complete"})];
        let requests = stand_in(&mut world, pull, json!({"Rootless": is_rootless}));
        start(&world);
        let user = if is_rootless { "0:0".into() } else { world.owner() };
        assert_has(&requests.lock().unwrap().join("\n"), &format!(r#""User":"{user}""#));
    }
}

#[test]
fn an_image_that_cannot_be_pulled_is_named() {
    let mut world = World::new();
    stand_in(
        &mut world,
        vec![json!({"errorDetail": {"message": "manifest unknown"}, "error": "manifest unknown"})],
        json!({}),
    );
    assert_has(&start(&world), "no image debian:stable-slim, and cannot pull it: manifest unknown");
}
