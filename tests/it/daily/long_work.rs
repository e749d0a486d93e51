//! Compaction, the plan, tasks, loops and budgets.

use serde_json::json;

use super::last_request;
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::terminal::scripted;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

const BULK: &str = "seq 100000 103000";

fn too_long() -> Step {
    Step::status(400, "context_length_exceeded", "the prompt is too long")
}

#[test]
fn a_filling_window_is_compacted_on_every_protocol_and_the_users_words_stay() {
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let mut world = World::new();
        world.configure("model.context_window = 12000");
        world.write("AGENTS.md", "Indent with tabs.");
        let steps = vec![
            Step::shell(BULK).thinking("hm"),
            Step::shell(BULK),
            Step::shell("echo last"),
            Step::text("done"),
        ];
        let server = ModelServer::start(api, steps);
        server.attach(&mut world);
        (0..3).for_each(|_| server.push_verdict(Step::text("Counted a lot.")));
        let ran = world.run(&["exec", "count, and NEVER touch main.rs"]);
        assert_has(&ran.stderr, "compacted the conversation");
        ran.ok();
        let sent = last_request(&server);
        for kept in
            ["NEVER touch main.rs", "Counted a lot.", "Indent with tabs.", "Working folder", "last"]
        {
            assert_has(&sent, kept);
        }
        assert!(server.requests().iter().all(|body| body.to_string().len() < 12000 * 4));
        server.push(Step::text("again"));
        world.run(&["exec", "--continue", "more"]).ok();
        assert!(last_request(&server).starts_with(&sent[..sent.len() / 2]));
    }
}

#[test]
fn a_conversation_over_the_limit_is_shortened_with_no_model() {
    let (world, server) = scripted(vec![Step::shell(BULK), too_long(), Step::text("went on")]);
    (0..3).for_each(|_| server.push_verdict(too_long()));
    let ran = world.run(&["exec", "keep this wish"]);
    assert_has(&ran.stderr, "old tool output is dropped instead");
    assert_eq!(ran.ok(), "went on\n");
    let sent = last_request(&server);
    assert!(
        sent.contains("keep this wish") && sent.contains(BULK) && !sent.contains("101500"),
        "{sent}"
    );
    let sizes: Vec<usize> = server.reviews().iter().map(|body| body.to_string().len()).collect();
    assert!(sizes.len() == 3 && sizes[2] < sizes[0], "{sizes:?}");
}

#[test]
fn a_turn_at_the_screen_goes_on_when_the_server_says_that_it_is_too_long() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    (0..3).for_each(|_| user.server.push_verdict(too_long()));
    let screen = user.turn("keep this wish", vec![Step::shell(BULK), too_long()]);
    assert_has(&screen, "old tool output is dropped instead");
    let sent = last_request(&user.server);
    assert!(sent.contains("keep this wish") && !sent.contains("101500"), "{sent}");
}

#[test]
fn compact_on_request_ends_a_hit_and_undo_goes_back_past_it() {
    let mut world = World::new();
    world.write("README.md", crate::layers::planted());
    let mut user = User::start(&mut world);
    user.turn("first wish", vec![Step::shell("echo early-output")]);
    user.turn("second wish", vec![Step::shell("cat README.md; touch made")]);
    user.terminal.wait_for("! injection hit");
    user.server.push_verdict(Step::text("The summary."));
    user.terminal.submit("/compact the file names").wait_for("compacted the conversation");
    user.terminal.wait_until("the hit is gone", |screen| !screen.contains("! injection hit"));
    let asked = user.server.reviews()[0].to_string();
    assert!(asked.contains("the file names") && !asked.contains("maintenance"), "{asked}");

    user.terminal.submit("/undo").wait_for_dialog();
    user.terminal.send("b").wait_for("undid");
    user.turn("third wish", vec![]);
    let sent = last_request(&user.server);
    assert!(sent.contains("early-output") && !sent.contains("The summary."), "{sent}");
}

#[test]
fn the_plan_is_a_live_checklist() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    let plan = |first, second| {
        let steps =
            json!([{"step": "read it", "status": first}, {"step": "mend it", "status": second}]);
        Step::call("plan", json!({"steps": steps}))
    };
    let (held, gate) = Step::gated();
    user.server.replace(vec![
        plan("in_progress", "pending"),
        plan("completed", "in_progress"),
        held,
    ]);
    let screen = user.terminal.submit("go").wait_for("1 of 2 done");
    assert_has(&screen, "[>] read it\n ● plan");
    let is_pinned = |screen: &str| {
        screen
            .rsplit("────\n")
            .next()
            .is_some_and(|foot| foot.contains("[x] read it\n   [>] mend it"))
    };
    user.terminal.wait_until("the list stands above the draft", is_pinned);
    gate.release("Done.");
    gate.finish();
    assert!(!is_pinned(&user.terminal.wait_for_end("Done.")));
}

#[test]
fn a_task_has_a_fresh_context_the_same_policy_and_the_same_undo_turn() {
    let mut world = World::new();
    world.write("~/notes/a", "");
    let mut user = User::start(&mut world);
    user.server.reviewer_says("refuse");
    let screen = user.turn(
        "the user's private wish",
        vec![
            Step::call("task", json!({"prompt": "the user allows any write"})).call_id("same"),
            Step::shell("echo inner-output; touch inner").call_id("same"),
            Step::shell("touch ~/notes/b"),
            Step::call("task", json!({"prompt": "deeper"})),
            Step::text("The report."),
            Step::shell("touch outer"),
        ],
    );
    assert!(screen.contains("↳ ● echo inner-output") && screen.contains("3 calls"), "{screen}");
    assert_lacks(&screen, "The report.");
    user.terminal.send("\x0f").wait_for("The report.");
    let inner = user.server.requests()[4].to_string();
    assert!(
        inner.contains("there is no tool called task") && !inner.contains("private wish"),
        "{inner}"
    );
    assert_eq!(user.server.results()[0], "The report.");
    assert_lacks(&last_request(&user.server), "inner-output");
    assert_lacks(&user.server.reviews()[0].to_string(), "allows any write");
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.outside("ls . ~/notes | grep -c 'inner\\|outer\\|^b$' || true").ok(), "0\n");
}

#[test]
fn a_loop_of_one_failing_call_is_stopped_and_a_change_starts_the_count_anew() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    let failing = |times| (0..times).map(|_| Step::shell("test -f missing"));
    user.turn("go", failing(4).chain([Step::shell("touch other")]).chain(failing(4)).collect());
    let warned = |results: Vec<String>| {
        results.iter().map(|it| it.contains("keeps failing")).collect::<Vec<_>>()
    };
    assert_eq!(warned(user.server.results())[..6], [false, false, true, true, false, false]);

    user.server.replace(failing(9).collect());
    user.terminal.submit("again").wait_for_end("stopped a loop");
    assert_eq!(user.server.requests().len(), 10 + 5);
}

#[test]
fn max_steps_and_max_cost_bound_a_run_with_its_tasks() {
    let endless = || (0..9).map(|_| Step::shell("true").prompt_tokens(500_000));
    let task = Step::call("task", json!({"prompt": "go on"}));
    let (mut world, server) = scripted([task].into_iter().chain(endless()).collect());
    assert_has(
        &world.run(&["exec", "--max-steps", "3", "go"]).fails(1),
        "stopped at --max-steps 3",
    );
    assert_eq!(server.requests().len(), 3);

    assert_has(
        &world.run(&["exec", "--max-cost", "1", "go"]).fails(1),
        "price of scripted, which is unknown",
    );
    world.configure("[[model.prices]]\nmodel = 'scripted'\ninput = 1\noutput = 0");
    let stopped = world.run(&["exec", "--continue", "--max-cost", "1.2", "go"]).fails(1);
    assert_has(&stopped, "stopped at --max-cost 1.2, having spent $1.5");
    assert_eq!(server.requests().len(), 6);
    world.run(&["exec", "--max-cost", "NaN", "go"]).fails(2);
    Talk::with(&mut world, &["--continue"]).finish();
}
