//! What the journal adds to undo: no holes, who changed what, and blocks with names.

use serde_json::json;

use super::starts_under_listener;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks, descendants, eventually};
use std::os::fd::AsRawFd;

const BIG: &str = "head -c 1200000 /dev/urandom";

/// A repository whose `node_modules`, `data.db`, `video.bin` and objects are all left out of the snapshot.
fn with_gaps(more: &str) -> World {
    let world = World::with_small_snapshots(more);
    world.write(".gitignore", "node_modules\n*.db\ntarget\n");
    world.outside(&format!(
        "mkdir -p node_modules/{{a/lib,b/empty,.bin}} src; {BIG} > node_modules/a/big; {BIG} > data.db; {BIG} > video.bin
        seq 9 > node_modules/a/lib/x.js; seq 8 > node_modules/b/y.js; chmod 700 node_modules/b/y.js; ln -s ../b/y.js node_modules/.bin/y
        ln node_modules/b/y.js node_modules/a/lib/twin.js; seq 20 > src/a; seq 20 > src/b"
    )).ok();
    world.init_git();
    world
}

#[test]
fn what_the_snapshot_left_out_comes_back_byte_for_byte() {
    let world = with_gaps("");
    for line in [
        "rm -rf node_modules",
        "printf x | dd of=data.db bs=1 seek=700000 conv=notrunc; truncate -s 5 video.bin",
        "python3 -c \"import mmap; f = open('data.db', 'r+b'); mmap.mmap(f.fileno(), 0)[9:12] = b'abc'\"",
        "cd node_modules; echo x >> a/lib/twin.js; mkdir -p c/d; seq 3 > c/d/new; chmod 600 a/big; chmod 700 a",
        "mv node_modules old; rm -r old/b; echo x >> old/a/lib/x.js",
        "mv node_modules/a src/vendored; mv src/a node_modules/b/y.js; mv data.db video.bin",
        "ln data.db alias; echo x >> alias; rm alias",
        "mv node_modules/b swap; mv src node_modules/b; mv swap src",
        "exec 3< data.db; echo x >> /dev/fd/3; ln -s node_modules/a/big link; : > link",
        &format!(
            "rm -r node_modules; mkdir node_modules; {BIG} > node_modules/other; {BIG} > new.bin"
        ),
    ] {
        world.round_trip(line);
    }
    // Git refreshes its index when it likes, which is no change.
    let without_index = || {
        let mut tree = world.tree();
        tree.remove(std::path::Path::new(".git/index"));
        tree
    };
    for line in ["git clean -fdxq", "rm -rf .git/* 2>/dev/null || true"] {
        let before = without_index();
        world.turn(line);
        assert_ne!(without_index(), before);
        world.undo();
        assert_eq!(without_index(), before, "{line}");
        assert_eq!(world.outside("git fsck --no-progress && git status --porcelain").ok(), "");
    }
    assert_eq!(world.outside("ls ~/.local/share/backstay/undo | grep -c kept || true").ok(), "0\n");
}

#[test]
fn such_deletes_run_with_no_question_also_over_several_calls() {
    let mut world = with_gaps("");
    world.outside("truncate -s 200M data.db").ok();
    let before = world.tree();
    let mut talk = Talk::start(&mut world);
    for line in [
        "mv node_modules old",
        "echo x >> old/a/big",
        "rm -rf old video.bin",
        "printf x | dd of=data.db conv=notrunc",
    ] {
        let called = talk.shell(line);
        assert!(called.exits.is_empty(), "{called:?}");
        called.ok();
    }
    let finished = talk.finish();
    assert_eq!((&finished["lost"], &finished["uncovered"]), (&json!([]), &json!([])));
    world.undo();
    assert_eq!(world.tree(), before);
}

#[test]
fn what_cannot_be_kept_is_held_for_a_decision() {
    let mut world = with_gaps("journal_mb = 1\n");
    let before = world.tree();
    assert_has(
        &world.inside("rm data.db").fails(1),
        "data.db that undo could not take back: to keep it would pass undo.journal_mb",
    );

    let mut talk = Talk::about(&mut world, "clean up", &[]);
    talk.server.reviewer_says("refuse");
    let called = talk.shell("python3 -c \"open('data.db', 'w')\"; eval 'rm -r node_modules'");
    assert_eq!(called.exits, ["destructive", "destructive"]);
    assert_has(
        &called.is("failed"),
        "a change to node_modules/ that undo could not take back: reviewer refused",
    );
    talk.finish();
    assert!(!world.path("node_modules/b").exists());
    world.undo();
    assert_eq!(world.tree(), before);

    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    assert_has(&talk.shell("rm data.db").is("failed"), "nobody is attached");
    talk.finish();

    let mut talk = Talk::about(&mut world, "remove the packages", &[]);
    talk.server.reviewer_says("allow");
    assert_eq!(talk.shell("rm -r node_modules").exits, ["destructive"]);
    // What the turn made itself is nobody's loss.
    talk.shell(&format!("{BIG} > mine.db")).ok();
    assert!(talk.shell("rm mine.db").exits.is_empty());
    assert_eq!(talk.finish()["lost"], json!(["node_modules/a/big"]));
    assert_has(&world.undo(), "node_modules/a/big: undo has no copy");
    assert_eq!(world.read("node_modules/a/lib/x.js").lines().count(), 9);
}

#[test]
fn a_build_is_skipped_and_said_but_a_delete_of_its_output_is_kept() {
    let mut world = with_gaps("");
    world.write("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
    world
        .outside(&format!("mkdir target/debug; {BIG} > target/debug/app; seq 3 > target/debug/old"))
        .ok();
    world.round_trip("rm -r target/debug");
    world.round_trip("rm -r target");
    let mut talk = Talk::start(&mut world);
    talk.shell("echo built > target/debug/app; rm target/debug/old; echo x >> src/a").ok();
    let finished = talk.finish();
    assert_eq!((&finished["skipped"], &finished["lost"]), (&json!(["target/"]), &json!([])));
    assert_lacks(&world.undo(), "leaves");
    assert_eq!(world.read("target/debug/app"), "built\n");
}

#[test]
fn what_is_moved_or_linked_into_build_output_is_not_build_output() {
    let world = with_gaps("");
    world.round_trip("mkdir target; touch target/CACHEDIR.TAG; mv video.bin node_modules target");
    world.write("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
    world.outside(&format!("{BIG} > target/app")).ok();
    world.round_trip(
        "mv data.db node_modules target; cd target; : > data.db; : > node_modules/a/big",
    );
    let before = world.tree();
    world.turn("ln data.db target/alias; : > target/alias; rm target/alias");
    world.undo();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_new_name_for_a_left_out_file_goes_after_a_later_turn_is_undone() {
    let world = with_gaps("");
    let before = world.tree();
    world.turn("ln data.db alias");
    world.turn("echo x >> alias");
    world.undo();
    world.undo();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_file_written_after_its_removal_is_never_passed_off_as_the_original() {
    let world = with_gaps("");
    let reader = std::fs::File::open(world.path("data.db")).unwrap();
    let turn = world.paused_turn("rm data.db; pause");
    std::fs::write(format!("/proc/self/fd/{}", reader.as_raw_fd()), "x").unwrap();
    turn.finish();
    assert_has(&world.undo(), "data.db: undo has no copy");
}

#[test]
fn what_the_user_saves_during_a_call_is_not_the_turns() {
    let world = with_gaps("");
    world.outside("mkdir docs; seq 20 | tee docs/c docs/d src/e >/dev/null").ok();
    let turn = world.paused_turn("sed -i 1s/$/turn/ src/e; mv docs manual; sleep 0.5; pause; sed -i 1s/$/turn/ src/a; rm draft");
    world.outside("sed -i 20s/$/user/ src/a src/b src/e manual/c; echo user | tee notes draft manual/new node_modules/a/mine").ok();
    turn.finish();
    assert_lacks(&world.run(&["diff"]).ok(), "notes");
    world.undo();
    let plain = world.outside("seq 20").ok();
    let edited = world.outside("seq 19; echo 20user").ok();
    for (path, expected) in [
        ("src/a", &*edited),
        ("src/b", &edited),
        ("src/e", &edited),
        ("docs/c", &plain),
        ("docs/d", &plain),
        ("manual/c", &edited),
        ("manual/new", "user\n"),
        ("notes", "user\n"),
        ("draft", "user\n"),
        ("node_modules/a/mine", "user\n"),
    ] {
        assert_eq!(world.read(path), expected, "{path}");
    }
    assert!(!world.path("manual/d").exists());
}

#[test]
fn what_the_user_makes_or_renames_and_a_command_then_destroys_comes_back() {
    let world = with_gaps("");
    let turn =
        world.paused_turn("mkdir out; pause; rm -r notes out film.bin lib/a; echo x > lib/b");
    world.outside("mkdir -p notes/new; echo idea | tee notes/new/n out/mine; mv video.bin film.bin; mv src lib").ok();
    let mut expected = world.tree();
    turn.finish();
    world.undo();
    let mut found = world.tree();
    // The undo makes the user's folders anew, with whatever mode is usual.
    [&mut expected, &mut found]
        .into_iter()
        .for_each(|tree| tree.retain(|path, _| !world.path(path.to_str().unwrap()).is_dir()));
    assert_eq!(found, expected);
}

#[test]
fn a_file_that_a_command_opened_and_did_not_change_stays_the_users() {
    let world = with_gaps("");
    let turn = world.paused_turn(": >> src/a; rm src/b; sleep 3; pause");
    world.write("src/a", "user\n");
    turn.finish();
    world.undo();
    assert_eq!(world.read("src/a"), "user\n");
}

#[test]
fn without_mounts_a_move_to_or_from_a_temporary_folder_is_undone() {
    let world = with_gaps("[sandbox]\nbackend = \"landlock\"\n");
    world.round_trip("d=$(mktemp -d); echo a > $d/file; mv $d new");
    world.round_trip("mv node_modules data.db $TMPDIR");
}

#[test]
fn without_a_journal_a_lone_command_does_not_delete_what_undo_lacks() {
    let world = with_gaps("journal = false\n");
    assert_has(
        &world.inside("rm -rf node_modules").fails(1),
        "could not take back a delete of node_modules/",
    );
    assert!(world.path("node_modules/a/big").exists());
    world.round_trip("rm -r src");
}

#[test]
fn a_jobs_writes_are_the_turns_and_the_users_beside_it_are_not() {
    let mut world = with_gaps("");
    let before = world.tree();
    let mut talk = Talk::start(&mut world);
    talk.job("exec 3>>log 4>>data.db; while read -r line; do echo $line >&3; echo $line >&4; touch $line; echo done; done").ok();
    for name in ["one", "two"] {
        talk.tell_job(name);
        world.write("src/b", format!("the user's {name}\n"));
        talk.shell("true").ok();
    }
    let finished = talk.finish();
    assert_eq!(
        (&finished["changed"], &finished["foreign"]),
        (&json!(["log", "one", "two"]), &json!(["src/b"]))
    );
    world.undo();
    assert_eq!(world.read("src/b"), "the user's two\n");
    world.outside("seq 20 > src/b").ok();
    assert_eq!(world.tree(), before);
}

#[test]
fn the_users_edit_survives_a_job_that_then_holds_the_file_open() {
    let mut world = with_gaps("");
    let file = "node_modules/a/lib/x.js";
    let mut talk = Talk::start(&mut world);
    talk.shell(&format!("echo turn >> {file}")).ok();
    world.outside(&format!("echo users >> {file}")).ok();
    talk.job(&format!("exec 3>>{file}; while read -r line; do echo $line >&3; echo done; done"))
        .ok();
    talk.shell("touch other").ok();
    talk.tell_job("job");
    talk.finish();
    world.undo();
    assert!(world.read(file).ends_with("\nusers\n"));
}

#[test]
fn what_a_job_writes_while_a_snapshot_is_taken_is_the_turns() {
    let mut world = with_gaps("");
    let before = world.tree();
    let mut talk = Talk::start(&mut world);
    let stop = "touch stop; until test -e stopped; do sleep 0.05; done";
    talk.job("exec 4>>data.db; until test -e stop; do : > bare$((++n)); echo x >&4; { sleep 0.005; echo x; } > full$n; done; : > stopped").ok();
    for line in ["true"; 20].into_iter().chain([stop]) {
        talk.shell(line).ok();
    }
    assert_eq!(talk.finish()["foreign"], json!([]));
    world.undo();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_job_that_writes_after_its_turn_is_undone_with_it() {
    let mut world = World::new();
    let mut user = crate::support::user::User::start(&mut world);
    let job = json!({"command": "until test -e go; do sleep 0.05; done; echo late > late; sleep 999", "background": true});
    user.begin(crate::support::server::Step::call("shell", job));
    user.result();
    world.write("go", "");
    eventually("the job has written", || {
        world.path("late").metadata().is_ok_and(|late| late.len() > 0)
    });
    user.terminal.submit("/undo").wait_for_dialog();
    user.terminal.send("y").wait_for("undid");
    assert!(!world.path("late").exists() && world.path("go").exists());
}

#[test]
fn a_kill_in_mid_call_loses_nothing_that_was_kept_and_nothing_runs_on() {
    let world = with_gaps("");
    let before = world.tree();
    let mut turn = world.paused_turn(
        "mv node_modules/a vendored; rm -r node_modules/b; : > data.db; pause; rm video.bin",
    );
    turn.0.kill().unwrap();
    // Its output closes when the last process of the sandbox is gone.
    std::io::copy(&mut turn.1, &mut std::io::sink()).unwrap();
    turn.finish();
    assert!(world.path("video.bin").exists() && !world.path("node_modules/a").exists());
    world.undo();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_call_whose_recorder_dies_fails() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.server.push(crate::support::server::Step::shell(
        "touch started; until test -e go; do sleep 0.05; done; touch after",
    ));
    eventually("the command runs", || world.path("started").exists());
    let is_first = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
    };
    let first = descendants(talk.pid()).into_iter().find(is_first).unwrap();
    world.outside(&format!("kill -9 {first}")).ok();
    assert_has(&talk.result().is("failed"), "which keeps its journal, died");
    world.write("go", "");
    talk.shell("sleep 0.2; test ! -e after").ok();
}

#[test]
fn a_block_is_named_also_when_the_program_hides_it() {
    let mut world = World::new();
    world.write("~/.config/app/state.json", "{}");
    world.write("~/lib/module.py", "");
    world.init_git();
    world.write(".env", "A=made-up");
    world.write("hide.sh", "exec 2>/dev/null; echo > ~/.config/app/state.json; mkdir -p ~/.config/app ~/new/deep; rm .env
        git config a.b c; sed -i s/a/b/ ~/lib/module.py; echo > ~/.config/backstay/x; echo > ~/missing/file; true");
    world.configure("sandbox.read_roots = ['~/lib']");
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("bash hide.sh").ok();
    for path in ["~/new", ".env", "~/lib"] {
        assert_has(&said, &format!("needs.write = [\"{path}\"]"));
    }
    assert_has(&said, "refused setting git's a.b");
    assert_eq!(talk.events.last().unwrap()["blocked"].as_array().unwrap().len(), 3, "{said}");
    assert_eq!(world.read("~/.config/app/state.json"), "{}");
    // Programs probe such places, so they are named only after a failure.
    assert_has(
        &talk.shell("bash hide.sh; false").is("failed"),
        "Backstay's config. It cannot be opened",
    );
    assert_eq!(
        talk.shell("PYTHONPATH=~/lib python3 -c 'import module'; echo > /dev/null; echo ok").ok(),
        "ok\n"
    );
}

#[test]
fn under_another_listener_scans_take_over_and_check_says_so() {
    let world = with_gaps("");
    if !starts_under_listener(&world) {
        return;
    }
    let check = world.under_listener("sandbox check").stdout;
    assert_has(&check, "no journal (another seccomp listener is installed)");
    let before = world.tree();
    let ran = world.under_listener("sandbox run -- bash -c 'rm src/a; echo x >> data.db'");
    assert_has(&ran.stderr, "undo cannot bring back: data.db");
    world.undo();
    assert_eq!(world.tree()[std::path::Path::new("src/a")], before[std::path::Path::new("src/a")]);
}
