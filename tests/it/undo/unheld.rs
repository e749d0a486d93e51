//! The changes that go ahead without waiting for Backstay, and the snapshot that waits for the first.

use crate::support::world::{World, assert_has};

/// Twenty files in `many`, of which the snapshot leaves out `big` and the ignored `zz.db`.
fn with_many() -> World {
    let world = World::with_small_snapshots("");
    world.write(".gitignore", "*.db\n");
    let big = "head -c 1200000 /dev/urandom";
    let fill = "for n in {10..29}; do echo $n > plain/$n; echo $n > many/$n; done";
    world.outside(&format!("mkdir plain many; {fill}; {big} > many/big; {big} > many/zz.db")).ok();
    world
}

#[test]
fn a_run_of_removals_comes_back_with_the_files_that_the_snapshot_left_out() {
    let world = with_many();
    for line in ["rm plain/* many/*", "mv many/big plain/zz; rm plain/*", "rm -r many plain"] {
        world.round_trip(line);
    }
}

#[test]
fn a_run_of_removals_spares_what_the_user_did_since_the_snapshot() {
    for (users, folder) in [("echo mine > plain/25", "plain"), ("mv plain moved", "moved")] {
        let world = with_many();
        let turn = world.paused_turn(&format!("touch first; pause; rm {folder}/*"));
        world.outside(users).ok();
        let expected = world.listing(folder);
        turn.finish();
        world.undo();
        assert_eq!(world.listing(folder), expected, "{users}");
    }
}

#[test]
fn writes_in_a_loop_are_all_the_turns() {
    let world = with_many();
    world.round_trip("for n in {1..2000}; do echo $n >> plain/10; echo $n >> many/zz.db; done");
    world.round_trip(
        "for n in {1..50}; do echo $n >> plain/10; done; mv many/zz.db plain/10; echo >> plain/10",
    );
}

#[test]
fn a_save_between_two_loops_is_the_users() {
    let world = World::new();
    world.write("log", "1\n2\n3\n4\n5\n");
    let append = "for n in {1..50}; do echo more >> log; done";
    let turn = world.paused_turn(&format!("{append}; sleep 0.3; pause; {append}"));
    world.outside("sed -i s/1/mine/ log").ok();
    turn.finish();
    world.undo();
    assert_eq!(world.read("log"), "mine\n2\n3\n4\n5\n");
}

#[test]
fn a_save_is_the_users_also_while_the_command_is_never_quiet() {
    let world = with_many();
    world.write("log", "1\n2\n3\n4\n5\n");
    let turn = world.paused_turn(
        "for n in {1..5}; do echo more >> log; done; rm plain/*
        until test -e /tmp/go; do : > /dev/null; done & sleep 0.3; pause; : > /tmp/go; wait",
    );
    world.outside("sed -i s/1/mine/ log; echo mine > plain/29").ok();
    turn.finish();
    world.undo();
    assert_eq!(world.outside("cat log plain/28 plain/29").ok(), "mine\n2\n3\n4\n5\n28\nmine\n");
}

#[test]
fn a_run_that_changes_nothing_opens_no_store() {
    let world = World::new();
    world.write("file", "old");
    world.inside("cat file; echo x > /tmp/other").ok();
    assert!(!world.path("~/.local/share/backstay/undo").exists());
    world.round_trip("echo new > file");
}

#[test]
fn what_the_user_does_before_the_first_change_stays() {
    for line in ["echo new > file", "true"] {
        let world = World::new();
        world.write("file", "old");
        let turn = world.paused_turn(&format!("pause; {line}"));
        world.write("file", "mine");
        world.write(".envrc", "my floor");
        world.write(".env", "TOKEN=made-up");
        assert_has(&turn.finish(), "kept as yours, since no command was seen to make it: .envrc");
        if line != "true" {
            assert!(!world.has_saved("TOKEN=made-up"));
            world.undo();
        }
        assert_eq!((world.read("file"), world.read(".envrc")), ("mine".into(), "my floor".into()));
    }
}
