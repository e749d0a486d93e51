//! `--sandbox local`: no sandbox, said all the time.

use crate::support::talk::{Talk, is_running, marker};
use crate::support::user::User;
use crate::support::world::{World, assert_has};

#[test]
fn commands_run_on_the_host_and_exits_and_undo_still_apply() {
    let mut world = World::new();
    world.write("kept", "kept\n");
    world.write("~/.ssh/id_rsa", "made-up\n");
    let mut talk = Talk::with(&mut world, &["--sandbox", "local"]);
    let sleeper = marker();
    talk.shell(&format!("rm kept; mkdir sub; cd sub; export KEPT=1; sleep {sleeper} &")).ok();
    assert!(!is_running(&sleeper));
    assert_eq!(talk.shell("echo ${PWD##*/} $KEPT ${BACKSTAY_API_KEY-gone}").ok(), "sub 1 gone\n");
    talk.unread("touch ~/made").ok();
    assert!(world.path("~/made").exists());
    talk.shell("cat ~/.ssh/id_rsa").refused("secret");
    talk.job("cat").ok();
    assert_has(&talk.tell_job("hello"), "hello");
    assert_eq!(talk.finish()["ran_outside"], true);
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.outside("ls").ok(), "kept\n");

    let mut talk = Talk::with(&mut world, &["--sandbox", "local", "--mode", "plan"]);
    talk.shell("ls").ok();
    talk.unread("rm kept").is("refused");
    assert!(world.path("kept").exists());
}

#[test]
fn the_footer_says_that_there_is_no_sandbox() {
    let mut world = World::new();
    let mut user = User::start_by(&mut world, |world| world.backstay(&["--sandbox", "local"]));
    user.terminal.wait_for("auto ·  ! NO SANDBOX");
    assert_eq!(user.run("echo hi"), "hi\n");
    user.terminal.wait_for("auto ·  ! NO SANDBOX");
}
