//! The command policy: what undo cannot reverse asks first, whatever the reviewer would say.

use serde_json::{Value, json};

use super::start;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[track_caller]
fn asks(talk: &mut Talk, line: &str) -> String {
    let called = talk.shell(line);
    assert!(called.exits.iter().any(|kind| kind == "destructive"), "{line}: {called:?}");
    called.is("refused")
}

#[test]
fn force_pushes_database_statements_and_the_users_patterns_ask_on_every_back_end() {
    for backend in ["bwrap", "landlock", "local", "docker"] {
        let mut world = if backend == "docker" { World::with_engine() } else { World::new() };
        world.configure(&format!(
            "sandbox.backend = '{backend}'\ndocker.image = 'backstay-test-bare'\ncommands.ask = ['touch *.prod']\nundo = {{ file_mb = 1, journal = false }}"
        ));
        world.write("large", vec![1; 2 << 20]);
        world.write("small", "small");
        if backend == "docker" {
            world.give_away();
        }
        let mut talk = start(&mut world, "default");
        assert_has(&asks(&mut talk, "git push --force ./remote main"), "a force push");
        assert_has(&asks(&mut talk, "sqlite3 app.db 'DROP TABLE users'"), "database");
        assert_has(&asks(&mut talk, "touch a.prod"), "commands.ask");
        for line in ["echo > large", "cp small large", "rm large"] {
            assert_has(&asks(&mut talk, line), "large");
        }
        talk.shell("echo > small; touch a.test").ok();
        assert_eq!(world.read("large").len(), 2 << 20, "{backend}");
    }
}

#[test]
fn on_the_host_what_undo_lacks_asks_and_what_cannot_be_read_is_flagged() {
    let mut world = World::new();
    world.write("src/a", "a");
    world.write("src/.env", "KEY=made-up");
    world.write(".gitignore", ".env\n");
    world.init_git();
    world.write("~/other/work", "work");
    world.outside("git init -q ~/other").ok();
    let earlier = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::write(earlier.path().join("a"), "kept").unwrap();
    let earlier = earlier.path().display();
    let mut talk = start(&mut world, "personal");
    for (line, lost) in [
        ("rm -r src", "src/.env"),
        ("git clean -fdx", "src/.env"),
        ("rm -rf \"$UNSET_NAME\"", "any file that you can write"),
        ("git -C ~/other clean -fd", "git work in ~/other"),
        ("cd ~/other && git stash clear", "git work in ~/other"),
        (&format!("echo > {earlier}/a"), "/a"),
        (&format!("rm -r {earlier}"), "/tmp/"),
    ] {
        assert_has(&asks(&mut talk, line), lost);
    }
    let own = tempfile::tempdir_in("/tmp").unwrap();
    let log = own.path().join("log").display().to_string();
    for line in [
        "rm src/a; git reset -q --hard; ls > /dev/null 2> /dev/stderr",
        &format!("ls > {log}"),
        &format!("ls > {log}; rm {log}"),
    ] {
        talk.shell(line).ok();
    }
    talk.shell("rm ~/other/work").is("refused");
    assert_lacks(&talk.notices(), "not checked");
    talk.unread("true").ok();
    assert_has(&talk.notices(), "not checked: it runs code on the host");
    let python = talk.call("run_python", json!({"code": "print(6 * 7)"}));
    assert_eq!(python.ok(), "42\n");

    world.configure("commands.ask_unreadable = true");
    let mut talk = start(&mut world, "personal");
    for line in ["make", "./script.sh", "alias ls=rm", "eval true"] {
        assert_has(&asks(&mut talk, line), "cannot read");
    }
    talk.shell("ls").ok();
}

#[test]
fn the_dialog_says_what_cannot_be_taken_back() {
    let mut world = World::new();
    world.init_git();
    world.outside("git init -q --bare remote.git").ok();
    let mut user = User::start(&mut world);
    let push = Step::shell("git push -qf ./remote.git main");
    user.allow_call(push, "it can drop commits from the remote");
    assert_has(&world.outside("git -C remote.git branch").ok(), "main");
}

#[test]
fn explain_shows_the_answer() {
    let world = World::new();
    world.configure("[[tools.rules]]\ncommands = ['nc']\naction = 'block'");
    world.write("lines", "ls\nmake\npsql -c 'drop table a'\nnc -l 1\nrm -rf \"$X\"\ntouch ~/a\n");
    let answers = |profile| {
        let flags = ["--profile", profile, "sandbox", "explain", "--commands", "lines", "--json"];
        let brief = |line: &str| {
            let found: Value = serde_json::from_str(line).unwrap();
            let flag = if found["unchecked"] == true { "?" } else { "" };
            format!("{}{flag}", found["answer"].as_str().unwrap())
        };
        world.run(&flags).ok().lines().map(brief).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(answers("default"), "run run ask refuse run review");
    assert_eq!(answers("strict"), "run run ask refuse run ask");
    assert_eq!(answers("personal"), "run run? ask? refuse ask? review");
}
