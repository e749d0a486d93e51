//! The diagnostic log: what it holds, and that it is scrubbed, private, bounded and absent when off.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

const LOG: &str = "~/.local/state/backstay/backstay.log";

fn logging(level: &str) -> World {
    let mut world = World::new();
    world.set_env("BACKSTAY_LOG", level);
    world
}

#[test]
fn it_is_off_by_default_and_a_bad_setting_is_named() {
    let mut world = World::new();
    world.inside("true").ok();
    assert!(!world.path("~/.local/state").exists());

    world.set_env("BACKSTAY_LOG", "loud");
    assert_has(&world.inside("touch ran").fails(2), "BACKSTAY_LOG is loud, which is no level");
    world.set_env("BACKSTAY_LOG", "INFO");
    let elsewhere = world.write("~/notes", "mine");
    std::fs::create_dir_all(world.path(LOG).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(elsewhere, world.path(LOG)).unwrap();
    assert_has(&world.inside("touch ran").fails(2), &format!("cannot write {LOG}"));
    assert_eq!(world.read("~/notes"), "mine");
    assert!(!world.path("ran").exists());
}

#[test]
fn each_call_has_a_line_with_the_time_of_each_step() {
    let mut world = logging("info");
    let mut talk = Talk::start(&mut world);
    talk.shell("echo private words > new").ok();
    talk.shell("cat ~/.ssh/id_ed25519; sudo true").is("refused");
    talk.finish();
    let log = world.read(LOG);
    let calls: Vec<&str> = log.lines().filter(|line| line.contains("tool=\"shell\"")).collect();
    assert_eq!(calls.len(), 2, "{log}");
    for step in ["assess", "decide", "snapshot", "run", "guard", "undo", "filter"] {
        assert_has(calls[0], &format!(" {step}_ms="));
    }
    assert_has(calls[0], "status=Ok");
    assert_has(calls[1], "status=Refused");
    assert_lacks(calls[1], "run_ms");
    assert_lacks(&log, "private words");
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&world.path(LOG)), mode(world.path(LOG).parent().unwrap())], [0o600, 0o700]);
}

#[test]
fn a_swallowed_error_is_there_at_its_level() {
    for (level, is_there) in [("warn", false), ("debug", true)] {
        let world = logging(level);
        world.stand_in_bwrap("echo made-up trouble >&2; exit 1");
        world.write("list", "ls\n");
        world.run(&["sandbox", "explain", "--commands", "list"]).ok();
        let log = world.read(LOG);
        let is_it =
            |line: &str| line.contains("explain_commands.rs:") && line.contains("made-up trouble");
        assert_eq!(log.lines().any(is_it), is_there, "{log}");
    }
}

#[test]
fn secrets_are_scrubbed_and_foreign_text_stays_one_inert_line() {
    let mut world = logging("trace");
    let value = "made-up-value-7c41e09b";
    let token = format!("ghp_{}", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8");
    crate::secrets::set(&world, &["TOKEN"], value).ok();
    let mut talk = Talk::start(&mut world);
    talk.shell("true").ok();
    talk.call(&format!("odd {value} {token}\n\x1b[2J{}", "x".repeat(100_000)), json!({}))
        .is("failed");
    talk.finish();
    let log = world.read(LOG);
    assert_has(&log, "tool=\"odd ");
    for part in [value, &token, "\x1b"] {
        assert_lacks(&log, part);
    }
    assert!(log.lines().all(|line| line.len() < 4200 && line.starts_with("20")), "{log}");
}

#[test]
fn commands_cannot_read_it_wherever_it_lies() {
    let mut world = logging("info");
    world.set_env("XDG_STATE_HOME", world.path("state"));
    let seen =
        world.inside("cat state/backstay/*; echo forged >> state/backstay/backstay.log; true");
    assert_eq!(seen.stdout, "");
    let log = world.read("state/backstay/backstay.log");
    assert_has(&log, "tool=\"sandbox run\"");
    assert_lacks(&log, "forged");
}

#[test]
fn a_full_log_replaces_the_one_before() {
    let world = logging("info");
    world.write(&format!("{LOG}.1"), "oldest\n");
    world.write(LOG, "x".repeat(5 << 20));
    world.inside("true").ok();
    assert_eq!(world.read(&format!("{LOG}.1")).len(), 5 << 20);
    assert!((1..10_000).contains(&world.read(LOG).len()));
}
