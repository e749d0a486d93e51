//! A conversation in a worktree of its own: what it inherits, what it cannot touch, and what becomes of its work.

use serde_json::json;

use crate::support::server::Step;
use crate::support::talk::{Talk, opaque};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

fn repository() -> World {
    let world = World::new();
    world.write("a.txt", "one\ntwo\nthree\n");
    world.write(".vscode/settings.json", "{}");
    world.write(".gitignore", "*.log\n");
    world.init_git();
    world
}

fn work(world: &mut World, name: &str, line: &str) {
    let mut talk = Talk::with(world, &["--worktree", name]);
    talk.shell(line).ok();
    talk.finish();
}

#[test]
fn a_worktree_inherits_cannot_write_its_siblings_and_has_its_own_undo() {
    let mut world = repository();
    world.write("~/notes/.keep", "");
    world.configure(
        "[[sandbox.allow]]\nkind = \"write\"\nunder = \"~/notes\"\nproject = \"~/app\"\n",
    );
    world.write(".mcp.json", r#"{"mcpServers": {"s": {"command": "true"}}}"#);
    world.outside("git add .mcp.json; git commit -q --amend --no-edit").ok();
    world.run(&["mcp", "trust", "s"]).ok();
    work(&mut world, "b", "echo b > b.txt");
    let mut talk = Talk::with(&mut world, &["--worktree", "a"]);
    assert_eq!(talk.shell("git status -sb; ls .vscode").ok(), "## a\nsettings.json\n");
    talk.shell("echo a > ~/notes/a").ok();
    talk.shell("echo a > a.txt; git commit -qam a; git gc -q").ok();
    talk.shell("echo x > ~/app/a.txt").refused("write");
    talk.server.reviewer_says("allow");
    let reading = json!({"command": "cat ../b/b.txt", "needs": {"read": ["../b"]}});
    assert_eq!(talk.call("shell", reading).ok(), "b\n");
    talk.server.reviewer_says("deny");
    let before =
        world.outside("git worktree list; git status -s; git -C ../app.worktrees/b status -s").ok();
    for line in [
        "echo x > ../b/b.txt",
        "echo x > ../../app/a.txt",
        "git -C ../b commit --allow-empty -qm x",
        "git -C ../../app rm -q --cached a.txt",
        "echo ref: refs/heads/a > ../../app/.git/worktrees/b/HEAD",
        "git worktree remove --force ../b",
    ] {
        talk.shell(&opaque(line)).is("failed");
    }
    assert_eq!(
        world.outside("git worktree list; git status -s; git -C ../app.worktrees/b status -s").ok(),
        before
    );
    assert_has(&world.run(&["worktree", "remove", "a", "--discard"]).fails(1), "in use");
    talk.finish();
    assert_lacks(&world.run(&["--worktree", "a", "status"]).ok(), "not trusted");
    assert_eq!(world.run(&["project", "list"]).ok().lines().count(), 1);

    assert_has(&world.run(&["undo", "--yes"]).fails(1), "nothing to undo");
    world.run(&["--worktree", "b", "undo", "--yes"]).ok();
    assert_eq!(
        world.run(&["worktree", "list"]).ok(),
        "a  ~/app.worktrees/a  1 commit to merge\nb  ~/app.worktrees/b  nothing to merge\n"
    );
    world.run(&["--worktree", "a", "undo", "--yes"]).ok();
    assert_eq!(world.outside("git log --all --format=%s; git fsck 2>&1 --no-dangling; git -C ../app.worktrees/a status -s").ok(), "first\n");
}

#[test]
fn a_merge_takes_commits_and_edits_and_a_conflict_touches_nothing() {
    let mut world = repository();
    work(&mut world, "a", "sed -i s/one/A/ a.txt; git commit -qam a; echo new > new.txt");
    work(&mut world, "b", "sed -i s/three/B/ a.txt; echo kept > b.log");
    work(&mut world, "c", "sed -i s/one/C/ a.txt");
    assert_has(
        &world.run(&["worktree", "remove", "a"]).fails(1),
        "1 commit and 1 uncommitted file to merge",
    );
    world.write("new.txt", "the user's\n");
    assert_has(&world.run(&["worktree", "merge", "a"]).fails(1), "new.txt");
    assert_eq!(world.outside("cat new.txt; mv new.txt mine.txt").ok(), "the user's\n");
    assert_has(&world.run(&["worktree", "merge", "a"]).ok(), "removed the worktree a");
    assert_has(&world.run(&["worktree", "merge", "b"]).ok(), "it still has ignored files: b.log");
    assert_has(&world.run(&["worktree", "merge", "c"]).fails(1), "CONFLICT");
    assert_eq!(
        world.outside("cat a.txt new.txt; git status -s").ok(),
        "A\ntwo\nB\nnew\n?? mine.txt\n"
    );
    assert_eq!(
        world.outside("cd ../app.worktrees/c; git status -sb; head -1 a.txt").ok(),
        "## c\nC\n"
    );

    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read("a.txt"), "A\ntwo\nthree\n");
    world.run(&["worktree", "remove", "c", "--discard"]).ok();
    assert_eq!(
        world.outside("git branch --format='%(refname:short)'; git worktree list | wc -l").ok(),
        "b\nmain\n2\n"
    );
}

#[test]
fn a_removal_takes_no_repository_or_ignored_file_unasked_and_heeds_a_lock() {
    let mut world = repository();
    world.outside("git branch a").ok();
    work(&mut world, "a", "mkdir __pycache__; echo x > __pycache__/a.log");
    let within = |line: &str| world.outside(&format!("cd ../app.worktrees/a; {line}")).ok();
    let refusal = |action| world.run(&["worktree", action, "a"]).fails(1);
    within(
        "echo __pycache__/ >> ~/app/.git/info/exclude; git init -q lib; git -C lib commit -q --allow-empty -m only",
    );
    assert_has(&refusal("merge"), "cannot bring along the repository in it, lib/");
    within("git add lib; git commit -qm lib");
    assert_has(
        &world.run(&["worktree", "merge", "a"]).ok(),
        "it still has repositories of its own: lib/",
    );
    assert_has(&refusal("remove"), "repositories of its own");
    within("rm -rf lib/.git; echo TOKEN=made-up-7a1c94e2 > .env.local");
    assert_has(&refusal("remove"), "has ignored files: .env.local\n");
    within("rm .env.local; git worktree lock .");
    assert_has(&refusal("remove"), "is locked");
    within("git worktree unlock .");
    world.run(&["worktree", "remove", "a"]).ok();
    assert_eq!(world.outside("git branch --list a").ok(), "  a\n");
}

#[test]
fn the_end_offers_to_merge_and_unmerged_work_goes_only_after_a_second_yes() {
    let mut world = repository();
    for (keys, said) in [
        ("r\rn\r", "kept the worktree"),
        ("\r", "kept the worktree"),
        ("m\r", "removed the worktree fix"),
    ] {
        let mut user = User::start_by(&mut world, |world| world.backstay(&["--worktree", "fix"]));
        user.turn("go", vec![Step::call("write_file", json!({"path": "b.txt", "content": "b"}))]);
        user.terminal.submit("/quit").wait_for("has 1 uncommitted file to merge into ~/app");
        user.terminal.wait_for("[k]");
        user.terminal.send(keys).wait_for(said);
        assert_eq!(user.terminal.exit_code(), 0);
    }
    assert_eq!(world.read("b.txt"), "b");
    assert!(!world.path("~/app.worktrees").exists());
}

#[test]
fn the_slash_command_moves_to_a_worktree_and_a_signal_keeps_it() {
    let mut world = repository();
    let mut user = User::start_by(&mut world, |world| world.backstay(&[]));
    user.terminal.submit("/worktree ../x").wait_for("cannot name a worktree");
    user.terminal.submit("/worktree fix").wait_for("made the worktree ~/app.worktrees/fix");
    user.turn("go", vec![Step::call("write_file", json!({"path": "b.txt", "content": "b"}))]);
    user.terminal.submit("/quit").wait_for("[k]");
    user.terminal.send("\x03").wait_for("kept the worktree");
    assert_eq!(user.terminal.exit_code(), 0);
    drop(user);
    assert_eq!(world.read("~/app.worktrees/fix/b.txt"), "b");
    assert!(!world.path("b.txt").exists());
}

#[test]
fn what_cannot_have_a_worktree_says_why_and_leaves_nothing() {
    let world = World::new();
    let said = |name: &str, status| world.run(&["--worktree", name, "exec", "go"]).fails(status);
    assert_has(&said("a", 2), "in no git repository");
    world.outside("git init -q").ok();
    assert_has(&said("a", 1), "no commit yet");
    assert_has(&said("../a", 2), "cannot name a worktree");
    assert_has(&world.run(&["--worktree", "a", "undo"]).fails(1), "no worktree called a");
    world.run(&["project", "remove"]).ok();
    assert_has(&said("a", 2), "backstay project add ~/app");
    assert!(!world.path("~/app.worktrees").exists());
}

#[test]
fn a_worktree_made_by_hand_inherits_only_while_its_repository_knows_it() {
    let world = repository();
    world
        .outside("git worktree add -q ../beside; mkdir ../forged; cp ../beside/.git ../forged")
        .ok();
    let is_registered = |folder| {
        let status = world.run(&["-C", folder, "status", "--json"]).stdout;
        serde_json::from_str::<serde_json::Value>(&status).unwrap()["project"]["registered"] == true
    };
    assert!(is_registered("../beside") && !is_registered("../forged"));
}
