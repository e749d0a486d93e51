//! Whole conversations on the full screen, with the real sandbox.

use serde_json::json;

use crate::support::samples;
use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::terminal::{ENTER, ESC, SHIFT_TAB, Terminal, scripted};
use crate::support::world::{World, assert_has, assert_lacks, binary, eventually};

const COPY_OUT: &str = "cp report.md ~/notes/report.md";

/// A turn whose one call asks to write outside the project.
fn copying_out() -> (World, ModelServer) {
    let needs = json!({"write": ["~/notes/report.md"], "reason": "you keep reports in your notes"});
    let call = Step::call("shell", json!({"command": COPY_OUT, "needs": needs}));
    let (world, server) = scripted(vec![call, Step::text("That is all.")]);
    world.write("report.md", "findings\n");
    world.write("~/notes/older.md", "");
    (world, server)
}

fn edit() -> Step {
    Step::call("edit_file", json!({"path": "lib.rs", "old": "parse", "new": "syntax"}))
}

#[test]
fn the_first_start_asks_to_register_the_folder_and_a_prompt_waits_for_it() {
    let mut world = World::unregistered();
    let server =
        ModelServer::start(Api::Chat, vec![Step::shell("touch made"), Step::text("Made it.")]);
    server.attach(&mut world);
    let mut terminal = Terminal::backstay(&world, &["make a file"]);
    terminal.wait_for_dialog();
    terminal.snapshot("tui_register");
    assert!(server.requests().is_empty());
    terminal.send("y").wait_for_end("Made it.");
    assert!(world.path("made").exists());
    assert_has(&world.run(&["project", "list"]).ok(), "app");
}

#[test]
fn with_no_model_the_set_up_screen_stores_a_key_without_showing_it() {
    let world = World::new();
    // With no network of its own, the search for a local model server can reach nothing real.
    let mut isolated = world.program("bwrap");
    isolated.args(["--unshare-net", "--dev-bind", "/", "/"]).arg(binary());
    let mut terminal = Terminal::start(&world, &isolated, 80, 24);
    terminal.wait_for("Take the tour");
    terminal.snapshot("tui_set_up");
    terminal.send(ENTER).wait_for("Whose key");
    terminal.send(ENTER).wait_for("Paste your");
    terminal.paste(KEY).wait_for("••••••••");
    terminal.send(ENTER).wait_for("~/app");
    assert_lacks(&terminal.output(), KEY);
    assert_has(&world.outside(&format!("grep -rl {KEY} ~ | xargs stat -c %a")).ok(), "600");
}

#[test]
fn the_empty_screen_and_the_help_fit_sixty_columns() {
    let (world, _server) = scripted(Vec::new());
    let mut terminal = Terminal::start(&world, &world.backstay(&[]), 60, 20);
    terminal.wait_for("auto · ");
    terminal.snapshot("tui_welcome");
    terminal.submit("/help").wait_for("esc close");
    terminal.snapshot("tui_help");
}

#[test]
fn an_allowed_exit_runs() {
    let (world, _server) = copying_out();
    let mut terminal = Terminal::backstay(&world, &["file the report"]);
    terminal.wait_for_dialog();
    terminal.snapshot("tui_exit_asked");
    terminal.send("y").wait_for_end("That is all.");
    terminal.snapshot("tui_exit_allowed");
    assert_eq!(world.read("~/notes/report.md"), "findings\n");
}

#[test]
fn a_denied_exit_does_not_run_and_its_note_reaches_the_model() {
    let (world, server) = copying_out();
    let mut terminal = Terminal::backstay(&world, &["file the report"]);
    terminal.wait_for_dialog();
    terminal.send("\t").submit("keep it in the project").wait_for("edit the note");
    terminal.send("n").wait_for_end("That is all.");
    terminal.snapshot("tui_exit_denied");
    assert!(!world.path("~/notes/report.md").exists());
    assert_has(&server.results()[0], "keep it in the project");
}

#[test]
fn typing_and_pasting_over_a_dialog_allow_nothing() {
    let (world, server) = copying_out();
    let mut terminal = Terminal::backstay(&world, &["file the report"]);
    terminal.wait_for_dialog();
    terminal.submit("any day").paste("y").wait_for("› y");
    assert_has(&terminal.wait_for_dialog(), "at the next step: any day");
    server.replace(vec![Step::text("Any day it is.")]);
    terminal.send(ESC).wait_for_end("Any day it is.");
    assert!(!world.path("~/notes/report.md").exists());
}

#[test]
fn cautious_mode_shows_an_edit_before_it_is_made() {
    let (world, _server) = scripted(vec![Step::shell("ls"), edit(), Step::text("Renamed.")]);
    world.write("lib.rs", "mod config;\nmod parse;\n");
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.send(SHIFT_TAB).wait_for("cautious · ");
    terminal.submit("rename it").wait_for_dialog();
    terminal.snapshot("tui_cautious");
    assert_has(&world.read("lib.rs"), "parse");
    terminal.send("y").wait_for_end("changed 1 file (+1 −1): lib.rs");
    assert_has(&world.read("lib.rs"), "syntax");
}

#[test]
fn plan_mode_changes_nothing() {
    let (world, _server) = scripted(vec![Step::shell("touch made"), edit(), Step::text("A plan.")]);
    world.write("lib.rs", "mod parse;\n");
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.submit("/mode plan").submit("rename it").wait_for_end("A plan.");
    terminal.wait_for("enter carry it out");
    terminal.snapshot("tui_plan");
    assert_eq!((world.read("lib.rs"), world.path("made").exists()), ("mod parse;\n".into(), false));
}

#[test]
fn esc_ends_a_command_with_its_children_and_the_conversation_goes_on() {
    let command = "flock held sh -c 'echo up$((1+1)); sleep 999' & wait";
    let (world, _server) = scripted(vec![Step::shell(command), Step::text("Still here.")]);
    let mut terminal = Terminal::backstay(&world, &["serve"]);
    terminal.wait_for("up2");
    world.outside("flock -n held true").fails(1);
    terminal.send(ESC).wait_for_end("■ interrupted");
    eventually("the child lets go", || world.outside("flock -n held true").status == Some(0));
    terminal.submit("and now?").wait_for_end("Still here.");
}

#[test]
fn jobs_can_be_listed_fed_read_and_stopped() {
    let command = "while read -r line; do echo \"got $line\"; done";
    let start = Step::call("shell", json!({"command": command, "background": true}));
    let (world, _server) = scripted(vec![start, Step::text("It runs.")]);
    let mut terminal = Terminal::backstay(&world, &["listen"]);
    terminal.wait_for_end("It runs.");
    terminal.wait_for("· 1 job");
    terminal
        .submit("/jobs")
        .wait_until("the list", |screen| screen.matches("while read").count() == 2);
    terminal.submit("/jobs input 1 hello");
    eventually("the job answers", || {
        terminal.submit("/jobs output 1").screen().contains("got hello")
    });
    terminal.submit("/jobs stop 1").wait_until("no job", |screen| !screen.contains("· 1 job"));
}

#[test]
fn a_continued_conversation_shows_its_past_and_recalls_its_prompts() {
    let (world, _server) = scripted(vec![Step::shell("echo seen"), Step::text("Before.")]);
    world.run(&["exec", "the old prompt"]).ok();
    let mut terminal = Terminal::backstay(&world, &["--continue"]);
    assert_has(&terminal.wait_for_end("Before."), "● echo seen");
    terminal
        .send("\x1b[A")
        .wait_until("a recall", |screen| screen.matches("› the old prompt").count() == 2);
}

fn fixes_the_failing_test(sample: fn(&World) -> Vec<Step>) {
    let (world, server) = scripted(Vec::new());
    sample(&world).into_iter().for_each(|step| server.push(step));
    let mut terminal = Terminal::start(&world, &world.backstay(&[]), 120, 80);
    terminal.wait_for("~/app");
    let screen = terminal.submit("make the failing test pass").wait_for_end("changed ");
    let places = ["✗ exit", "+1 −1"].map(|part| screen.find(part).expect(&screen));
    let last_call = screen.lines().rfind(|line| line.starts_with(" ● ")).unwrap();
    assert!(places.is_sorted() && last_call.contains('✓'), "{screen}");
}

#[test]
fn the_tour_plays_from_its_draft_to_its_end() {
    let world = World::unregistered();
    let mut terminal = Terminal::start(&world, &world.backstay(&["tour"]), 100, 60);
    terminal.wait_for("scripted model");
    terminal.send(ENTER).wait_for("reviewing: ");
    terminal.wait_for("reviewer refused");
    terminal.wait_for("a always for ~/backups");
    terminal.send("a").wait_for("y save and run");
    let end = terminal.send("y").wait_for_end("changed ");
    assert_has(&end, "rule 1 allowed");
    assert_has(&end, "blocked: write ~/notes/ideas.txt");
}

#[test]
fn a_turn_fixes_a_cargo_project() {
    fixes_the_failing_test(samples::cargo_project);
}

#[test]
fn a_turn_fixes_a_python_project() {
    fixes_the_failing_test(samples::python_project);
}
