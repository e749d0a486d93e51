use super::*;
use crate::protocol::JobAction;
use crate::tui::keys::table::GROUPS;

const MANUAL: &str = include_str!("../../../docs/reference/commands.md");

#[test]
fn readline_keys_edit_the_draft() {
    for (keys, expected) in [
        ("ctrl-a x", "xone two/three"),
        ("home ctrl-f ctrl-k", "o"),
        ("ctrl-w", "one "),
        ("alt-b ctrl-u", "three"),
        ("ctrl-a alt-f alt-d", "one/three"),
        ("ctrl-w ctrl-a ctrl-y", "two/threeone "),
        ("left ctrl-d backspace ctrl-e x", "one two/thrx"),
        ("ctrl-c", ""),
        ("ctrl-c ctrl-y", "one two/three"),
    ] {
        assert_eq!(Rig::new(40, 12).write("one two/three").press(keys).draft(), expected, "{keys}");
    }
}

#[test]
fn each_newline_key_breaks_the_line_and_only_enter_sends() {
    let mut rig = Rig::new(40, 20);
    rig.press("enter a ctrl-j b alt-enter c shift-enter d \\ enter e")
        .shows("› a\n   b\n   c\n   d\n   e");
    assert_eq!(rig.press("enter").effects(), [prompted("a\nb\nc\nd\ne")]);
    assert_eq!(rig.draft(), "");
}

#[test]
fn a_short_paste_is_one_draft_and_is_not_sent() {
    let mut rig = Rig::new(40, 20);
    assert_eq!(rig.paste("one\rtwo\r\nthree").shows("› one\n   two\n   three").effects(), []);
}

#[test]
fn a_long_paste_folds_opens_and_is_sent_whole() {
    let mut rig = Rig::new(60, 20);
    rig.write("see ").paste(&numbered(200)).write("ok").press("ctrl-a x");
    rig.shows("xsee [200 pasted lines · ctrl-o opens]ok")
        .press("ctrl-e ctrl-o")
        .shows("line 200\n   ok");
    assert_eq!(rig.press("enter").effects(), [prompted(&format!("xsee {}ok", numbered(200)))]);
    assert_eq!(rig.write("a").paste(&numbered(200)).press("left right backspace").draft(), "a");
}

#[test]
fn a_paste_or_a_draft_past_the_limit_is_refused_and_the_draft_stays() {
    let most = "a".repeat(crate::protocol::MAX_PROMPT);
    let mut rig = Rig::new(80, 20);
    rig.write("see ").paste(&format!("{most}a")).shows("the paste is over 4 MB");
    assert_eq!(rig.draft(), "see ");
    assert_eq!(rig.paste(&most).press("enter").shows("the draft is over 4 MB").effects(), []);
    assert_eq!(rig.draft().len(), most.len() + 4);
}

#[test]
fn history_holds_earlier_prompts_and_keeps_the_draft() {
    let mut rig = Rig::starting(40, 12, Options::default());
    rig.event(Event::Status(Status { earlier_prompts: vec!["old\nlines".into()], ..status() }));
    rig.write("new").press("enter").write("draft");
    assert_eq!(rig.press("up").draft(), "new");
    assert_eq!(rig.press("up up up").draft(), "old\nlines");
    assert_eq!(rig.press("down down").draft(), "new");
    assert_eq!(rig.press("down down").draft(), "draft");
}

#[test]
fn the_real_cursor_sits_at_the_caret_through_wide_and_joined_text() {
    let mut rig = Rig::new(20, 12);
    assert_eq!(rig.write("日e\u{301}👩‍💻").cursor(), (8, 10));
    assert_eq!(rig.press("left").cursor(), (6, 10));
    assert_eq!(rig.press("backspace").draft(), "日👩‍💻");
    rig.press("end").write("日本語日本語日本").shows("› 日👩‍💻日本語日本\n   語日本");
    assert_eq!(rig.cursor(), (9, 10));
    assert_eq!(rig.press("up").cursor(), (9, 9));
}

#[test]
fn the_cursor_is_on_the_next_character_at_every_width() {
    let text = "ab 日本語 e\u{301}x 👩‍💻 longer-than-a-row z";
    for width in 4..30 {
        let mut rig = Rig::new(width, 12);
        rig.paste(text).press("home");
        for grapheme in unicode_segmentation::UnicodeSegmentation::graphemes(text, true) {
            let cursor = rig.cursor();
            assert_eq!(rig.buffer()[cursor].symbol(), grapheme, "at {width} columns");
            rig.press("right");
        }
    }
}

#[test]
fn every_key_in_the_table_reaches_its_action_and_is_in_the_help() {
    let mut rig = Rig::new(100, 100);
    rig.write("/help").press("enter");
    for binding in GROUPS.iter().flat_map(|group| group.1) {
        rig.shows(binding.help);
        let named = format!("`{}`", binding.action.name());
        assert!(binding.is_command() || MANUAL.contains(&named), "{named}");
        for trigger in binding.triggers {
            rig.shows(trigger);
            assert!(
                MANUAL.contains(&format!("`{}", trigger.split(' ').next().unwrap())),
                "{trigger}"
            );
            if !trigger.starts_with('/') {
                assert_eq!(key(trigger).action(), Some(binding.action), "{trigger}");
            }
        }
    }
    assert_eq!(rig.press("esc").lacks("Keys and commands").effects(), []);
}

#[test]
fn slash_commands_complete_and_reach_the_core() {
    let job = |action| Effect::Send(Command::Job(action));
    for (line, effect) in [
        ("/mode plan", Effect::Send(Command::SetMode(Mode::Plan))),
        ("/jobs", job(JobAction::List)),
        ("/jobs output 2", job(JobAction::Output { id: 2 })),
        ("/jobs input 2 a  b", job(JobAction::Input { id: 2, text: "a  b\n".into() })),
        ("/jobs stop 2", job(JobAction::Stop { id: 2 })),
        ("/quit", Effect::Quit),
        ("/etc/hosts is wrong", prompted("/etc/hosts is wrong")),
    ] {
        assert_eq!(Rig::new(60, 12).paste(line).press("enter").effects(), [effect]);
    }
    let mut rig = Rig::new(60, 20);
    assert_eq!(
        rig.write("/").shows("/diff").write("m").lacks("/diff").press("tab").draft(),
        "/mode "
    );
    rig.press("enter").shows("auto (now)").shows("plan: the project is read-only");
}

#[test]
fn a_wrong_command_is_explained_and_keeps_the_draft() {
    for (line, complaint) in [
        ("/nope", "no command /nope"),
        ("/mode fast", "usage: /mode [auto|cautious|plan]"),
        ("/jobs stop", "usage: /jobs"),
        ("/copy code", "there is no code block to copy yet"),
    ] {
        let mut rig = Rig::new(70, 12);
        assert_eq!(
            (rig.paste(line).press("enter").shows(complaint).effects(), rig.draft()),
            (vec![], line)
        );
    }
}

#[test]
fn copy_takes_source_text_and_claims_no_success() {
    let command = format!("echo {}", "x".repeat(195));
    let answer = format!("Run **this**:\n\n- step\n\n  ```sh\n  {command}\n  ```\n");
    let mut rig = Rig::in_turn(60, 20);
    rig.event(call("a", "shell", &command)).event(reply(&answer));
    for (line, text) in [("/copy", &answer), ("/copy code", &command), ("/copy command", &command)]
    {
        rig.paste(line).press("enter").shows("asked the terminal to copy").lacks("copied");
        assert_eq!(rig.effects(), [Effect::Copy(text.clone())]);
    }
}
