//! What breaks around a turn: its store, its project, its reader and its model. Undo's own are in `undo/faults.rs`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::{Talk, is_running, marker};
use crate::support::terminal::scripted;
use crate::support::world::{Ran, World, assert_has, assert_lacks, binary, eventually};

const STORE: &str = "~/.local/share/backstay/backstay.db";

/// A script that may mount, in which `$0` is Backstay and `$data` its data folder.
fn with_mounts(world: &World, script: &str) -> Ran {
    let script = format!("data=~/.local/share/backstay; {script}");
    let mut command = world.program("unshare");
    command.args(["-rm", "bash", "-c", &script]).arg(binary()).output().unwrap().into()
}

/// A turn whose call fills the data folder's disk and whose model then gives `answer`.
/// With room again, the turn is undone and the conversation goes on.
fn fill_the_disk_in_mid_turn(answer: &str) -> Ran {
    let (world, server) = scripted(vec![
        Step::shell("echo kept > a; cat /dev/zero > $SCRATCH/fill; seq 3000"),
        Step::text(answer),
        Step::text("going on"),
    ]);
    // Undo then reserves 256 KB.
    world.configure("undo.min_free_mb = 1");
    let ran = with_mounts(
        &world,
        r#"mount -t tmpfs -o size=20m tmpfs $data; "$0" project add
        "$0" exec 'the first prompt' > /dev/null; echo "status $?"
        rm $data/conversations/*/scratch/fill
        cat a; "$0" undo --yes; test -e a || echo undone; "$0" exec --continue again"#,
    );
    for part in ["kept", "undone", "going on"] {
        assert_has(&ran.stdout, part);
    }
    assert_eq!(server.requests().len(), 3);
    ran
}

#[test]
fn a_turn_that_fills_the_disk_ends_in_the_room_that_was_reserved() {
    assert_has(&fill_the_disk_in_mid_turn("the disk is full").ok(), "status 0");
}

#[test]
fn a_turn_that_outgrows_the_reserve_stops_and_the_conversation_goes_on() {
    let ran = fill_the_disk_in_mid_turn(&"a line of a long answer\n".repeat(20_000));
    assert_has(&ran.stderr, "free some disk space");
    assert_has(&ran.ok(), "status 1");
}

#[test]
fn a_read_only_or_damaged_store_is_named_and_left_as_it_is() {
    let (world, server) = scripted(vec![Step::text("one"), Step::text("two")]);
    world.run(&["exec", "the first prompt"]).ok();
    let read_only = r#"mount --bind -o ro $data $data; "$0" exec --continue go"#;
    let said = with_mounts(&world, read_only).fails(1);
    assert!(said.contains("share/backstay") && said.contains("writable"), "{said}");

    let whole = std::fs::read(world.path(STORE)).unwrap();
    let scribbled = [&whole[..4096], &vec![0xa5; whole.len() - 4096]].concat();
    for damaged in [b"no database at all".repeat(99), whole[..5000].to_vec(), scribbled] {
        world.write(STORE, &damaged);
        for words in [&["exec", "--continue", "go"][..], &["history"], &["--dry-run"]] {
            assert_has(&world.run(words).fails(1), "move the file away");
        }
        assert_eq!(std::fs::read(world.path(STORE)).unwrap(), damaged);
    }
    world.write(STORE, whole);
    world.run(&["exec", "--continue", "go"]).ok();
    assert_has(&server.requests()[1].to_string(), "the first prompt");
}

#[test]
fn a_project_that_moves_during_a_call_is_named_and_its_turn_can_be_undone() {
    let mut world = World::new();
    world.write("a", "old\n");
    let mut talk = Talk::start(&mut world);
    talk.server.push(Step::shell("echo new > a; until test -e go; do sleep 0.05; done"));
    eventually("the call has written", || world.read("a") == "new\n");
    world.outside("mv ~/app ~/moved; touch ~/moved/go").ok();
    talk.result();
    assert_has(&talk.shell("touch b").is("failed"), "has been moved or removed");
    assert_has(&talk.write("c", "c").is("failed"), "has been moved or removed");
    talk.finish();
    assert_has(&talk.notices(), "put it back to undo this turn");
    assert!(!world.project.exists());
    std::fs::rename(world.path("~/moved"), &world.project).unwrap();
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read("a"), "old\n");
}

#[test]
fn a_reader_that_leaves_ends_the_turn_and_its_jobs() {
    let mut world = World::new();
    let marker = marker();
    let job = serde_json::json!({"command": format!("sleep {marker}"), "background": true});
    let server = ModelServer::start(Api::Chat, vec![Step::call("shell", job)]).patient();
    server.attach(&mut world);
    let mut command = world.backstay(&["exec", "--json", "the first prompt"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains(r#""type":"result""#)).unwrap().unwrap();
    eventually("the job runs", || is_running(&marker));
    drop(lines);
    server.push(Step::shell("sleep 60; touch late"));
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_lacks(&ran.stderr, "panicked");
    assert!(!is_running(&marker) && !world.path("late").exists());
    assert_has(&world.run(&["history"]).ok(), "the first prompt");
}

#[test]
fn a_model_server_that_dies_is_named_and_the_turn_can_be_undone() {
    let (world, _server) = scripted(vec![Step::shell("touch a"), Step::text("half").then_cut()]);
    world.configure("model.retries = 0");
    assert_has(&world.run(&["exec", "go"]).fails(1), "fix:");
    assert!(world.path("a").exists());
    world.run(&["undo", "--yes"]).ok();
    assert!(!world.path("a").exists());
}
