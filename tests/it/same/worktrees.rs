//! Git changes a worktree whole or not at all, also one that lies beyond the write roots.

use super::team;
use crate::support::talk::{Talk, opaque};
use crate::support::world::{World, assert_has, assert_lacks};

fn state(world: &World, worktree: &str) -> String {
    world.outside(&format!("git worktree list; cd {worktree}; git status -sb; find . | sort")).ok()
}

#[test]
fn a_switch_in_a_worktree_beside_the_project_is_an_exit_and_never_half_done() {
    let mut world = team();
    world.outside("git worktree add -q ../beside -b mine").ok();
    let before = state(&world, "../beside");
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    assert_eq!(talk.shell("git -C ../beside status -s; git gc -q").ok(), "[no output]");
    let said = talk.shell(&opaque("git -C ../beside switch -q team")).is("failed");
    assert_has(&said, r#"needs.write = ["~/beside"]"#);
    assert_eq!(state(&world, "../beside"), before);

    let switched = talk.shell("git -C ../beside switch -q team");
    assert_eq!(switched.exits, ["write"]);
    assert_eq!(switched.ok(), "[no output]");
    assert_eq!(world.outside("git -C ../beside status -sb").ok(), "## team...origin/team\n");
}

#[test]
fn the_main_worktree_is_kept_whole_from_a_linked_one() {
    let mut world = team();
    world.outside("git worktree add -q ../beside -b mine").ok();
    let before = state(&world, "~/app");
    world.project = world.path("~/beside");
    world.run(&["project", "add"]).ok();
    world.configure("[sandbox]\nwrite_projects = \"none\"\n");
    world.inside("git -C ../app switch -q team").fails(128);
    assert_eq!(state(&world, "~/app"), before);
}

#[test]
fn a_worktree_is_removed_whole_or_not_at_all() {
    let mut world = team();
    world.write(".git/info/exclude", ".env\n.worktrees\n");
    world.outside("git worktree add -q ../beside -b a; git worktree add -q .worktrees/x -b b").ok();
    world.write(".worktrees/x/.env", "KEY=made-up");
    let mut talk = Talk::about(&mut world, "remove the worktree ../beside", &[]);
    talk.server.reviewer_says("allow");
    for (worktree, way_on) in [("../beside", "~/beside"), (".worktrees/x", ".worktrees/x/.env")] {
        let before = state(&world, worktree);
        let said = talk.shell(&opaque(&format!("git worktree remove {worktree}"))).is("failed");
        assert_has(&said, &format!("needs.write = [{way_on:?}]"));
        assert_eq!(state(&world, worktree), before);
    }
    talk.shell("git worktree remove .worktrees/x").refused("masked_read");
    talk.shell("git worktree remove ../beside").ok();
    assert!(!world.path("~/beside").exists());
    assert_lacks(&world.outside("git worktree list").ok(), "beside");
}

#[test]
fn a_worktree_in_a_masked_folder_is_not_pruned_and_stays_hidden() {
    let world = team();
    world.outside("git worktree add -q ~/.cursor/worktrees/a -b a; git worktree add -q ~/gone -b b; rm -r ~/gone").ok();
    assert_eq!(world.inside("git worktree prune; ls -A ~/.cursor/worktrees/a").ok(), ".git\n");
    assert_eq!(world.outside("ls .git/worktrees").ok(), "a\n");
}

#[test]
fn a_worktree_that_only_the_conversation_has_is_named_once() {
    let mut world = team();
    let mut talk = Talk::start(&mut world);
    let folder = format!("/var/tmp/fix-{}", fastrand::u64(..));
    let said = talk.shell(&format!("git worktree add -q {folder} -b fix")).ok();
    assert_has(&said, "exists only in this conversation");
    assert_eq!(talk.shell(&format!("git worktree remove {folder}")).ok(), "[no output]");
}
