//! `/new`, `resume`, `/fork`, `/export`, and typing during a turn.

use nix::sys::signal::Signal;
use serde_json::json;

use super::last_request;
use crate::support::server::Step;
use crate::support::terminal::Terminal;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn new_starts_afresh_and_resume_finds_a_conversation_by_any_of_its_prompts() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.turn("fix the parser", vec![]);
    user.turn("mind the walrus", vec![]);
    user.terminal.submit("/new").wait_for("Describe a change");
    user.turn("write the docs", vec![]);
    assert_lacks(&last_request(&user.server), "parser");
    // The terminal was never given back, so no key typed meanwhile was read as the shell's.
    assert_lacks(&user.terminal.output(), "\x1b[?1049l");
    user.terminal.submit("/resume");
    assert_has(&user.terminal.wait_for("Which conversation?"), "just now · 2 turns");
    user.terminal.send("\x1b").wait_until("it closes", |screen| !screen.contains("Which conv"));
    user.terminal.submit("/quit").exit_code();

    let mut user = User::start_by(&mut world, |world| world.backstay(&["resume"]));
    user.terminal.wait_for("1 of 2");
    user.pick("Which conversation?", "walrus");
    user.terminal.wait_for("› mind the walrus");
    user.turn("go on", vec![]);
    let sent = last_request(&user.server);
    assert!(sent.contains("fix the parser") && !sent.contains("write the docs"), "{sent}");
}

#[test]
fn after_a_kill_in_mid_call_resume_shows_all_and_goes_on() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.server.replace(vec![
        Step::shell("echo kept-$((6*7))"),
        Step::shell("echo at-$((2*2)); sleep 999"),
    ]);
    user.terminal.submit("my wish").wait_for("at-4");
    user.terminal.signal(Signal::SIGKILL);
    user.terminal.exit_code();
    user.terminal = Terminal::backstay(&world, &["resume"]);
    assert_has(&user.terminal.wait_for("■ interrupted"), "kept-42");
    user.turn("go on", vec![]);
    let sent = last_request(&user.server);
    assert!(sent.contains("my wish") && sent.contains("kept-42"), "{sent}");
}

#[test]
fn a_fork_keeps_what_came_before_and_leaves_the_original() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.turn("first step", vec![]);
    user.turn("take the left road", vec![Step::shell("touch left")]);
    user.turn("third step", vec![]);
    user.terminal.submit("/fork");
    user.pick("Fork from before which message?", "left");
    user.terminal.wait_for("forked from before turn 2");
    user.turn(", no, the right", vec![]);
    let sent = last_request(&user.server);
    assert!(sent.contains("first step") && sent.contains("left road, no, the right"), "{sent}");
    assert!(!sent.contains("touch left") && world.path("left").exists());
    assert_eq!(world.run(&["history"]).ok().matches("first step").count(), 2);
}

#[test]
fn an_export_is_markdown_and_overwrites_nothing() {
    let mut world = World::new();
    world.write("a.md", "old\n");
    let mut user = User::start(&mut world);
    let edit = Step::call("edit_file", json!({"path": "a.md", "old": "old", "new": "new"}));
    user.turn("change it", vec![edit, Step::shell(r"printf '```\033[2J'")]);
    user.terminal.submit("/export a.md").wait_for("name a new file");
    user.terminal.submit("/export ~/talk.md").wait_for("exported the conversation to ~/talk.md");
    let exported = world.read("~/talk.md");
    for part in ["## You\n\nchange it", "```diff\n+++ a.md\n-old\n+new\n```", "````text\n● printf"]
    {
        assert_has(&exported, part);
    }
    assert!(!exported.contains('\x1b') && world.read("a.md") == "new\n");
}

#[test]
fn enter_steers_the_running_turn_and_tab_queues_the_next() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    let (held, gate) = Step::gated();
    let held = held.and_call("shell", json!({"command": "true"}));
    user.server.replace(vec![held, Step::text("Steered."), Step::text("Next one.")]);
    // What is typed before the first request leaves goes out with it.
    gate.release("At work.\n\n");
    user.terminal.submit("start").wait_for("At work.");
    user.terminal.send("afterwards\t").wait_for("queued: afterwards");
    user.terminal.submit("use tabs").wait_for("at the next step: use tabs");
    gate.finish();
    assert_lacks(&user.terminal.wait_for_end("Next one."), "at the next step");
    let steered = user.server.requests()[1].to_string();
    assert!(steered.contains("use tabs") && !steered.contains("afterwards"), "{steered}");
    let history = world.run(&["history"]).ok();
    assert!(history.contains("2. afterwards") && !history.contains("3. "), "{history}");
}
