//! A project's links and path dependencies open where they lead, if the user made them.

use super::{seen, seen_anew};
use crate::support::talk::Talk;
use crate::support::world::World;

const ALL: &str = "~/one/a ~/two/a ~/three/a ~/one/deep/.env";

fn with_neighbours() -> World {
    let world = World::new();
    for name in ["one", "two", "three"] {
        world.write(&format!("~/{name}/a"), format!("{name}\n"));
        world.write(&format!("~/{name}/package.json"), "{}");
    }
    world.write("~/one/deep/.env", "masked\n");
    world
}

#[test]
fn the_users_open_also_when_they_are_made_between_two_calls() {
    let mut world = with_neighbours();
    world.outside("ln -s ../one linked").ok();
    let mut talk = Talk::start(&mut world);
    assert_eq!(seen(&mut talk, ALL), "one\n");
    world.write("~/two/package.json", r#"{"dependencies": {"three": "link:../three"}}"#);
    world.write("web/package.json", r#"{"dependencies": {"two": "file:../../two"}}"#);
    assert_eq!(seen(&mut talk, ALL), "one\ntwo\nthree\n");
    talk.unread("echo >> web/package.json").ok();
    talk.finish();
    assert_eq!(seen_anew(&mut world, ALL), "one\ntwo\nthree\n");
}

#[test]
fn those_of_a_command_or_a_file_tool_open_nothing_in_any_conversation() {
    let mut world = with_neighbours();
    world.init_git();
    let mut talk = Talk::start(&mut world);
    talk.unread("ln -s ../one linked; git remote add near ~/three").ok();
    talk.write("package.json", r#"{"dependencies": {"two": "file:../two"}}"#).ok();
    assert_eq!(seen(&mut talk, ALL), "");
    talk.finish();
    world.outside("touch package.json").ok();
    assert_eq!(seen_anew(&mut world, ALL), "");
}

#[test]
fn nor_does_one_that_a_killed_or_a_running_backstay_has_yet_to_judge() {
    let mut world = with_neighbours();
    let mut first = Talk::start(&mut world);
    first.job("ln -s ../one linked; read -r _; ln -s ../two more; echo made; sleep 999").ok();
    crate::support::world::eventually("the link", || world.path("linked").exists());
    assert_eq!(seen_anew(&mut world, ALL), "");
    first.call("job", serde_json::json!({"action": "input", "id": 1, "text": ""})).ok();
    crate::support::world::eventually("the second link", || world.path("more").exists());
    drop(first);
    assert_eq!(seen_anew(&mut world, ALL), "");

    world.outside("ln -s ../three users").ok();
    assert_eq!(seen_anew(&mut world, ALL), "three\n");
}

#[test]
fn what_a_strangers_repository_could_guess_stays_closed() {
    let mut world = World::new();
    for file in ["~/Documents/a", "~/.config/tool/a", "~/notes/a"] {
        world.write(file, "private\n");
    }
    world.outside("ln -s ../Documents docs; ln -s ../.config/tool state; ln -s .. home").ok();
    world.write("package.json", r#"{"dependencies": {"a": "file:../notes"}}"#);
    assert_eq!(seen_anew(&mut world, "docs/a state/a home/notes/a"), "");
}
