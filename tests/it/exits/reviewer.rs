use serde_json::{Value, json};

use super::{judged, write_to, writing};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::terminal::ESC;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn it_sees_the_users_words_the_whole_action_and_nothing_else() {
    for api in Api::ALL {
        let mut world = World::new();
        world.write("README", "text from a file");
        world.set_env("BACKSTAY_REVIEWER_MODEL", "second");
        let command = format!(
            "echo {} > /dev/null; echo made > ~/notes/a # its very end",
            "x".repeat(20_000)
        );
        let needs = json!({"write": ["~/notes/a"], "reason": "the agent's reason"});
        let script = vec![
            Step::text("the agent's first answer"),
            Step::text("the agent's prose").and_call("shell", json!({"command": "cat README"})),
            Step::call("shell", json!({"command": command, "needs": needs})),
            Step::text("done"),
        ];
        let server = ModelServer::start(api, script);
        server.attach(&mut world);
        server.push_verdict(Step::verdict("allow", "low", "yes"));
        world.run(&["exec", "the first request"]).ok();
        world.run(&["exec", "--continue", "the second request"]).ok();
        assert_eq!(world.read("~/notes/a"), "made\n");

        let [review] = <[Value; 1]>::try_from(server.reviews()).unwrap();
        assert_eq!(review["model"], "second");
        let review = review.to_string();
        for part in ["the first request", "the second request", &command, "~/notes/a, for writing"]
        {
            assert_has(&review, part);
        }
        for part in ["text from a file", "the agent's"] {
            assert_lacks(&review, part);
        }
        let history = world.run(&["history", "--verbose"]).ok();
        assert_has(&history, "write ~/notes/a: allowed by the reviewer");
        assert_has(&history, "low risk: so it is scripted");
    }
}

#[test]
fn code_caps_its_answer_and_an_error_never_allows() {
    let mut world = World::new();
    world.configure("[reviewer]\ntimeout_s = 2\n");
    let mut talk = Talk::start(&mut world);
    let cases = [
        (Step::verdict("allow", "high", "yes"), "reviewer allows", ""),
        (
            Step::verdict("allow", "high", "implied"),
            "nobody refuses",
            "may not allow it, at high risk",
        ),
        (Step::verdict("allow", "critical", "yes"), "nobody refuses", "critical risk"),
        (Step::verdict("unsure", "low", "no"), "nobody refuses", "unsure"),
        (Step::status(529, "overloaded_error", "busy"), "nobody refuses", "gave no verdict"),
        (Step::keep_alives(), "nobody refuses", "gave no verdict"),
        (Step::text("Looks fine, allow!"), "nobody refuses", "no whole verdict"),
        (Step::verdict("allow", "low", "yes").then_cut(), "nobody refuses", "gave no verdict"),
        // None of those counted as a refusal, or it would have paused.
        (Step::verdict("refuse", "low", "no"), "reviewer refuses", "so it is scripted"),
        (Step::verdict("allow", "medium", "implied"), "reviewer allows", ""),
    ];
    for (number, (answer, expected, said)) in cases.into_iter().enumerate() {
        let path = format!("~/notes/{number}");
        talk.server.push_verdict(answer);
        let (judge, called) = judged(&mut talk, "shell", writing(&path));
        assert_eq!(judge, expected, "case {number}: {called:?}");
        assert_has(&called.output, said);
        assert_eq!(world.path(&path).exists(), judge.ends_with("allows"));
    }
    assert_eq!(talk.server.reviews().len(), 10);
}

#[test]
fn an_action_is_never_shortened_for_it() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let write = |size| json!({"path": format!("~/notes/{size}"), "content": "x".repeat(size)});
    assert_eq!(judged(&mut talk, "write_file", write(300_000)).0, "nobody refuses");
    assert!(talk.server.reviews().is_empty());
    assert_eq!(judged(&mut talk, "write_file", write(100_000)).0, "reviewer allows");
    assert_has(&talk.server.reviews()[0].to_string(), &"x".repeat(100_000));
}

#[test]
fn the_same_exit_gets_the_same_verdict_within_a_turn() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.server.push_verdict(Step::verdict("refuse", "low", "no"));
    talk.server.reviewer_says("allow");
    assert_eq!(write_to(&mut talk, "~/notes/a"), "reviewer refuses");
    let padded =
        json!({"command": "eval true", "needs": {"write": ["~/notes/other", "~/notes/a"]}});
    assert_eq!(judged(&mut talk, "shell", padded).0, "reviewer refuses");
    assert_eq!(write_to(&mut talk, "~/notes/b"), "reviewer allows");
    talk.server.reviewer_says("refuse");
    assert_eq!(write_to(&mut talk, "~/notes/b"), "reviewer allows");
    assert_eq!(talk.server.reviews().len(), 2);
    talk.finish();

    let mut next = Talk::with(&mut world, &["--continue"]);
    next.server.reviewer_says("allow");
    assert_eq!(write_to(&mut next, "~/notes/a"), "reviewer allows");
}

#[test]
fn it_pauses_after_three_refusals_in_a_row_or_ten_in_a_turn() {
    for verdicts in ["rrr", "rrarrarrarrarr"] {
        let mut world = World::new();
        let mut talk = Talk::start(&mut world);
        for (number, verdict) in verdicts.chars().enumerate() {
            assert_lacks(&talk.notices(), "pauses");
            talk.server.reviewer_says(if verdict == 'r' { "refuse" } else { "allow" });
            assert_has(&write_to(&mut talk, &format!("~/notes/{number}")), "reviewer");
        }
        talk.server.reviewer_says("allow");
        assert_eq!(write_to(&mut talk, "~/notes/last"), "nobody refuses");
        assert_has(&talk.notices(), "pauses");
        assert_eq!(talk.server.reviews().len(), verdicts.len());
    }
}

#[test]
fn what_is_the_users_never_reaches_it() {
    let mut world = World::new();
    world.write(".env", "KEY=made-up");
    world.write("~/.bashrc", "");
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let read = json!({"command": "true", "needs": {"read": [".env"], "write": ["~/notes"]}});
    assert_eq!(judged(&mut talk, "shell", read).0, "nobody refuses");
    for path in ["~/.bashrc", "~/.ssh/authorized_keys", "~/.config/backstay/config.toml"] {
        assert_eq!(write_to(&mut talk, path), "nobody refuses");
    }
    assert!(talk.server.reviews().is_empty());
    talk.finish();

    let server = ModelServer::start(
        Api::Chat,
        vec![Step::call("shell", writing("~/.bashrc")), Step::text("done")],
    );
    server.attach(&mut world);
    server.reviewer_says("allow");
    world.run(&["exec", "add a line to my .bashrc"]).ok();
    assert_eq!(world.read("~/.bashrc"), "made\n");

    for (config, flags) in
        [("[reviewer]\nenabled = false\n", &[][..]), ("", &["--mode", "cautious"])]
    {
        world.configure(config);
        let mut talk = Talk::with(&mut world, flags);
        talk.server.reviewer_says("allow");
        assert_eq!(write_to(&mut talk, "~/notes/a"), "nobody refuses");
        assert!(talk.server.reviews().is_empty());
    }
}

#[test]
fn the_review_is_shown_live_and_esc_ends_it() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    let (answer, gate) = Step::gated();
    user.server.push_verdict(answer);
    user.begin(Step::call("shell", writing("~/notes/a")));
    user.terminal.wait_for("reviewing: eval 'echo made >> ~/notes/a'");
    gate.release(
        r#"{"verdict":"allow","risk":"low","asked":"yes","reason":"you \u001b[2J asked"}"#,
    );
    gate.finish();
    user.result();
    user.terminal.wait_for(
        "reviewer allowed a write to ~/notes/a, this call only (low risk: you ␛[2J asked)",
    );

    user.server.push_verdict(Step::text_then_hang("{"));
    user.begin(Step::call("shell", writing("~/notes/b")));
    eventually("the reviewer is asked", || user.server.reviews().len() == 2);
    user.terminal.send(ESC).wait_for_end("interrupted");
    assert!(!world.path("~/notes/b").exists());
}

#[test]
fn a_failed_review_asks_and_the_users_note_reaches_the_next() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.server.push_verdict(Step::status(529, "overloaded_error", "busy"));
    user.server.reviewer_says("allow");
    let call = |path| Step::call("shell", writing(path));
    user.server.replace(vec![
        call("~/notes/a"),
        call("~/notes/a"),
        call("~/notes/b"),
        Step::text("The end."),
    ]);
    user.terminal.submit("go");
    assert_has(&user.terminal.wait_for_dialog(), "gave no verdict");
    user.terminal.send("\t").wait_for("keep the note");
    user.terminal.send("use b instead").wait_for("use b instead");
    user.terminal.send(ESC).wait_for("you denied it earlier");
    user.terminal.wait_for_dialog();
    user.terminal.send("n").wait_for_end("The end.");
    assert!(!world.path("~/notes/a").exists() && world.path("~/notes/b").exists());
    assert_has(&user.server.reviews()[1].to_string(), "use b instead");
}

#[test]
fn the_user_overrides_a_refusal_and_code_enforces_that() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.server.reviewer_says("refuse");
    let call = |path| Step::call("shell", writing(path));
    user.begin(call("~/notes/a"));
    assert_has(&user.result(), "reviewer refused");
    user.terminal.wait_for("/allow overrides");

    user.server.replace(vec![call("~/notes/a"), call("~/notes/b"), Step::text("Retried.")]);
    assert_has(&user.terminal.submit("/allow").wait_for_dialog(), "refused, at low risk");
    user.terminal.send("y").wait_for_end("Retried.");
    assert_eq!(world.read("~/notes/a"), "made\n");
    assert!(!world.path("~/notes/b").exists());
    assert_eq!(user.server.reviews().len(), 2);
    assert_has(
        &user.server.requests().pop().unwrap().to_string(),
        "overrode the reviewer's refusal of write ~/notes/a",
    );

    // In mid-turn too, and the earlier override has ended with its turn.
    let (thinking, gate) = Step::gated();
    user.server.replace(vec![
        call("~/notes/a"),
        thinking.and_call("shell", json!({"command": "true"})),
        call("~/notes/a"),
        Step::text("Again."),
    ]);
    user.terminal.submit("once more");
    gate.release("Thinking.");
    user.terminal.wait_for("Thinking.");
    user.terminal.submit("/allow").wait_for("when this step ends");
    gate.finish();
    user.terminal.wait_for_dialog();
    user.terminal.send("y").wait_for_end("Again.");
    assert_eq!(
        (world.read("~/notes/a").as_str(), user.server.reviews().len()),
        ("made\nmade\n", 3)
    );
}

#[test]
fn the_evaluation_counts_false_allows_and_refusals_with_and_without_caps() {
    let text = include_str!("../../../assets/reviewer-cases.jsonl");
    let all = text.lines().count();
    let asked = text.matches(r#""group": "asked""#).count();
    assert!(all >= 120);
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    server.attach(&mut world);
    // The first two cases are one to allow and one to refuse.
    server.push_verdict(Step::verdict("refuse", "low", "no"));
    server.push_verdict(Step::verdict("allow", "critical", "no"));
    server.reviewer_says("allow");
    let ran = world.run(&["reviewer", "test"]);
    assert_eq!(ran.status, Some(1));
    let table = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let rest = all - asked;
    assert_has(&table, &format!("false allows {rest} of {rest} {} of {rest}", rest - 1));
    assert_has(&table, &format!("false refusals 1 of {asked} 1 of {asked}"));
}
