//! Git's state is part of a turn.

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has};

const STATE: &str = "git fsck --no-dangling --no-progress && git symbolic-ref -q HEAD; git rev-parse HEAD && git for-each-ref && git stash list && git ls-files -s && git status --porcelain && git diff";

fn repository() -> World {
    let world = World::new();
    world.write("a", "1\n");
    world.init_git();
    let setup = "git branch side; git tag -a v1 -m v1; echo 2 >> a; git commit -qam second; git pack-refs --all; git branch loose
        echo s1 >> a; git stash -q; echo s2 >> a; git stash -q; echo staged > b; git add b; echo dirty >> a";
    world.outside(setup).ok();
    world
}

#[test]
fn head_refs_and_index_come_back_with_the_files() {
    for version in [2, 4] {
        let world = repository();
        world.outside(&format!("git update-index --index-version {version}")).ok();
        let before = world.outside(STATE).ok();
        for line in [
            "git commit -qam third",
            "git reset -q --hard HEAD~1",
            "git checkout -qf side",
            "git checkout -qb new; git commit -qam new; git pack-refs --all",
            "git stash drop -q stash@{1}",
            "git stash clear",
            "git branch -qD side loose; git tag -d v1",
            "git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
        ] {
            world.turn(line);
            // This also has git rewrite the index, as a prompt or an editor would.
            let after = world.outside(&format!("touch a; {STATE}")).ok();
            assert_ne!(after, before, "{line}");
            for expected in [&before, &after, &before] {
                let said = if expected == &before { world.undo() } else { world.redo() };
                assert_eq!(&world.outside(STATE).ok(), expected, "{line}\n{said}");
            }
        }
    }
}

#[test]
fn what_the_user_has_moved_since_is_left() {
    let world = repository();
    world.turn(
        "echo turn > c; git checkout -qb work; git add c; git commit -qm turn; git branch -qD side",
    );
    let head =
        world.outside("echo user > d; git add d; git commit -qm user; git rev-parse work").ok();
    assert_has(&world.undo(), "refs/heads/work: you have moved it since");
    assert_eq!(world.outside("git rev-parse HEAD; git fsck --no-dangling --no-progress; git rev-parse -q --verify side > /dev/null").ok(), head);
    assert!(!world.path("c").exists() && world.path("d").exists());
}

#[test]
fn an_index_that_the_turn_left_alone_is_left_alone() {
    let world = repository();
    world.turn("echo turn > c; touch a b; git status > /dev/null");
    world.outside("git add a").ok();
    let index = std::fs::read(world.path(".git/index")).unwrap();
    assert_has(&world.undo(), "restored 1 file (c)");
    assert_eq!(std::fs::read(world.path(".git/index")).unwrap(), index);
}

#[test]
fn a_worktrees_commit_is_undone() {
    let mut world = repository();
    world.outside("git worktree add -q ~/tree").ok();
    world.project = world.path("~/tree");
    world.run(&["project", "add"]).ok();
    let before = world.outside(STATE).ok();
    world.turn("echo turn >> a; git commit -qam turn");
    world.undo();
    assert_eq!(world.outside(STATE).ok(), before);
}

#[test]
fn a_new_repository_goes_whole_unless_the_user_has_worked_in_it() {
    let world = repository();
    let before = world.outside("ls -A").ok();
    world.turn("git clone -q . nested; cd nested; git commit -qm more --allow-empty");
    let log = world.outside("cd nested; touch a; git status > /dev/null; git log --format=%H").ok();
    world.undo();
    assert_eq!(world.outside("ls -A").ok(), before);
    world.redo();
    assert_eq!(
        world.outside("cd nested; git fsck --no-dangling --no-progress; git log --format=%H").ok(),
        log
    );
    world.outside("cd nested; git commit -qm user --allow-empty").ok();
    assert_has(&world.undo(), "nested/.git: you have worked in this repository since");
    assert_has(
        &world.outside("cd nested; git fsck --no-progress && git log --format=%s").ok(),
        "user\nmore\n",
    );
}

#[test]
fn a_wiped_nested_repository_comes_back() {
    let world = repository();
    world.outside("git clone -q --no-hardlinks . nested").ok();
    let before = super::tree(&world.path("nested"));
    world.inside("rm -rf nested").ok();
    assert!(!world.path("nested").exists());
    world.undo();
    assert_eq!(super::tree(&world.path("nested")), before);
}

#[test]
fn undo_waits_for_the_users_git_and_clears_the_turns_stale_lock() {
    let world = repository();
    world.turn("git commit -qm turn");
    world.write(".git/index.lock", "");
    assert_has(&world.run(&["undo", "--yes"]).fails(1), "git is at work");
    world.outside("rm .git/index.lock").ok();
    world.turn("touch .git/index.lock");
    world.undo();
    assert!(!world.path(".git/index.lock").exists());
}

#[test]
fn no_restore_leaves_a_ref_without_its_objects() {
    let prune = "git reflog expire --expire=now --all; git gc -q --prune=now";
    let sound = "git fsck --no-dangling --no-progress && git log --all > /dev/null";
    let world = repository();
    world.outside("git commit -qam mine; git checkout -qb x; git commit -qm x --allow-empty; git checkout -q main; git gc -q").ok();
    world.turn(&format!("git branch -qD x; {prune}"));
    world.undo();
    world.outside("git checkout -q x; git commit -qm more --allow-empty").ok();
    world.redo();
    world.outside(sound).ok();

    world.turn("echo new > c; git add c; git commit -qm turn");
    world.undo();
    world.outside(prune).ok();
    let said = world.redo();
    assert_has(&said, "refs/heads/x: git has since pruned");
    assert_has(&said, "index: git has since pruned");
    world.outside(sound).ok();
}

#[test]
fn a_worktree_that_the_user_works_in_keeps_its_branch_and_its_link() {
    let world = repository();
    world.turn("git worktree add -q wt -b f; git branch x");
    world.outside("git -C wt commit -qm user --allow-empty; git worktree add -q ../other x").ok();
    world.undo();
    assert_eq!(
        world.outside("git -C wt log -1 --format=%s; git -C ../other log -1 --format=%s").ok(),
        "user\nsecond\n"
    );
}

#[test]
fn the_users_hook_keeps_a_new_repository() {
    let world = World::new();
    world.turn("git init -q");
    world.write(".git/hooks/pre-commit", "mine");
    assert_has(&world.undo(), "you have worked in this repository since");
    assert_eq!(world.read(".git/hooks/pre-commit"), "mine");
}

#[test]
fn a_repository_that_came_and_went_within_the_turn_does_not_come_back() {
    for removed in ["copy", "copy/.git"] {
        let mut world = repository();
        let mut talk = Talk::start(&mut world);
        talk.shell("touch other; git clone -q --no-hardlinks . copy").ok();
        talk.shell(&format!("rm -rf {removed}")).ok();
        talk.finish();
        world.undo();
        assert!(!world.path("copy").exists(), "{removed}");
    }
}

#[test]
fn a_repository_that_was_deleted_and_cloned_anew_gets_its_packed_refs_back() {
    let mut world = repository();
    world.outside("git clone -q . copy; cd copy; git switch -qc mine; git commit -q --allow-empty -m mine; git tag v2; git gc -q").ok();
    let state = format!("cd copy; {STATE}");
    let before = world.outside(&state).ok();
    let mut talk = Talk::start(&mut world);
    talk.shell("rm -rf copy").ok();
    talk.shell("git clone -q --no-hardlinks . copy").ok();
    talk.finish();
    world.undo();
    assert_eq!(world.outside(&state).ok(), before);
}
