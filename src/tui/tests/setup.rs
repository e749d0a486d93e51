use super::*;
use crate::tui::setup::{Choice, Setup};

/// Keys by name, and `=text` for a paste. Gives the choice and the last screen.
fn drive(error: Option<&str>, steps: &[&str]) -> (Option<Choice>, String) {
    let providers = ["one".to_owned(), "two".to_owned()];
    let mut setup = Setup::new(&providers, error);
    let choice = steps.iter().find_map(|step| {
        setup.input(
            &step.strip_prefix('=').map_or_else(|| key(step), |text| Input::Paste(text.into())),
        )
    });
    let screens = [(1, 1), (60, 20)].map(|(width, height)| {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        text_of(terminal.draw(|frame| setup.draw(frame)).unwrap().buffer)
    });
    (choice, screens.concat())
}

#[test]
fn a_key_is_typed_masked() {
    let (choice, screen) = drive(None, &["enter", "down", "enter", "=made-up\n", "x", "enter"]);
    assert_eq!(choice, Some(Choice::Key { provider: "two".into(), key: "made-upx".into() }));
    assert!(screen.contains("› ••••••••\n") && !screen.contains("made-up"), "{screen}");
}

#[test]
fn a_server_needs_an_address_and_may_name_a_model() {
    let (choice, screen) = drive(None, &["2", "=localhost", "enter"]);
    assert!(choice.is_none() && screen.contains("starts with http://"), "{screen}");
    let server = |model| Some(Choice::Server { url: "http://a.test/v1".into(), model });
    assert_eq!(
        drive(None, &["2", "=http://a.test/v1", "enter", "esc", "enter", "enter"]).0,
        server(None)
    );
    assert_eq!(
        drive(None, &["2", "=http://a.test/v1", "enter", "m", "enter"]).0,
        server(Some("m".into()))
    );
}

#[test]
fn it_shows_the_last_failure_and_offers_the_tour_and_a_way_out() {
    let (choice, screen) = drive(Some("the keyring is locked"), &["9", "4"]);
    assert!(screen.contains("error: the keyring is locked"), "{screen}");
    assert_eq!(choice, Some(Choice::Tour));
    assert_eq!(drive(None, &["1", "esc", "esc"]).0, Some(Choice::Quit));
}
