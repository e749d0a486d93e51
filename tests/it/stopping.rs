//! A stopped command gets SIGINT and a moment to clean up, and only then the kill.

use serde_json::json;

use crate::support::server::Step;
use crate::support::talk::{Talk, is_running, marker, opaque};
use crate::support::terminal::ESC;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

/// A project with unstaged work, which its commit hook sets aside as pre-commit does. The hook's
/// trap is slow enough to outlive git, which dies of SIGINT at once.
fn with_hook(sleeper: &str) -> World {
    let world = World::new();
    world.write("work.txt", "committed\n");
    world.init_git();
    world.write("work.txt", "unstaged\n");
    world.write(
        ".git/hooks/pre-commit",
        format!(
            "#!/bin/sh
            git diff > .git/aside.patch
            trap 'sleep 0.2; git apply .git/aside.patch && echo put it back; exit 1' INT
            git checkout -q work.txt
            sleep {sleeper}"
        ),
    );
    world.outside("chmod +x .git/hooks/pre-commit").ok();
    world
}

const COMMIT: &str = "git commit --allow-empty -m second";

/// Presses Esc once the hook has set the work aside.
fn interrupt_hook(user: &mut User, world: &World, sleeper: &str) {
    eventually("the hook waits", || is_running(sleeper));
    assert_eq!(world.read("work.txt"), "committed\n");
    user.terminal.send(ESC).wait_for_end("■ interrupted");
    assert_eq!(world.read("work.txt"), "unstaged\n");
}

#[test]
fn after_esc_a_hook_puts_unstaged_work_back() {
    for backend in ["bwrap", "landlock", "local"] {
        let sleeper = marker();
        let mut world = with_hook(&sleeper);
        let mut user = User::start_by(&mut world, |world| world.backstay(&["--sandbox", backend]));
        user.begin(Step::shell(COMMIT));
        interrupt_hook(&mut user, &world, &sleeper);
        user.turn("and now?", Vec::new());
        assert_has(&user.server.results().join("\n"), "put it back");
    }
}

#[test]
fn after_esc_a_hook_that_runs_outside_puts_unstaged_work_back() {
    let sleeper = marker();
    let mut world = with_hook(&sleeper);
    let mut user = User::start(&mut world);
    user.begin(needing(COMMIT, json!({"outside": true})));
    user.terminal.wait_for_dialog();
    user.terminal.send("y");
    interrupt_hook(&mut user, &world, &sleeper);
}

#[test]
fn after_a_time_limit_a_hook_puts_unstaged_work_back() {
    let mut world = with_hook(&marker());
    let mut talk = Talk::start(&mut world);
    // `timeout` moves git into a process group of its own.
    for command in [COMMIT.to_owned(), format!("timeout 600 {COMMIT}")] {
        let said = talk.call("shell", json!({"command": command, "timeout_s": 4})).is("timed_out");
        assert_has(&said, "put it back");
        assert_eq!(world.read("work.txt"), "unstaged\n");
    }
}

#[test]
fn a_stopped_job_runs_its_trap_and_the_rest_of_its_line_does_not_start() {
    let mut world = World::new();
    let sleeper = marker();
    world.write("serve.sh", format!("trap 'echo bye; touch left; exit 0' INT; sleep {sleeper}"));
    let mut talk = Talk::start(&mut world);
    talk.job("sh serve.sh; echo went on").ok();
    eventually("it serves", || is_running(&sleeper));
    let said = talk.call("job", json!({"action": "stop", "id": 1})).ok();
    assert_has(&said, "bye");
    assert_lacks(&said, "went on");
    assert!(world.path("left").exists());
}

#[test]
fn a_command_that_will_not_stop_is_killed_after_one_esc_or_two() {
    for presses in [1, 2] {
        let mut world = World::new();
        let first = marker();
        let second = marker();
        let mut user = User::start(&mut world);
        user.begin(Step::shell(&opaque(&format!("trap 'sleep {second}' INT; sleep {first}"))));
        eventually("it runs", || is_running(&first));
        user.terminal.send(ESC);
        eventually("its trap runs", || is_running(&second));
        if presses == 2 {
            user.terminal.send(ESC);
        }
        user.terminal.wait_for_end("■ interrupted");
        assert!(!is_running(&second));
    }
}

#[test]
fn a_trap_runs_although_backstay_was_started_with_sigint_ignored() {
    let world = World::new();
    world.configure("[sandbox.limits]\ntimeout_s = 3\n");
    let mut shell = world.program("sh");
    let line = "trap 'echo cleaned up' INT; sleep 9999";
    shell.args(["-c", r#"trap '' INT; exec "$0" sandbox run -- bash -c "$1""#]);
    let output = shell.arg(crate::support::world::binary()).arg(line).output();
    assert_eq!(String::from_utf8_lossy(&output.unwrap().stdout), "cleaned up\n");
}

#[test]
fn a_trap_runs_in_a_container() {
    let mut world = World::in_docker("");
    let mut talk = Talk::start(&mut world);
    let command = opaque("sh -c \"trap 'echo cleaned up; touch left' INT; sleep 9999\"");
    let said = talk.call("shell", json!({"command": command, "timeout_s": 4})).is("timed_out");
    assert_has(&said, "cleaned up");
    assert!(world.path("left").exists());
}
