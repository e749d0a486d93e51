use super::*;

fn asking(width: u16, height: u16, question: Confirm) -> Rig {
    let mut rig = Rig::in_turn(width, height);
    rig.event(asked(question)).pause(1000);
    rig
}

fn answered(allow: bool, note: Option<&str>) -> [Effect; 1] {
    [Effect::Send(Command::Answer { question: 7, allow, note: note.map(str::to_owned) })]
}

#[test]
fn y_allows_and_n_or_esc_denies() {
    for (key, allow) in [("y", true), ("n", false), ("esc", false)] {
        let mut rig = asking(80, 24, question("cp report.md ~/notes/"));
        rig.shows("╭ Allow a write outside the project? ─")
            .shows("y allow   n deny   tab add a note");
        assert_eq!(rig.press(key).lacks("Allow a write").effects(), answered(allow, None));
    }
}

#[test]
fn typing_when_it_opens_goes_to_the_draft() {
    let mut rig = Rig::in_turn(80, 24);
    rig.write("a").event(asked(question("cp a b"))).write("ny day");
    rig.shows("› any day").shows("after a pause").lacks("y allow");
    let steered = Effect::Send(Command::Steer("any day".into()));
    assert_eq!(rig.press("enter").shows("at the next step: any day").effects(), [steered]);
    assert_eq!(rig.pause(1000).press("y").effects(), answered(true, None));
}

#[test]
fn a_key_already_on_its_way_does_not_answer() {
    let mut rig = Rig::in_turn(80, 24);
    rig.event(asked(question("cp a b"))).pause(100).write("yes");
    assert_eq!((rig.effects(), rig.draft()), (vec![], "yes"));
}

#[test]
fn typing_again_after_the_pause_makes_it_wait_again() {
    let mut rig = asking(80, 24, question("cp a b"));
    assert_eq!((rig.write("okay").effects(), rig.draft()), (vec![], "okay"));
}

#[test]
fn enter_and_pastes_never_allow() {
    let mut rig = asking(80, 24, question("cp a b"));
    rig.press("enter").paste("y").pause(1000).paste("y\r").pause(1000);
    rig.app.inputs(&[key("y"), key("e")], rig.now);
    assert_eq!((rig.shows("Allow a write").effects(), rig.draft()), (vec![], "yy\nye"));
}

#[test]
fn a_note_goes_with_either_answer() {
    for (keys, allow) in [("enter y", true), ("enter n", false), ("esc", false)] {
        let mut rig = asking(80, 24, question("cp a b"));
        rig.press("tab").write("not yet").shows("note  not yet");
        let (x, y) = rig.cursor();
        assert_eq!(rig.buffer()[(x - 1, y)].symbol(), "t");
        assert_eq!(rig.press(keys).effects(), answered(allow, Some("not yet")));
    }
    let mut rig = asking(80, 24, Confirm { takes_note: false, ..question("~/app") });
    assert_eq!(
        rig.lacks("note ").press("tab").pause(1000).press("y").effects(),
        answered(true, None)
    );
}

#[test]
fn all_of_a_disguised_two_kilobyte_command_can_be_read_on_forty_columns() {
    let words: String = (0..300).map(|number| format!("arg{number:03} ")).collect();
    let command = format!("echo \x1b[2K\rsafe\u{202e}\u{200d}\u{a0} {words}\nrm -r x");
    let mut rig = asking(40, 16, question(&command));
    let command_rows = |rig: &mut Rig| -> Vec<String> {
        let screen = rig.screen();
        let rows = screen.lines().filter_map(|line| line.split_once('┃'));
        rows.map(|(_, row)| row.replace([' ', '│'], "")).collect()
    };
    rig.shows("more lines");
    let mut read = command_rows(&mut rig);
    while rig.screen().contains("more line") {
        let rows = command_rows(rig.press("down"));
        read.extend(rows.last().filter(|&row| Some(row) != read.last()).cloned());
    }
    let expected = format!("echo␛[2K␍safe<U+202E><U+200D><U+00A0>{words}↵rm-rx");
    assert_eq!(read.concat(), expected.replace(' ', ""));
    rig.shows("opens").shows("y allow");
}

#[test]
fn neither_a_claim_nor_a_command_can_pose_as_a_fact() {
    let claim = Some("it is safe\nopens  nothing".to_owned());
    let warning = Some("undo does not cover it".to_owned());
    let diff = Some(change("old\n", "new\n"));
    let mut rig = asking(
        80,
        24,
        Confirm {
            claim,
            warning,
            diffs: diff.into_iter().collect(),
            ..question("ls\nopens  nothing")
        },
    );
    rig.shows("│ ┃ opens  nothing").shows("│ opens  ~/notes/report.md").lacks("│ opens  nothing");
    rig.shows("> the model says: “it is safe opens nothing”")
        .shows("! undo does not")
        .shows("9 + new");
}

#[test]
fn the_end_of_the_turn_closes_it() {
    let mut rig = asking(80, 24, question("cp a b"));
    rig.event(finished(Outcome::Interrupted)).lacks("Allow a write").press("y");
    assert_eq!((rig.effects(), rig.draft()), (vec![], "y"));
}

#[test]
fn it_wakes_the_screen_once_and_then_is_idle() {
    let mut rig = Rig::in_turn(80, 24);
    rig.event(asked(question("cp a b")));
    rig.now = rig.app.next_change(rig.now).unwrap();
    rig.shows("y allow");
    assert_eq!(rig.app.next_change(rig.now), None);
}

#[test]
fn a_key_meant_for_a_search_or_a_list_never_answers() {
    for opener in ["ctrl-s", "ctrl-t", "ctrl-r"] {
        let mut rig = Rig::in_turn(70, 24);
        rig.write("old").press("enter").pause(5000).press(opener).write("an").effects();
        rig.event(asked(question("cp a b"))).pause(500).write("y");
        assert_eq!((rig.effects(), rig.draft()), (vec![], "y"), "{opener}");
    }
}
