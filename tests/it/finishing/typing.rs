//! Keys and pastes as real terminals send them.

use super::last_message;
use crate::support::server::Step;
use crate::support::terminal::{ENTER, Terminal, scripted};
use crate::support::world::assert_has;

#[test]
fn a_paste_with_no_brackets_is_one_draft_and_runs_nothing() {
    let (world, server) = scripted(vec![Step::text("Heard one."), Step::text("Heard two.")]);
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.send("!touch ran\r\tsecond line\rthird line\r").wait_for("third line");
    terminal.send(ENTER).wait_for_end("Heard one.");
    assert_has(&last_message(&server.requests()[0]), r"!touch ran\n\tsecond line\nthird line\n");
    terminal
        .send("!touch ran\r")
        .wait_until("a draft", |it| it.matches("› !touch ran").count() == 2);
    terminal.send("\x03").wait_until("no draft", |it| it.matches("› !touch ran").count() == 1);
    assert!(!world.path("ran").exists());

    terminal.send(&format!(
        "{}the end",
        "forty-nine letters of a long log, and one more...\r".repeat(2000)
    ));
    terminal.wait_for("2001 pasted lines");
    terminal.send(ENTER).wait_for_end("Heard two.");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn control_keys_work_on_a_cyrillic_layout() {
    let (world, _server) = scripted(vec![]);
    let mut terminal = Terminal::backstay(&world, &[]);
    // The kitty protocol's Ctrl with the letter on the C key.
    terminal.send("\x1b[1089;5u").wait_for("again to leave");
    assert_eq!(terminal.send("\x1b[1089;5u").exit_code(), 0);
}
