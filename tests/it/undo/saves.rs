//! What the user saves survives the model's file tools, the guard and undo.

use serde_json::json;

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn a_file_that_changed_since_the_model_read_it_is_not_replaced() {
    let mut world = World::new();
    world.configure("[model]\napply_patch = true\n");
    for name in ["read", "shown", "own"] {
        world.write(name, "one\ntwo\n");
    }
    let mut talk = Talk::start(&mut world);
    talk.read("read").ok();
    talk.shell("cat shown").ok();
    for name in ["read", "shown"] {
        world.write(name, "one\ntwo\nthe user's\n");
        // An edit keeps the save, and does not show it.
        talk.edit(name, "one", "ONE").ok();
        assert_has(&talk.write(name, "new\n").is("failed"), "+the user's");
        let patch = format!("*** Begin Patch\n*** Delete File: {name}\n*** End Patch");
        assert_has(
            &talk.call("apply_patch", json!({"input": patch})).is("failed"),
            "since you read it",
        );
        assert_eq!(world.read(name), "ONE\ntwo\nthe user's\n");
        talk.read(name).ok();
        talk.write(name, "new\n").ok();
    }
    talk.read("own").ok();
    talk.shell("sed -i s/one/1/ o*").ok();
    talk.write("own", "mine\n").ok();
    talk.finish();

    world.write("own", "mine\nsaved between two runs\n");
    let mut talk = Talk::resumed(&mut world);
    assert_has(&talk.write("own", "").is("failed"), "+saved between two runs");
}

#[test]
fn a_floor_that_the_user_makes_during_a_call_stays() {
    let world = World::new();
    let turn =
        world.paused_turn("echo x > a; pause; mkdir -p .vscode; echo planted > .vscode/tasks.json");
    world.write(".vscode/launch.json", "{}");
    world.write(".envrc", "mine");
    let said = turn.finish();
    assert_has(&said, ".vscode/tasks.json was moved to quarantine");
    assert_has(
        &said,
        "kept as yours, since no command was seen to make it: .envrc, .vscode/launch.json",
    );
    world.undo();
    assert_eq!(world.outside("find -type f | sort").ok(), "./.envrc\n./.vscode/launch.json\n");
}

#[test]
fn a_floor_that_the_user_makes_beside_a_job_stays() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.job("touch started; sleep 9999").ok();
    eventually("the job runs", || world.path("started").exists());
    world.write(".vscode/launch.json", "{}");
    // Its delete has undo look before the guard does.
    talk.shell("rm started").ok();
    talk.finish();
    assert_lacks(&talk.notices(), "quarantine");
    assert!(world.path(".vscode/launch.json").exists());
}

#[test]
fn a_floor_that_a_command_brings_by_a_side_way_is_not_taken_for_the_users() {
    let hidden = "python3 -Sc \"import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.rename('plain', '.envrc')\"";
    for line in [
        "mkdir d; echo x > d/tasks.json; mv d .vscode",
        "echo x > new; ln new .envrc; rm new",
        hidden,
    ] {
        let world = World::new();
        let said = world.inside(&format!("echo x > plain; {line}")).stderr;
        assert_has(&said, "was moved to quarantine");
        assert!(!world.path(".vscode/tasks.json").exists() && !world.path(".envrc").exists());
    }
}

#[test]
fn a_floor_whose_path_the_journal_cannot_read_is_not_taken_for_the_users() {
    for call in [
        // `openat2` with `RESOLVE_IN_ROOT`.
        "c.syscall(437, -100, b'/.envrc', struct.pack('QQQ', 0o101, 0o644, 0x10), 24)",
        "m = mmap.mmap(-1, 4096); m.write(b'.envrc'); at = c_void_p(addressof(c_char.from_buffer(m))); c.mprotect(at, 4096, 2); c.open(at, 0o101, 0o644)",
    ] {
        let world = World::new();
        let said = world.inside(&format!(
            "python3 -Sc \"from ctypes import *; import mmap, struct; c = CDLL(None); {call}\""
        ));
        assert_lacks(&said.stderr, "kept as yours");
        said.ok();
        assert!(!world.path(".envrc").exists());
    }
}

#[test]
fn a_save_stays_in_a_file_that_was_closed_long_after_its_last_write() {
    let world = World::new();
    world.outside("seq 9 > list").ok();
    let turn = world.paused_turn("{ echo added; sleep 0.2; } >> list; sleep 0.3; pause");
    world.write("list", world.read("list").replace('5', "users"));
    turn.finish();
    world.undo();
    assert_eq!(world.read("list"), "1\n2\n3\n4\nusers\n6\n7\n8\n9\n");
}

#[test]
fn a_save_between_two_touches_of_one_call_stays() {
    let world = World::new();
    world.write(".gitignore", "ignored\n");
    let files = ["in-place", "replaced", "ignored", "made"];
    world.outside("seq 9 | tee in-place replaced ignored").ok();
    let touch = |word: &str, line: u32| {
        format!("echo {word} | tee -a in-place ignored made; sed -i {line}s/$/{word}/ replaced")
    };
    let turn = world.paused_turn(&format!(
        "seq 9 > made; {}; sleep 0.3; pause; {}",
        touch("first", 1),
        touch("second", 9)
    ));
    for name in files {
        world.write(name, world.read(name).replace('5', "users"));
    }
    turn.finish();
    let said = world.undo();
    for name in &files[..3] {
        assert_eq!(world.read(name), "1\n2\n3\n4\nusers\n6\n7\n8\n9\n", "{name}\n{said}");
    }
    assert_eq!(world.read("made"), "1\n2\n3\n4\nusers\n6\n7\n8\n9\nfirst\n");
}
