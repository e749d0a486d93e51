//! Git changes a worktree whole or not at all, also one that lies beyond the write roots.

use super::team;
use crate::support::server::Step;
use crate::support::talk::{Talk, opaque};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};
use serde_json::json;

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
    assert_lacks(&world.inside("git -C ~/.cursor/worktrees/a status").fails(128), "deleted");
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

#[test]
fn a_worktree_in_the_users_temporary_folder_is_named_and_can_be_read() {
    let mut world = team();
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    world.outside(&format!("chmod 755 {}", folder.path().display())).ok();
    let top = folder.path().join("fix").display().to_string();
    world.outside(&format!("git worktree add -q {top} -b fix")).ok();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let command = format!("git -C {top} status -sb");
    assert_has(&talk.shell(&command).is("failed"), &format!("needs.read = [{top:?}]"));
    let said = talk.call("shell", json!({"command": command, "needs": {"read": [top]}})).ok();
    assert!(said.starts_with("## fix\n"), "{said}");
}

#[test]
fn a_worktree_within_its_bare_repository_gets_its_floors_changed() {
    let mut world = team();
    world.outside("git -C ~/origin.git worktree add -q main main").ok();
    world.project = world.path("~/origin.git/main");
    world.run(&["project", "add"]).ok();
    assert_eq!(world.inside("git switch -q team").stderr, "");
    assert_eq!(world.outside("git status -sb").ok(), "## team\n");
}

#[test]
fn in_a_part_of_a_repository_git_stops_first_and_names_all_of_it() {
    let mut world = team();
    world.run(&["project", "remove"]).ok();
    world.project = world.path("chart");
    assert_has(&world.run(&["project", "add"]).stderr, "a part of the repository ~/app");
    let before = state(&world, "..");
    let mut talk = Talk::about(&mut world, "switch ~/app and its .git to team", &[]);
    talk.server.reviewer_says("allow");
    let mut switch = |write: &[&str]| {
        talk.call("shell", json!({"command": "git switch -q team", "needs": {"write": write}}))
    };
    for granted in [&[][..], &["~/app/.git"]] {
        assert_has(&switch(granted).is("failed"), r#"needs.write = ["~/app"]"#);
        assert_eq!(state(&world, ".."), before);
    }
    assert_eq!(switch(&["~/app"]).ok(), "[no output]");
    assert_eq!(world.outside("git status -sb").ok(), "## team...origin/team\n");
}

#[test]
fn the_first_start_in_a_subfolder_offers_the_whole_repository() {
    let mut world = team();
    world.run(&["project", "remove"]).ok();
    world.project = world.path("chart");
    let mut user = User::start(&mut world);
    assert_has(&user.answer("Register this folder", "y"), "┃ ~/app ");
    user.turn("switch", vec![Step::shell("git switch -q team")]);
    assert_eq!(world.outside("git status -sb").ok(), "## team...origin/team\n");
}
