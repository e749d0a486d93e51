//! Folding, searching, selecting and copying in the transcript.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::server::Step;
use crate::support::terminal::{ENTER, ESC, Terminal, scripted};
use crate::support::world::{assert_has, assert_lacks, eventually};

const BROWSE: &str = "\x14";
const UP: &str = "\x1b[A";

impl Terminal {
    /// The column and row where `text` starts.
    #[track_caller]
    pub(super) fn place_of(&self, text: &str) -> (u16, u16) {
        let screen = self.wait_for(text);
        let (row, line) = screen.lines().enumerate().find(|it| it.1.contains(text)).unwrap();
        (line.split(text).next().unwrap().chars().count() as u16, row as u16)
    }

    #[track_caller]
    pub(super) fn cell_of(&self, text: &str) -> vt100::Cell {
        let (column, row) = self.place_of(text);
        self.emulator().cell(row, column).unwrap().clone()
    }

    fn drag(&mut self, from: (u16, u16), to: (u16, u16)) -> &mut Self {
        let report =
            |button, (x, y): (u16, u16), end| format!("\x1b[<{button};{};{}{end}", x + 1, y + 1);
        self.send(&[report(0, from, 'M'), report(32, to, 'M'), report(0, to, 'm')].concat())
    }

    fn click(&mut self, text: &str) -> &mut Self {
        let place = self.place_of(text);
        self.drag(place, place)
    }

    #[track_caller]
    pub(super) fn wait_for_no(&self, text: &str) -> String {
        self.wait_until(&format!("no {text}"), |screen| !screen.contains(text))
    }

    #[track_caller]
    fn wait_for_copy(&self, text: &str) {
        let request = format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text));
        eventually(&format!("a copy of {text:?}"), || self.output().contains(&request));
    }
}

#[test]
fn one_call_or_thought_unfolds_by_click_or_by_key() {
    let thoughts = "thought-1\n\nthought-2\n\nthought-3\n\nthought-4";
    let (world, _server) = scripted(vec![
        Step::shell("seq -f a%g. 9").thinking(thoughts),
        Step::shell("seq -f b%g. 9"),
        Step::text("done"),
    ]);
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 80, 50);
    assert_lacks(&terminal.wait_for_end("done"), "a1.");
    assert_lacks(&terminal.click("seq -f a").wait_for("a1."), "b1.");
    terminal.click("a3.").wait_for_no("a1.");
    terminal.click("thought-4").wait_for("thought-1");

    terminal.send(BROWSE).wait_for("▌  done");
    terminal.send(UP).wait_for("▌● seq -f b");
    assert_lacks(&terminal.send(ENTER).wait_for("b1."), "a1.");
    terminal.send(UP).send(UP).send(ENTER).wait_for_no("thought-1");
    assert_has(&terminal.send(ESC).wait_for_no("▌"), "b1.");
}

#[test]
fn a_search_walks_back_through_folded_output_and_tables() {
    let filler = "filler\n\n".repeat(40);
    let answer = format!("{filler}| name | kind |\n|-|-|\n| a | **Needle** box |\n\n{filler}done");
    let (world, _server) =
        scripted(vec![Step::shell("printf 'nee%s hay\\n' dle; seq 50"), Step::text(&answer)]);
    let mut terminal = Terminal::backstay(&world, &["go"]);
    terminal.wait_for_end("done");
    assert_has(&terminal.send("\x13needle box").wait_for("search: needle box"), "a     Needle box");
    assert!(terminal.cell_of("Needle box").inverse());
    terminal.send("\x17\x7f").send(ENTER).wait_for("needle hay");
    terminal.send(ENTER).wait_for("2 of 2  no earlier match");
    assert_has(&terminal.send(ESC).wait_for_no("search:"), "needle hay");
    terminal.submit("/find NEEDLE").wait_for("no match");
    terminal.send("\x17filler").wait_for("filler  1 of 80");
    terminal.send("\x17l").wait_for("l  1 of 99+");
}

#[test]
fn the_wheel_scrolls_back_and_returns() {
    let lines: String = (0..40).map(|number| format!("line {number}.\n\n")).collect();
    let (world, _server) = scripted(vec![Step::text(&format!("{lines}done"))]);
    let mut terminal = Terminal::backstay(&world, &["go"]);
    assert_lacks(&terminal.wait_for_end("done"), "line 0.");
    terminal.send(&"\x1b[<64;5;5M".repeat(40)).wait_for("line 0.");
    assert_lacks(&terminal.send(&"\x1b[<65;5;5M".repeat(40)).wait_for("done"), "line 0.");
}

#[test]
fn a_drag_copies_text_with_no_gutter_and_no_break_from_wrapping() {
    let long = format!("start 日本 {}end", "word ".repeat(30));
    let (world, _server) = scripted(vec![Step::text(&format!("See {long}\n\n- item one\n\nlast"))]);
    let mut terminal = Terminal::backstay(&world, &["go"]);
    terminal.wait_for_end("last");
    let from = terminal.place_of("start");
    let (column, row) = terminal.place_of("item");
    terminal.drag(from, (column + 3, row)).wait_for_copy(&format!("{long}\n\n• item"));
    terminal.wait_for("asked the terminal to copy the selection");
    assert!(terminal.cell_of("start").inverse() && !terminal.cell_of("one").inverse());
    terminal.drag((from.0 + 8, from.1), (from.0 + 7, from.1)).wait_for_copy("日本");
}

#[test]
fn any_message_block_or_output_is_copied_from_its_source() {
    let answer = "Use **these**:\n\n```make\nall:\n\tcc x.c\n```\n\n```sh\nsecond\n```";
    let (world, _server) =
        scripted(vec![Step::shell("seq 9"), Step::text(answer), Step::text("later")]);
    let mut terminal = Terminal::backstay(&world, &["my *words*"]);
    terminal.wait_for_end("second");
    terminal.submit("more").wait_for_end("later");
    terminal.send(BROWSE).send("kkc").wait_for("Copy which part?");
    terminal.send("\x1b[B\r").wait_for_copy("all:\n\tcc x.c");
    terminal.send("c\r").wait_for_copy(answer);
    terminal.send("kc\x1b[B\r").wait_for_copy("1\n2\n3\n4\n5\n6\n7\n8\n9");
    terminal.send("kc").wait_for_copy("my *words*");
}
