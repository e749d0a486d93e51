//! The config and data of each release open whole. Each fixture is a home folder that `fill` made.

use std::path::Path;
use std::process::Stdio;

use rusqlite::Connection;
use serde_json::json;

use crate::support::server::{Api, ModelServer, Step};
use crate::support::world::{Ran, World, assert_has, binary};

const FIXTURES: &str = "tests/fixtures";
/// Stores hold absolute paths, so the home is always seen here.
const HOME: &str = "/srv/home";

/// The home's stand-in hides all else in `/srv`, where the checkout may lie.
const BINARY: &str = "/srv/backstay";
const STORE: &str = "~/.local/share/backstay/backstay.db";

const CONFIG: &str = r#"# A comment that must survive.
[permissions]
mode = "auto"
profile = "mine"

[network]
allow = ["example.test:443"]

[undo]
days = 1000000

[[sandbox.allow]]
kind = "write"
under = "~/notes"

[[sandbox.allow]]
kind = "host"
host = "api.example.test"
port = 443

[[tools.rules]]
paths = ["migrations/"]
action = "block"

[[secrets.use]]
name = "TOKEN"
commands = ["printenv"]
"#;

/// A shell line in `~/app`, in which `backstay` is the binary.
fn at_home(world: &World, line: &str) -> Ran {
    let mut command = world.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--tmpfs", "/srv", "--bind"]).arg(&world.home).arg(HOME);
    command.arg("--ro-bind").arg(binary()).arg(BINARY);
    let script = format!("set -e; backstay() {{ \"$0\" \"$@\"; }}; cd ~/app; {line}");
    command.args(["bash", "-c", &script, BINARY]).env("HOME", HOME).stdin(Stdio::null());
    command.output().unwrap().into()
}

fn fill(world: &mut World) {
    world.configure(CONFIG);
    world.write("~/.config/backstay/profiles/mine.toml", "files.denied_patterns = ['*.private']");
    world.write("~/notes/list", "one\n");
    world.write("a.txt", "first\n");
    world.write("gone.txt", "precious\n");
    world.write(".env", "made-up\n");
    let plan = json!({"steps": [{"step": "tidy up", "status": "in_progress"}]});
    let script = vec![
        Step::call("edit_file", json!({"path": "a.txt", "old": "first", "new": "second"}))
            .thinking("I will edit it."),
        Step::call("plan", plan),
        Step::text("The first answer."),
        Step::shell("rm gone.txt; echo two >> ~/notes/list"),
        Step::shell("cat ~/.ssh/id_rsa"),
        Step::text("The second answer."),
    ];
    let server = ModelServer::start(Api::Anthropic, script);
    server.attach(world);
    let line = "backstay project add; echo made-up-value | backstay secret set TOKEN
        backstay exec 'the first prompt'; backstay exec --continue 'the second prompt'";
    at_home(world, line).ok();
}

fn check(world: &mut World) {
    let script = vec![Step::shell("T=$SECRET:TOKEN printenv T"), Step::text("The third answer.")];
    let server = ModelServer::start(Api::Chat, script);
    server.attach(world);
    let config = world.read("~/.config/backstay/config.toml");
    for (line, parts) in [
        ("project list", &["/srv/home/app"][..]),
        ("sandbox allow", &["~/notes", "api.example.test"]),
        ("config get", &["*.private", "migrations/", "example.test:443"]),
        ("history --verbose", &["the first prompt", "the second prompt", "rule 1 allowed"]),
        ("diff", &["-precious"]),
    ] {
        let output = at_home(world, &format!("backstay {line}")).ok();
        parts.iter().for_each(|part| assert_has(&output, part));
    }
    let files = |line: &str| {
        at_home(world, &format!("backstay {line} --yes >&2; cat *.txt ~/notes/list")).ok()
    };
    assert_eq!(files("undo"), "second\nprecious\none\n");
    assert_eq!(files("redo"), "second\none\ntwo\n");

    at_home(world, "backstay exec --continue 'the third prompt'").ok();
    let request = server.requests()[1].to_string();
    for part in
        ["the first prompt", "tidy up", "rm gone.txt", "The second answer.", "[scrubbed: TOKEN]"]
    {
        assert_has(&request, part);
    }
    assert_eq!(world.read("~/.config/backstay/config.toml"), config);
}

fn tar(world: &World, words: &[&str], archive: &Path) {
    let mut command = world.program("tar");
    command.arg("-f").arg(std::path::absolute(archive).unwrap()).arg("-C").arg(&world.home);
    Ran::from(command.args(words).output().unwrap()).ok();
}

fn store(world: &World) -> Connection {
    Connection::open(world.path(STORE)).unwrap()
}

fn version(world: &World) -> u32 {
    store(world).pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

/// The statements that made the main store's tables and indexes.
fn schema(world: &World) -> Vec<String> {
    let store = store(world);
    let query = "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name";
    let mut query = store.prepare(query).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn released_home(archive: &Path) -> World {
    let world = World::unregistered();
    tar(&world, &["-xz", "--no-same-owner"], archive);
    world
}

/// With `BACKSTAY_FIXTURE=NAME`, it also keeps that home as a fixture.
#[test]
fn todays_home_opens_whole() {
    let mut world = World::unregistered();
    fill(&mut world);
    if let Ok(name) = std::env::var("BACKSTAY_FIXTURE") {
        let archive = Path::new(FIXTURES).join(name + ".tar.gz");
        tar(&world, &["-cz", "--owner=0", "--group=0", "--numeric-owner", "."], &archive);
    }
    check(&mut world);
}

#[test]
fn each_released_home_opens_whole() {
    let archives: Vec<_> = std::fs::read_dir(FIXTURES).unwrap().map(|it| it.unwrap()).collect();
    assert!(!archives.is_empty());
    let new = World::new();
    let mut released_versions = Vec::new();
    for archive in archives {
        let mut world = released_home(&archive.path());
        released_versions.push(version(&world));
        check(&mut world);
        assert_eq!(version(&world), version(&new));
        assert_eq!(schema(&world), schema(&new));
    }
    assert!(released_versions.contains(&1) && version(&new) > 1, "no migration was tried");
}

#[test]
fn a_newer_store_is_refused_and_left_alone() {
    let world = released_home(&Path::new(FIXTURES).join("format-1.tar.gz"));
    let newer = version(&World::new()) + 1;
    store(&world).pragma_update(None, "user_version", newer).unwrap();
    let before = std::fs::read(world.path(STORE)).unwrap();
    for line in ["project list", "history", "sandbox run -- true"] {
        let said = at_home(&world, &format!("backstay {line}")).fails(1);
        assert_has(&said, &format!("has format {newer}"));
        assert_has(&said, "update Backstay");
    }
    assert!(std::fs::read(world.path(STORE)).unwrap() == before);
}
