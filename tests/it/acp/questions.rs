//! The core's questions as permission requests, and what happens when none is answered.

use serde_json::{Value, json};

use super::editor::{Editor, done, each, write};
use super::unreviewed;
use crate::support::server::Step;
use crate::support::talk::{is_running, marker};
use crate::support::user::needing;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

/// A turn that needs to write a file outside the project.
fn writing(world: &World, folder: &str) -> Vec<Step> {
    world.write(&format!("~/{folder}/log"), "");
    let needs = json!({"write": [format!("~/{folder}")], "reason": "it is harmless"});
    vec![needing(&format!("echo made >> ~/{folder}/log"), needs), done()]
}

#[test]
fn a_request_carries_the_facts_and_each_key_does_what_it_does_at_the_screen() {
    let mut world = unreviewed();
    let mut editor = Editor::open(&mut world);
    editor.begin("go", writing(&world, "notes"));
    let question = editor.answer("n");
    assert_eq!(each(&question["options"], "optionId"), "y c a n");
    assert_eq!(
        each(&question["options"], "kind"),
        "allow_once allow_always allow_always reject_once"
    );
    let facts = question["toolCall"]["content"][0]["content"]["text"].as_str().unwrap();
    for fact in ["echo made >> ~/notes/log", "opens: ~/notes", "the model says: it is harmless"] {
        assert_has(facts, fact);
    }
    assert_eq!(each(&question["_meta"]["backstay"]["exits"], "kind"), "write");
    editor.end();
    let calls = editor.calls();
    assert_eq!(calls[0]["toolCallId"], question["toolCall"]["toolCallId"]);
    assert_eq!(calls[0]["status"], "failed");
    assert_eq!(world.read("~/notes/log"), "");

    for (option, log) in [("made-up", ""), ("y", "made\n"), ("c", "made\n")] {
        editor.begin("go", writing(&world, "notes"));
        editor.answer(option);
        editor.end();
        assert_eq!(world.read("~/notes/log"), log, "{option}");
    }
    editor.turn("go", writing(&world, "notes"));
    assert_eq!(world.read("~/notes/log"), "made\n");
    editor.begin("/permissions", vec![]);
    assert_has(&each(&editor.answer("1")["options"], "name"), "~/notes");
    editor.end();
    assert_has(&editor.said(), "no longer allowed");

    editor.begin("go", writing(&world, "notes"));
    editor.answer("a");
    assert_has(&editor.answer("n")["toolCall"].to_string(), "Save this rule?");
    assert_lacks(&world.read("~/.config/backstay/config.toml"), "notes");
    editor.answer("a");
    editor.answer("y");
    editor.end();
    assert_eq!(each(&editor.calls().into(), "status"), "completed failed completed");
    assert_has(&world.read("~/.config/backstay/config.toml"), "~/notes");
    assert_eq!(world.read("~/notes/log"), "made\n");
}

#[test]
fn a_new_folder_is_asked_about_in_the_first_prompt() {
    let mut world = World::unregistered();
    let mut editor = Editor::open(&mut world);
    // Neither can wait for the core, which waits for the answer.
    editor.ok("session/set_mode", json!({"modeId": "auto"}));
    editor.ok("session/set_config_option", json!({"configId": "model", "value": "other"}));
    editor.begin("go", vec![write("a.txt", "a"), done()]);
    assert_has(&editor.answer("y")["toolCall"].to_string(), "Register this folder");
    assert_eq!(editor.end(), "end_turn");
    assert_eq!(world.read("a.txt"), "a");
    assert_eq!(editor.server.requests()[0]["model"], "other");
}

#[test]
fn a_cancel_or_a_disconnect_refuses_the_open_question() {
    let mut world = unreviewed();
    let mut editor = Editor::open(&mut world);
    editor.begin("go", writing(&world, "notes"));
    editor.question();
    editor.cancel();
    assert_eq!(editor.end(), "cancelled");
    assert!(editor.seen.iter().any(|report| report["withdrawn"].is_string()));
    editor.choose("y");

    editor.begin("go", writing(&world, "notes"));
    editor.question();
    editor.order(json!({"answer": {"outcome": "cancelled"}}));
    assert_eq!(editor.end(), "cancelled");

    let marker = marker();
    let job =
        Step::call("shell", json!({"command": format!("sleep {marker}"), "background": true}));
    editor.begin("go", [job].into_iter().chain(writing(&world, "notes")).collect());
    editor.question();
    eventually("the job runs", || is_running(&marker));
    assert_eq!(editor.disconnect(), 0);
    assert!(!is_running(&marker));
    assert_eq!(world.read("~/notes/log"), "");
    assert_has(&world.run(&["history"]).ok(), "interrupted");
}

#[test]
fn the_models_own_question_is_answered_by_a_pick_or_by_the_next_message() {
    let mut world = World::new();
    let mut editor = Editor::open(&mut world);
    let asking = |choices: Value| {
        vec![
            Step::call("ask_user", json!({"question": "Which colour?", "choices": choices})),
            done(),
        ]
    };
    editor.begin("go", asking(json!(["red", "blue"])));
    assert_eq!(each(&editor.answer("2")["options"], "optionId"), "1 2 type n");
    editor.end();
    assert_has(&editor.server.last_request(), "The user picked: blue");

    editor.begin("go", asking(json!(["red"])));
    editor.answer("type");
    assert_eq!(editor.end(), "end_turn");
    assert_has(&editor.said(), "your next message is the answer");
    assert_has(&editor.turn("mauve", vec![done()]), "Done.");
    assert_has(&editor.server.last_request(), "The user answered: mauve");

    assert_has(&editor.turn("go", asking(json!([]))), "Which colour?");
    let said = editor.turn("/status", vec![]);
    assert_has(&said, "interrupted");
    assert_has(&said, "scripted in ~/app");
}
