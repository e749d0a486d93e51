use ratatui::style::Modifier;

use super::*;
use crate::tui::layout::diff::diff_text;

#[test]
fn output_streams_then_folds_to_its_end_and_opens() {
    let mut rig = Rig::in_turn(50, 60);
    rig.event(call("a", "shell", "make"))
        .event(Event::Output { call: "a".into(), text: "half a li".into() });
    rig.shows(" ○ make\n     half a li").event(Event::Result(result("a", &numbered(45))));
    rig.shows(" ● make                                    ✓ 1.4s\n     … 41 more lines · ctrl-o\n     line 42");
    rig.press("ctrl-o")
        .shows("line 1\n")
        .lacks("more lines")
        .press("ctrl-o")
        .shows("41 more lines");
}

#[test]
fn every_ending_is_told_in_words_or_marks() {
    for (status, summary, expected) in [
        (CallStatus::Failed, "exit 2", "✗ exit 2 · 1.4s"),
        (CallStatus::Refused, "", "✗ refused\n"),
        (CallStatus::TimedOut, "timed out", "✗ timed out · 1.4s"),
        (CallStatus::Interrupted, "", "■ interrupted"),
    ] {
        let ended = CallResult { status, summary: summary.into(), ..result("a", "why") };
        Rig::in_turn(60, 12)
            .event(call("a", "shell", "make"))
            .event(Event::Result(ended))
            .shows(expected)
            .shows("why");
    }
}

#[test]
fn calls_side_by_side_each_keep_their_block_and_exits() {
    let mut rig = Rig::in_turn(60, 20);
    rig.event(call("a", "shell", "cp a ~/b")).event(call("b", "read_file", "read b"));
    let read =
        CallResult { summary: "2 lines".into(), duration_ms: 1, ..result("b", "the content") };
    rig.event(Event::Result(read)).event(Event::Exit(ExitRecord {
        call: "a".into(),
        kind: ExitKind::Write,
        resource: "~/b".into(),
        judge: Judge::User,
        note: None,
        overrides: false,
        allowed: true,
        summary: "you allowed a write to ~/b".into(),
    }));
    rig.shows("○ cp a ~/b\n   you allowed a write to ~/b\n ● read b").shows("✓ 2 lines\n");
    assert!(rig.cell("you allowed").modifier.contains(Modifier::DIM));
    rig.lacks("the content").press("ctrl-o").shows("the content");
}

#[test]
fn output_loses_colours_and_redraws_but_a_command_hides_nothing() {
    let text = "\x1b[1;31mred\x1b[0m\r\n10%\r\x1b[K100%\r\n\x1b]0;title\x07\x1b[2J";
    let mut rig = Rig::in_turn(60, 20);
    rig.event(call("a", "shell", "rm x\r\x1b[31mls\nsecond"))
        .event(Event::Result(result("a", text)));
    rig.shows("● rm x␍␛[31mls\n   second").shows("     red\n     100%\n     ␛]0;title␇␛[2J");
}

#[test]
fn a_diff_has_numbers_signs_and_marked_words() {
    let diffs = vec![change("mod config;\nmod parse;\n", "mod config;\nmod syntax;\n")];
    let mut rig = Rig::in_turn(40, 20);
    rig.event(call("a", "edit_file", "edit src/lib.rs"));
    rig.event(Event::Result(CallResult { diffs, ..result("a", "edited") }));
    rig.shows("edit src/lib.rs                +1 −1\n      9   mod config;\n     10 − mod parse;\n     10 + mod syntax;");
    let mut marked = |part| rig.cell(part).modifier.contains(Modifier::REVERSED);
    assert_eq!([marked("syntax"), marked("parse"), marked("mod syntax")], [true, true, false]);
}

#[test]
fn a_long_diff_folds() {
    let mut rig = Rig::in_turn(40, 60);
    rig.event(call("a", "write_file", "write src/lib.rs"));
    rig.event(Event::Result(CallResult {
        diffs: vec![change("", &numbered(100))],
        ..result("a", "")
    }));
    rig.shows("+ line 30\n     … 70 more lines · ctrl-o").press("ctrl-o").shows("108 + line 100");
}

#[test]
fn a_plain_diff_shows_changes_that_are_hard_to_see() {
    assert_eq!(hunk_text(&change("a\r\nb\r\n", "a\r\nc\x1b\r\n")), " 9   a\n10 − b\n10 + c␛\n");
    assert_eq!(hunk_text(&change("a\r\n", "a\n")), "9 − a␍\n9 + a\n");
    assert_eq!(hunk_text(&change("a\n", "a")), "9 − a\n9 + a (no final newline)\n");
    let mut long = FileDiff { omitted: 3, ..change("a\n", "") };
    long.hunks.push(long.hunks[0].clone());
    assert_eq!(hunk_text(&long), "9 − a\n⋮\n9 − a\n3 more lines of the diff left out\n");
}

#[test]
fn endless_output_keeps_only_its_end() {
    let mut rig = Rig::in_turn(60, 20);
    rig.event(call("a", "shell", "yes"));
    for text in ["日本語\n".repeat(100_000), "語".repeat(300_000)] {
        for _ in 0..20 {
            rig.event(Event::Output { call: "a".into(), text: text.clone() });
        }
        assert!(rig.app.transcript.footprint().0 < 256 * 1024);
    }
    rig.event(Event::Output { call: "a".into(), text: "\nthe end".into() });
    rig.shows("… 2000000 earlier lines").shows("語…\n     the end");
}

/// The plain diff, without the line that names its file.
fn hunk_text(diff: &FileDiff) -> String {
    let text = diff_text(std::slice::from_ref(diff), false);
    text.strip_prefix("src/lib.rs +1 −1\n").unwrap().to_owned()
}
