use ratatui::style::{Color, Modifier};

use super::*;
use crate::tui::layout::{Para, markdown};
use crate::tui::theme::PLAIN;

#[track_caller]
fn check(columns: usize, source: &str, expected: &str) {
    let lines = Para::lines(&markdown::paras(source, 0, PLAIN), columns);
    assert_eq!(
        lines.iter().map(|line| line.text().trim_end()).collect::<Vec<_>>().join("\n"),
        expected
    );
}

#[test]
fn blocks_keep_their_shape_when_wrapped() {
    check(
        20,
        "# Title\nSome *text* that is long enough.\n\n---",
        "Title\n\nSome text that is\nlong enough.\n\n────────────────────",
    );
    check(
        16,
        "- one two three four\n  - inner\n- [x] done\n-\n\nend",
        "• one two three\n  four\n  • inner\n• [x] done\n•\n\nend",
    );
    check(16, "9. nine\n10. ten and then more", "9. nine\n10. ten and then\n    more");
    check(16, "> quoted words that wrap\n>\n> more", "│ quoted words\n│ that wrap\n│\n│ more");
    check(20, "a\n```\nif x:\n\n\ty\n```\nb", "a\n\n  if x:\n\n      y\n\nb");
}

#[test]
fn nothing_is_hidden_in_links_tags_or_entities() {
    check(60, "[docs](http://a.test) <http://b.test>", "docs (http://a.test) http://b.test");
    check(60, "Vec<T> <!-- aside --> &#27;[2J", "Vec<T> <!-- aside --> ␛[2J");
}

#[test]
fn a_table_shares_the_width_and_then_stacks() {
    let table = "| name | n |\n|---|--:|\n| a long first cell | 10 |\n| 日本 | 2 |";
    check(
        40,
        table,
        "name                n\n─────────────────  ──\na long first cell  10\n日本                2",
    );
    check(
        16,
        table,
        "name           n\n────────────  ──\na long first  10\ncell\n日本           2",
    );
    check(12, table, "name · n\n\nname: a long\nfirst cell\nn: 10\n\nname: 日本\nn: 2");
}

#[test]
fn a_stream_is_shown_as_it_comes_and_its_reply_replaces_it() {
    let mut rig = Rig::in_turn(40, 20);
    rig.event(Event::ReasoningDelta("let me see".into()))
        .event(Event::TextDelta("It is **bo".into()));
    rig.shows("It is **bo").event(Event::TextDelta("ld**".into())).shows("It is bold");
    assert!(rig.cell("bold").modifier.contains(Modifier::BOLD));
    assert!(rig.shows("~ let me see").cell("let me").modifier.contains(Modifier::DIM));
    rig.event(Event::Discard).lacks("let me").lacks("It is");
    rig.event(Event::TextDelta("Again".into())).event(reply("Again, whole."));
    assert_eq!(rig.shows("› go\n\n   Again, whole.").screen().matches("Again").count(), 1);
}

#[test]
fn code_gets_the_terminals_colours_and_keeps_them_as_it_grows() {
    let mut rig = Rig::in_turn(40, 20);
    rig.event(Event::TextDelta("```json\n[\"text\",\n".into()));
    let deadline = Instant::now() + Duration::from_secs(120);
    while rig.cell("text").fg == Color::Reset {
        assert!(Instant::now() < deadline, "the colours never came");
        std::thread::sleep(Duration::from_millis(10));
        rig.app.transcript.forget_layout();
    }
    rig.event(Event::TextDelta("1,\n2".into())).shows("1,\n     2");
    assert!(matches!(rig.cell("text").fg, Color::Indexed(1..=6)));
}
