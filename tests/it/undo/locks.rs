//! Nobody waits for a pager or a suspended Backstay, and any other wait is shown and can be ended.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::server::Step;
use crate::support::terminal::{ESC, Terminal, scripted};
use crate::support::world::{World, assert_lacks, eventually};

/// A turn and its undo, in another project of the same user and in this one.
fn others_go_on(world: &World) {
    world.write("~/other/file", "");
    for project in ["../other", "."] {
        let ran = world.run(&["-C", project, "sandbox", "run", "--", "touch", "probe"]);
        assert_lacks(&ran.stderr, "waiting");
        ran.ok();
        let ran = world.run(&["-C", project, "undo", "--yes"]);
        assert_lacks(&ran.stderr, "waiting");
        ran.ok();
        assert!(!world.path(project).join("probe").exists());
    }
}

#[test]
fn an_open_pager_keeps_nobody_waiting() {
    let world = World::new();
    world.turn("seq 100000 > long");
    let mut diff =
        world.backstay(&["diff"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    diff.stdout.as_mut().unwrap().read_exact(&mut [0; 100]).unwrap();
    others_go_on(&world);
    assert!(
        diff.try_wait().unwrap().is_none() && diff.wait_with_output().unwrap().status.success()
    );
}

/// Starts Backstay as a shell starts a job, and gives it Ctrl-Z once `is_busy`.
fn suspended(world: &World, arguments: &[&str], is_busy: impl Fn() -> bool) -> Child {
    let mut command = world.backstay(arguments);
    let child = command.process_group(0).stdout(Stdio::null()).spawn().unwrap();
    while !is_busy() {
        std::thread::yield_now();
    }
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTSTP).unwrap();
    let status = format!("/proc/{}/status", child.id());
    eventually("it stops", || std::fs::read_to_string(&status).unwrap().contains("T (stopped)"));
    child
}

fn resume(mut child: Child) {
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGCONT).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn ctrl_z_in_a_snapshot_or_an_undo_keeps_nobody_waiting() {
    let world = World::new();
    world.snapshot();
    world.outside("mkdir many; head -c 12M /dev/urandom | split -a 3 -b 8K - many/").ok();
    let before = world.tree();
    let store = world.store();
    store.busy_timeout(std::time::Duration::ZERO).unwrap();
    let log = world.path("~/.local/share/backstay/undo/undo.db-wal");
    let is_writing = || log.metadata().is_ok_and(|it| it.len() > 1 << 20);
    let snapshot =
        suspended(&world, &["sandbox", "run", "--", "sh", "-c", super::NO_CHANGE], is_writing);
    store.execute_batch("BEGIN IMMEDIATE; ROLLBACK").unwrap();
    others_go_on(&world);
    resume(snapshot);

    world.turn("rm -r many");
    let undo = suspended(&world, &["undo", "--yes"], || world.path("many/aab").exists());
    assert!(world.tree().len() < before.len());
    others_go_on(&world);
    resume(undo);
    assert_eq!(world.tree(), before);
}

#[test]
fn a_wait_for_the_store_is_shown_and_esc_ends_it_with_nothing_run() {
    let script = vec![Step::shell("touch made"), Step::shell("touch made"), Step::text("Done.")];
    let (world, _server) = scripted(script);
    world.snapshot();
    let store = world.store();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 100, 40);
    terminal.wait_for("waiting for another program");
    terminal.send(ESC).wait_for_end("nterrupted");
    assert!(!world.path("made").exists());

    terminal.submit("again").wait_for("waiting for another program");
    store.execute_batch("ROLLBACK").unwrap();
    terminal.wait_for_end("Done.");
    assert!(world.path("made").exists());
    world.undo();
    assert!(!world.path("made").exists());
}
