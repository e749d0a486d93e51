use super::*;

fn top_row(rig: &mut Rig) -> String {
    rig.screen().lines().next().unwrap().trim().to_owned()
}

#[test]
fn keys_and_the_wheel_scroll_and_the_end_follows_again() {
    let mut rig = Rig::in_turn(60, 14);
    rig.event(Event::TextDelta(numbered(100)));
    assert_eq!(top_row(&mut rig), "line 91");
    assert_eq!(top_row(rig.press("pgup").shows("more below")), "line 83");
    assert_eq!(top_row(rig.input(Input::Wheel(-3)).press("shift-down")), "line 81");
    rig.press("ctrl-home pgup").shows("› go").press("ctrl-end").shows("line 100");
    rig.press("pgup pgdn").lacks("more below").event(Event::TextDelta("last".into())).shows("last");
}

#[test]
fn the_position_holds_through_a_stream_and_resizes() {
    let paragraph = |number: usize| {
        (0..60).map(|word| format!("p{number}w{word} ")).collect::<String>() + "\n\n"
    };
    let mut text: String = (0..30).map(paragraph).collect();
    let mut rig = Rig::in_turn(120, 20);
    rig.event(Event::TextDelta(text.clone())).press("pgup pgup");
    while top_row(&mut rig).is_empty() || top_row(&mut rig).contains("w0 ") {
        rig.press("shift-up");
    }
    let top = top_row(&mut rig);
    text += &paragraph(30);
    assert_eq!(top_row(rig.event(Event::TextDelta(paragraph(30)))), top);
    assert_eq!(top_row(rig.event(reply(&text)).event(finished(Outcome::Done))), top);
    assert!(top_row(rig.resize(30, 20)).contains(top.split(' ').next().unwrap()));
    assert_eq!(top_row(rig.resize(1, 20)), "p");
    assert_eq!(top_row(rig.resize(120, 20)), top);
}

#[test]
fn a_long_conversation_lays_out_only_what_is_in_view_and_stays_bounded() {
    let mut rig = Rig::new(60, 20);
    let output = numbered(2000);
    for number in 0..5000 {
        rig.event(started(&format!("prompt {number}"))).event(call("a", "shell", "make"));
        rig.event(Event::Result(result("a", &output)))
            .event(reply("done"))
            .event(finished(Outcome::Done));
    }
    rig.shows("prompt 4999").press("pgup pgup pgup pgup").lacks("prompt 4999");
    rig.press("ctrl-home").shows("the start of this conversation is saved");
    rig.press("ctrl-s").paste("zz").shows("/export has all");
    let (bytes, laid_out) = rig.app.transcript.footprint();
    assert!(bytes <= 24 << 20 && laid_out <= 12, "{bytes} bytes, {laid_out} entries");
}

#[test]
fn fifty_thousand_messages_are_searched_and_browsed_with_few_laid_out() {
    let mut rig = Rig::new(60, 20);
    let answer = "an **answer** ".repeat(50);
    for number in 0..25_000 {
        rig.event(started(&format!("prompt {number}."))).event(reply(&answer));
        rig.event(finished(Outcome::Done));
    }
    rig.press("ctrl-s").paste("prompt 7.").shows("› prompt 7.");
    rig.press("ctrl-t up up").shows("▌› prompt 6.");
    assert!(rig.app.transcript.footprint().1 <= 12);
}
