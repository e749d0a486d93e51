//! What a prompt streams, how it ends, and the slash commands.

use serde_json::{Value, json};

use super::editor::{Editor, done, each, prompt, write};
use crate::support::server::{KEY, Step};
use crate::support::talk::{is_running, marker};
use crate::support::user::needing;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn a_turn_streams_its_words_thoughts_plan_and_calls() {
    let mut world = World::new();
    let notes = world.write("notes.txt", "one\ntwo\nthree\n");
    let mut editor = Editor::open(&mut world);
    let plan =
        json!([{"step": "look", "status": "completed"}, {"step": "mend", "status": "in_progress"}]);
    let (answer, gate) = Step::gated();
    let steps = vec![
        Step::call("plan", json!({"steps": plan})).thinking("First I look."),
        Step::call("read_file", json!({"path": "notes.txt", "offset": 2})),
        Step::call("edit_file", json!({"path": "notes.txt", "old": "two", "new": "2"})),
        Step::shell(r"printf '\033]0;title\007'; echo made > new.txt; exit 3"),
        answer,
    ];
    editor.begin("mend it", steps);
    gate.release("It is ");
    editor.until(|report| report["update"]["content"]["text"] == "It is ");
    gate.release("mended.");
    gate.finish();
    assert_eq!(editor.end(), "end_turn");

    assert_has(&editor.said(), "It is mended.\n\n> changed 2 files");
    assert_eq!(editor.text("agent_thought_chunk"), "First I look.");
    assert_eq!(editor.text("user_message_chunk"), "");
    assert_eq!(each(&editor.updates("plan")[0]["entries"], "status"), "completed in_progress");
    let calls = Value::from(editor.calls());
    assert_eq!(each(&calls, "kind"), "think read edit execute");
    assert_eq!(each(&calls, "status"), "completed completed completed failed");
    assert_eq!(calls[1]["locations"], json!([{"path": notes, "line": 2}]));
    assert_eq!(calls[2]["locations"], calls[1]["locations"]);
    let diff = json!({"type": "diff", "path": notes, "oldText": "one\ntwo\nthree\n", "newText": "one\n2\nthree\n"});
    assert_eq!(calls[2]["content"], json!([diff]));
    assert_eq!(calls[3]["rawOutput"]["exit_code"], 3);
    assert_lacks(&calls[3]["content"].to_string(), r"\u001b");
    assert_eq!(world.read("new.txt"), "made\n");
}

#[test]
fn slash_commands_end_their_prompt_and_undo_takes_a_turn_back() {
    let mut world = World::new();
    world.write(".claude/commands/greet.md", "Greet $ARGUMENTS warmly.");
    let kept = world.write("kept.txt", format!("{KEY}\nold\n"));
    let mut editor = Editor::open(&mut world);
    let menu = editor.until(|report| report.to_string().contains(r#""name":"greet""#));
    assert_has(&each(&menu["update"]["availableCommands"], "name"), " undo redo ");

    let change = Step::shell("sed -i s/old/new/ kept.txt");
    editor.turn("/greet Ada", vec![change, write("added.txt", "new\n"), done()]);
    assert_has(&editor.server.last_request(), "Greet Ada warmly.");

    assert_has(&editor.turn("/diff", vec![]), "changed 2 files");
    let files = Value::from(editor.calls());
    assert_eq!(each(&files, "title"), "added.txt +1 −0 kept.txt +1 −1");
    assert_eq!(files[1]["content"][0]["path"], json!(kept));
    assert_has(files[1]["content"][0]["newText"].as_str().unwrap(), "]\nnew\n");
    assert_lacks(&files.to_string(), KEY);

    editor.begin("/undo", vec![]);
    let question = editor.answer("n");
    assert_has(&question["toolCall"]["content"].to_string(), r#""type":"diff""#);
    assert_eq!(editor.end(), "end_turn");
    assert!(world.path("added.txt").exists());
    editor.begin("/undo", vec![]);
    editor.answer("y");
    assert_eq!(editor.end(), "end_turn");
    assert!(!world.path("added.txt").exists());
    assert_has(&world.read("kept.txt"), "old");

    editor.begin("/rehearse try it", vec![write("tried.txt", "tried\n"), done()]);
    assert_has(&editor.question()["toolCall"].to_string(), "Apply this rehearsal?");
    assert!(!world.path("tried.txt").exists());
    editor.choose("y");
    assert_eq!(editor.end(), "end_turn");
    assert_eq!(world.read("tried.txt"), "tried\n");

    assert_has(&editor.turn("/status", vec![]), "scripted in ~/app");
    assert_has(&editor.turn("/mode", vec![]), "**auto** (now)");
    assert_has(&editor.turn("/mcp", vec![]), "no MCP server");
    assert_has(&editor.fails("session/prompt", prompt("/undo --what"), -32602), "--turns N");
    assert_has(&editor.fails("session/prompt", prompt("/theme"), -32602), "no command /theme");
    assert_has(&editor.fails("session/prompt", prompt(" "), -32602), "empty");
    assert_has(&editor.turn("/api/users fails", vec![done()]), "Done.");
}

#[test]
fn no_diff_shows_a_masked_file() {
    let mut world = World::new();
    world.write(".env", "API_TOKEN=made-up-value-0123456789\nPORT=1\n");
    let mut editor = Editor::open(&mut world);
    let change = needing("sed -i s/=1/=2/ .env", json!({"write": [".env"]}));
    editor.begin("go", vec![change, done()]);
    editor.answer("y");
    editor.end();
    assert_has(&world.read(".env"), "PORT=2");
    assert_lacks(&Value::from(editor.seen.clone()).to_string(), "API_TOKEN");
    editor.turn("/diff", vec![]);
    let shown = Value::from(editor.calls()).to_string();
    assert_has(&shown, ".env: masked");
    assert_lacks(&shown, "API_TOKEN");
}

#[test]
fn a_cancel_stops_the_stream_or_the_command_and_the_session_goes_on() {
    let mut world = World::new();
    let mut editor = Editor::open(&mut world);
    editor.cancel();
    editor.begin("talk", vec![Step::text_then_hang("Well")]);
    editor.until(|report| report["update"]["sessionUpdate"] == "agent_message_chunk");
    editor.cancel();
    assert_eq!(editor.end(), "cancelled");

    let marker = marker();
    let first =
        editor.begin("wait", vec![Step::shell(&format!("echo begun; sleep {marker}")), done()]);
    editor.until(|report| report["update"]["content"].to_string().contains(r"```\nbegun"));
    eventually("the command runs", || is_running(&marker));
    editor.cancel();
    // Some clients do not wait for the cancelled prompt's response.
    editor.send("session/prompt", prompt("go on"));
    assert_eq!(editor.response(first)["result"]["stopReason"], "cancelled");
    assert!(!is_running(&marker));
    assert_eq!(editor.end(), "end_turn");
    assert_has(&editor.said(), "Done.");
}

#[test]
fn a_turn_that_goes_wrong_says_how() {
    let mut world = World::new();
    let mut editor = Editor::open(&mut world);
    let said = editor.turn("go", vec![Step::text("Half of").then_cut(), done()]);
    assert_has(&said, "Half of\n\n> that answer broke off");
    assert!(said.ends_with("\n\nDone."), "{said}");

    editor.begin("go", vec![Step::text("Long").then_output_limit()]);
    assert_eq!(editor.end(), "max_tokens");
    editor.begin("go", vec![Step::default().then_refusal("Not this.")]);
    assert_eq!(editor.end(), "refusal");
    editor.server.push(Step::status(400, "invalid_request_error", "made-up complaint"));
    assert_has(&editor.fails("session/prompt", prompt("go"), -32603), "made-up complaint");
    assert_has(&editor.turn("go", vec![done()]), "Done.");
}
