use ratatui::style::{Color, Modifier};

use super::*;

#[test]
fn the_status_row_lives_only_during_a_turn() {
    let mut rig = Rig::new(60, 20);
    rig.shows("Backstay").shows("Commands run at once, in a sandbox.").shows("/help");
    assert_eq!(rig.app.next_change(rig.now), None);
    rig.event(started("go")).lacks("Backstay").event(Event::Activity("running make".into()));
    rig.pause(65_000).shows("⠋ running make").shows("1m 05s · esc stops");
    assert!(rig.app.next_change(rig.now).is_some());
    rig.event(Event::TurnFinished {
        tally: Default::default(),
        outcome: Outcome::Done,
        changed: vec!["a.rs".into(), "b.rs".into()],
    });
    rig.lacks("esc stops").shows("changed 2 files: a.rs, b.rs");
    assert_eq!(rig.app.next_change(rig.now), None);
}

#[test]
fn prompts_queue_visibly_and_an_interrupt_gives_them_back() {
    let mut rig = Rig::in_turn(60, 20);
    rig.write("one").press("tab").write("two").press("tab").shows("queued: one\n   queued: two");
    rig.event(finished(Outcome::Done)).event(started("one")).shows("› one").lacks("queued: one");
    rig.write("three").press("esc").lacks("queued").shows("stopping");
    assert_eq!(rig.effects(), [prompted("one"), prompted("two"), Effect::Send(Command::Interrupt)]);
    assert_eq!(rig.draft(), "two\nthree");
}

#[test]
fn a_replay_shows_what_a_kill_left_open_as_interrupted() {
    let options =
        Options { prompt: Some("again".into()), draft: Some("later".into()), ..Options::default() };
    let mut rig = Rig::starting(60, 30, options);
    rig.event(started("again")).event(call("a", "shell", "make"));
    rig.event(started("second"))
        .event(call("a", "shell", "make test"))
        .event(Event::Status(status()));
    assert_eq!(rig.screen().matches("■ interrupted").count(), 2);
    rig.lacks("○").lacks("esc stops").shows("queued: again").shows("› later");
    assert_eq!((rig.effects(), rig.app.next_change(rig.now)), (vec![prompted("again")], None));
}

#[test]
fn errors_show_their_fix_and_survive_a_small_welcome_screen() {
    let mut rig = Rig::new(60, 10);
    rig.event(Event::Notice { level: Level::Warning, text: "careful".into() });
    rig.event(Event::Error { message: "no bwrap".into(), fix: Some("install it".into()) });
    rig.shows("! careful").shows("✗ error: no bwrap\n     fix: install it");
}

#[test]
fn shift_tab_goes_round_the_modes() {
    let mut rig = Rig::new(80, 20);
    for mode in [Mode::Cautious, Mode::Plan, Mode::Auto] {
        rig.press("shift-tab").shows(&format!("{} · bwrap", mode.name()));
        assert_eq!(rig.effects(), [Effect::Send(Command::SetMode(mode))]);
    }
}

#[test]
fn leaving_takes_two_ctrl_c_or_one_ctrl_d() {
    let mut rig = Rig::new(60, 20);
    assert_eq!(
        rig.press("ctrl-c").shows("ctrl-c again to leave").press("left ctrl-c").effects(),
        []
    );
    assert_eq!(rig.press("ctrl-c ctrl-d").effects(), [Effect::Quit, Effect::Quit]);
    let stop = || Effect::Send(Command::Interrupt);
    assert_eq!(
        Rig::in_turn(60, 20).press("ctrl-c ctrl-c ctrl-c").effects(),
        [stop(), stop(), Effect::Quit]
    );
}

#[test]
fn the_footer_gives_up_detail_before_safety() {
    let busy =
        Status { context_used: 23_000, context_window: Some(100_000), running_jobs: 1, ..status() };
    for (width, expected) in [
        (90, "auto · bwrap · no network · 1 job ~/p/app (main) some-model · 23% of context"),
        (66, "auto · bwrap · no network · 1 job app (main) some-model · 23%"),
        (60, "auto · bwrap · no network · 1 job app some-model · 23%"),
        (30, "auto · bwrap · 1 job 23%"),
        (12, "auto · bwra…"),
    ] {
        let screen = Rig::new(width, 10).event(Event::Status(busy.clone())).screen();
        assert_eq!(
            screen.lines().last().unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
            expected
        );
    }
    let mut rig = Rig::new(30, 10);
    rig.event(Event::Status(Status { contained: false, sandbox: "no sandbox".into(), ..busy }));
    assert!(rig.cell("! NO SANDBOX").modifier.contains(Modifier::REVERSED));
}

#[test]
fn no_colour_assumes_a_background() {
    let mut rig = Rig::in_turn(80, 40);
    rig.event(reply("# A\n`b` [c](d)"))
        .event(call("a", "shell", "make"))
        .event(Event::Result(result("a", "e")));
    rig.event(asked(Confirm { diffs: vec![change("a b\n", "a c\n")], ..question("ls") }));
    for cell in rig.buffer().content {
        assert_eq!(cell.bg, Color::Reset);
        assert!(matches!(
            cell.fg,
            Color::Reset | Color::Red | Color::Green | Color::Yellow | Color::Cyan
        ));
    }
}
