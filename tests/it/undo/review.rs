//! The review screen and `/rewind`, in a real terminal.

use crate::support::server::Step;
use crate::support::terminal::{ENTER, ESC, Terminal, scripted};
use crate::support::world::{World, assert_has, assert_lacks};

fn turns(lines: &[&str]) -> Vec<Step> {
    lines
        .iter()
        .enumerate()
        .flat_map(|(at, line)| [Step::shell(line), Step::text(&format!("Answer {at}."))])
        .collect()
}

fn after_two_turns(world: &World, columns: u16, rows: u16) -> Terminal {
    let mut terminal = Terminal::start(world, &world.backstay(&["first"]), columns, rows);
    terminal.wait_for_end("Answer 0.");
    terminal.submit("second").wait_for_end("Answer 1.");
    terminal
}

#[test]
fn a_hunk_and_a_file_are_taken_back_and_a_comment_goes_into_the_draft() {
    let (world, _server) = scripted(turns(&[
        "sed -i 's/^2$/two/; s/^19$/nineteen/' list",
        "sed -i 's/^10$/ten/' list; echo x > new",
    ]));
    world.outside("seq 20 > list").ok();
    let words = || world.outside("grep '[a-z]' list | xargs").ok();
    let mut terminal = after_two_turns(&world, 120, 30);
    world.outside("echo users >> list").ok();

    terminal
        .submit("/diff --all")
        .wait_until("the diff", |it| it.contains("1 of 2") && it.contains("nineteen"));
    terminal.snapshot("review_beside");
    terminal.send(ENTER).send("u").wait_for("Take back this hunk of list?");
    terminal
        .send("y")
        .wait_until("the hunk goes", |it| it.contains("r redo") && it.contains("nineteen"));
    assert_eq!(words(), "ten nineteen users\n");
    assert_lacks(&terminal.screen(), "+ two");
    terminal.send("jjcwhy ten?").wait_for("list:10: why ten?");
    terminal.send(ENTER).send("\tjuy").wait_for("changed 1 file");
    assert!(!world.path("new").exists());
    terminal.send("r").wait_for("changed 2 files");
    terminal.resize(70, 24);
    terminal.wait_for("\n ── list");
    terminal.send("q").wait_for("› list:10 (`ten`): why ten?");

    // What remains of each turn is still undone by itself.
    world.undo();
    assert_eq!(words(), "nineteen users\n");
    world.undo();
    assert_eq!(words(), "users\n");
}

#[test]
fn a_long_list_is_counted_where_it_is_looked_at_and_previewed_as_a_list() {
    let (world, _server) = scripted(turns(&["for n in {100..399}; do seq $n > f$n; done"]));
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 80, 24);
    terminal.wait_for_end("Answer 0.");
    terminal.submit("/diff").wait_for("1 of 300");
    terminal
        .send("\x1b[F")
        .wait_until("the last is counted", |it| it.contains("+399 −0") && it.contains("1 + 1"));
    terminal.send("q").wait_for("Answer 0.");

    assert_has(&terminal.submit("/undo").wait_for_dialog(), "f101 (deleted) +0 −101");
    assert_lacks(&terminal.send("d").wait_for("1 − 1"), "take back");
    terminal.send("q").wait_for_dialog();
    terminal.send("y").wait_for("undid “go”");
    assert_eq!(world.tree().len(), 1);
}

#[test]
fn rewind_goes_back_to_any_turn_in_one_step() {
    let mut script = turns(&["echo 0 > zero", "echo 1 > one", "true", "echo 3 > three"]);
    script.push(Step::text("Again."));
    let (world, server) = scripted(script);
    let mut terminal = Terminal::start(&world, &world.backstay(&["prompt 0"]), 100, 40);
    for turn in 1..4 {
        terminal.wait_for_end(&format!("Answer {}.", turn - 1));
        terminal.submit(&format!("prompt {turn}"));
    }
    terminal.wait_for_end("Answer 3.");
    let rewind = |terminal: &mut Terminal| {
        let list = terminal.submit("/rewind").wait_for("Go back to before which turn?");
        assert_has(&list, "1 file: three");
        assert_has(&list, "no change to take back");
        terminal.send("\x1b[B\x1b[B").send(ENTER).wait_for_dialog();
        terminal.send("b").wait_until("the draft", |it| {
            it.lines().rev().take(3).any(|it| it.contains("prompt 1"))
        });
        assert_eq!(world.outside("ls").ok(), "zero\n");
    };
    rewind(&mut terminal);
    terminal.send("\x15").submit("/redo").wait_for_dialog();
    terminal.send("y").wait_for("redid 2 turns");
    assert_eq!(world.outside("ls").ok(), "one\nthree\nzero\n");

    rewind(&mut terminal);
    terminal.send(ENTER).wait_for_end("Again.");
    let request = server.requests().pop().unwrap().to_string();
    assert_has(&request, "Answer 0.");
    assert_lacks(&request, "Answer 1.");
}

#[test]
fn each_conversation_has_its_own_turns() {
    let (world, _server) = scripted(turns(&["echo > mine", "echo > theirs"]));
    let mut terminal = Terminal::start(&world, &world.backstay(&["my turn"]), 100, 30);
    terminal.wait_for_end("Answer 0.");
    world.run(&["exec", "their turn"]).ok();
    terminal.submit("/diff").wait_for("“my turn” changed 1 file");
    terminal.send(ESC).wait_for("Answer 0.");
    terminal.submit("/undo").wait_for_dialog();
    terminal.send("y").wait_for("undid “my turn”");
    assert_eq!(world.outside("ls").ok(), "theirs\n");
    assert_has(&world.undo(), "undid “their turn”");
    terminal.submit("/redo").wait_for_dialog();
    terminal.send("y").wait_for("redid “my turn”");
    assert_eq!(world.outside("ls").ok(), "mine\n");
}

#[test]
fn a_hunk_that_two_turns_wrote_stays_away_when_the_later_one_is_undone() {
    let (world, _server) =
        scripted(turns(&["sed -i 's/^2$/two/' list", "sed -i 's/^two$/TWO/; s/^19$/last/' list"]));
    world.outside("seq 20 > list").ok();
    let mut terminal = after_two_turns(&world, 120, 30);
    terminal
        .submit("/diff --all")
        .wait_until("the diff", |it| it.contains("1 of 1") && it.contains("+ TWO"));
    terminal.send("\tuy").wait_for("r redo");
    terminal.resize(20, 6);
    terminal.wait_until("a line of the diff", |it| {
        it.lines().count() <= 6 && it.contains("── list") && it.contains("18   18")
    });
    world.undo();
    assert_eq!(world.read("list"), world.outside("seq 20").ok());
}

#[test]
fn a_fork_says_that_the_changes_from_before_it_stay() {
    let (world, _server) = scripted(turns(&["touch made", "true"]));
    let mut terminal = after_two_turns(&world, 100, 40);
    terminal.submit("/fork").wait_for("Fork from before which message?");
    terminal.send(ENTER).wait_for("forked from before turn 2");
    terminal.send("\x15").submit("/rewind").wait_for("its changes stay: made before a fork");
    assert_has(
        &terminal.send(ENTER).wait_for_dialog(),
        "the changes of 1 turn, made before a fork",
    );
}
