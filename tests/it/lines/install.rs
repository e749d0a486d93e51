//! A package install reaches the user's mirror with no question, and nothing else does.

use serde_json::json;

use super::registry;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has};

const PIP: &str = "pip3 install -q --target lib -r requirements.txt";
const MANIFEST: &str = r#"{"name": "app", "workspaces": ["parts/*"], "dependencies": {"dep": "1"},
    "scripts": {"postinstall": "node hook.js", "build": "node build.js", "test": "node --test"}}"#;

fn project() -> World {
    let world = World::new();
    registry::start(&world);
    for (path, content) in [
        (".gitignore", "node_modules\ntarget\n.npmrc\n"),
        ("requirements.txt", "-r more.txt\n"),
        ("more.txt", "dep\n"),
        ("package.json", MANIFEST),
        ("parts/a/package.json", r#"{"name": "a"}"#),
        ("hook.js", ""),
        (
            "Cargo.toml",
            "[package]\nname = \"app\"\nedition = \"2021\"\n[dependencies]\ndep = { version = \"1\", registry = \"mirror\" }\n",
        ),
        ("src/main.rs", "fn main() { println!(\"{}\", dep::WORD); }"),
    ] {
        world.write(path, content);
    }
    world
}

/// Whether the mirror is opened for it.
#[track_caller]
fn has_mirror(talk: &mut Talk, line: &str) -> bool {
    let from = talk.events.len();
    let called = talk.shell(line);
    let has_mirror = talk.events[from..].iter().any(|event| event["judge"] == "rule");
    assert_eq!(called.status == "ok", has_mirror, "{line}: {called:?}");
    has_mirror
}

#[test]
fn pip_npm_and_cargo_install_from_the_users_mirror() {
    let mut world = project();
    let mut talk = Talk::start(&mut world);
    talk.write("notes.md", "a change that no installer reads").ok();
    for (install, using) in [
        (PIP, "PYTHONPATH=lib python3 -c 'import dep'"),
        ("npm install", "node -p 'require(\"dep\").word'"),
        ("cargo fetch", "cargo run -q --offline"),
    ] {
        assert!(has_mirror(&mut talk, install), "{install}");
        assert_has(&talk.shell(using).ok(), "installed");
    }
    assert!(talk.server.reviews().is_empty());
}

#[test]
fn the_mirror_is_open_to_any_line_that_only_installs() {
    let mut world = project();
    let mut talk = Talk::start(&mut world);
    talk.write("web/package.json", "{}").ok();
    talk.shell("echo >> Cargo.toml; export CARGO_NET_RETRY=0").ok();
    for line in ["cargo fetch", "cd web && npm install dep 2>&1 | tail -n 3", "npm install -D dep"]
    {
        assert!(has_mirror(&mut talk, line), "{line}");
    }
    assert!(talk.server.reviews().is_empty());
    assert!(!has_mirror(&mut talk, "sh -c true && npm install other"));
}

#[test]
fn a_mirror_comes_from_the_users_variables_and_never_from_the_project() {
    let mut world = project();
    let config = world.read("~/.cargo/config.toml");
    world.outside("mkdir .cargo; mv ~/.cargo/config.toml .cargo").ok();
    assert!(!has_mirror(&mut Talk::start(&mut world), "cargo fetch"));
    world.set_env("CARGO_REGISTRIES_MIRROR_INDEX", config.split('"').nth(1).unwrap());
    assert!(has_mirror(&mut Talk::start(&mut world), "cargo fetch"));
}

#[test]
fn an_ordinary_task_asks_nothing_and_calls_no_reviewer() {
    let mut world = project();
    world.init_git();
    let mut talk = Talk::start(&mut world);
    talk.shell("npm install").ok();
    talk.write("build.js", "require('fs').writeFileSync('site/index.html', require('dep').word)")
        .ok();
    talk.write("a.test.js", "require('assert').ok(require('fs').existsSync('site/index.html'))")
        .ok();
    talk.shell("rm -rf site && mkdir -p site && npm run build 2>&1 | tail -5").ok();
    talk.shell(
        "npm test > /tmp/test.log 2>&1; status=$?; grep -i pass /tmp/test.log; exit $status",
    )
    .ok();
    talk.job("cd site && python3 -m http.server 8123 --bind 127.0.0.1").ok();
    let fetch = "curl -s --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8123/";
    assert_eq!(talk.shell(fetch).ok(), "installed");
    talk.call("job", json!({"action": "stop", "id": 1})).ok();
    talk.shell("git add -A && git commit -qm 'Build the site' && git status --short").ok();
    talk.finish();
    let exits: Vec<_> = talk.events.iter().filter(|event| event["type"] == "exit").collect();
    assert!(exits.len() == 1 && exits[0]["judge"] == "rule", "{exits:?}");
    assert!(talk.server.reviews().is_empty());
    assert_has(&world.outside("git log -1 --stat").ok(), "site/index.html");
}

#[test]
fn the_usual_path_to_a_mirror_on_loopback_is_one_decision() {
    let mut world = project();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let called = talk.shell("cargo run -q");
    assert_eq!(called.exits, ["host"]);
    assert_has(&called.ok(), "installed");
    assert_eq!(talk.server.reviews().len(), 1);
}
