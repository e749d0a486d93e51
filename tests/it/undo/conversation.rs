//! `/undo`, `/redo` and `/diff`, and what the model hears of them.

use serde_json::json;

use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::{is_running, marker};
use crate::support::terminal::{Terminal, scripted};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn after_an_undo_the_model_knows_what_was_undone() {
    for (api, scope, file_stays, turn_stays) in [
        (Api::Chat, "files", false, true),
        (Api::Responses, "conversation", true, false),
        (Api::Anthropic, "both", false, false),
    ] {
        let mut world = World::new();
        let server = ModelServer::start(
            api,
            vec![
                Step::text("Hello."),
                Step::shell("echo x > made.txt"),
                Step::text("I made it."),
                Step::text("Fine."),
            ],
        );
        server.attach(&mut world);
        world.run(&["exec", "greet"]).ok();
        world.run(&["exec", "--continue", "make a file"]).ok();
        world.run(&["undo", "--yes", "--scope", scope]).ok();
        world.run(&["exec", "--continue", "and now?"]).ok();
        let request = server.last_request();
        assert_has(&request, "The user undid “make a file”");
        assert_has(&request, "Hello.");
        assert_eq!(
            (world.path("made.txt").exists(), request.contains("I made it.")),
            (file_stays, turn_stays),
            "{scope}"
        );
        assert_eq!(request.contains("restored 1 file (made.txt)"), !file_stays);
    }
}

#[test]
fn a_turn_is_shown_undone_and_redone_on_screen() {
    let sleeper = marker();
    let job = json!({"command": format!("sleep {sleeper}"), "background": true});
    let work =
        "sed -i s/old/new/ lib.rs; mv a.txt b.txt; printf '\\0' > blob; echo all: > Makefile";
    let (world, server) = scripted(vec![
        Step::call("shell", job),
        Step::shell(work),
        Step::text("Renamed."),
        Step::text("Still here."),
        Step::text("Gone."),
    ]);
    world.write("lib.rs", "fn old() {}\n");
    world.write("a.txt", "text\n");
    let before = world.tree();
    let mut terminal = Terminal::start(&world, &world.backstay(&["rename it"]), 80, 44);
    terminal.wait_for_end("runs later, outside the sandbox: Makefile");
    let after = world.tree();
    terminal.submit("/diff").wait_for("“rename it” changed 4 files");
    terminal.send("j").wait_for("b.txt (renamed from a.txt)");
    terminal.send("q").wait_for("Renamed.");

    terminal.submit("/undo").wait_for_dialog();
    terminal
        .send("n")
        .wait_until("the dialog closes", |screen| !screen.contains("Undo this turn?"));
    assert!(world.tree() == after && is_running(&sleeper));
    let preview = terminal.submit("/undo").wait_for_dialog();
    for part in ["1 + fn old() {}", "blob (deleted, binary", "b files and conversation"] {
        assert_has(&preview, part);
    }
    terminal.send("b").wait_for("undid “rename it”");
    assert_eq!(world.tree(), before);
    eventually("the turn's job ends", || !is_running(&sleeper));

    terminal.submit("/redo").wait_for_dialog();
    terminal.send("y").wait_for("redid “rename it”");
    assert_eq!(world.tree(), after);
    terminal.submit("what now?").wait_for_end("Still here.");
    assert_has(&server.last_request(), "Renamed.");

    terminal.submit("/undo").wait_for_dialog();
    terminal.send("c").wait_for("undid “what now?”");
    terminal.submit("and now?").wait_for_end("Gone.");
    assert_lacks(&server.last_request(), "Still here.");
    assert_eq!(world.tree(), after);
}

#[test]
fn what_a_grant_opens_is_saved_first() {
    let needs = json!({"write": ["~/.bashrc", "~/notes", "~/new/deep/file", "nested"]});
    let command = "echo alias >> ~/.bashrc; rm ~/notes/a; echo x > ~/new/deep/file; rm -rf nested";
    let (world, _server) = scripted(vec![
        Step::call("shell", json!({"command": command, "needs": needs})),
        Step::text("All done."),
    ]);
    world.write("~/.bashrc", "mine\n");
    world.write("~/notes/a", "note\n");
    world.outside("git init -q nested").ok();
    let before = world.tree();
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 100, 50);
    terminal.wait_for_dialog();
    terminal.send("y").wait_for_end("/undo");
    assert!(world.read("~/.bashrc") == "mine\nalias\n" && !world.path("nested").exists());

    let mut prompt = Terminal::start(&world, &world.backstay(&["undo"]), 100, 200);
    prompt.wait_for("Go on?");
    assert_has(&prompt.output(), "\x1b[38;5;1m2 − alias");
    assert_eq!(prompt.send("y\r").exit_code(), 0);
    assert_eq!(world.read("~/.bashrc") + &world.read("~/notes/a"), "mine\nnote\n");
    assert!(world.tree() == before && !world.path("~/new").exists());
}
