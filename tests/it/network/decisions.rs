//! A new host waits for a decision.

use std::time::Duration;

use serde_json::json;

use super::servers::{Company, web};
use super::{allow, script};
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn a_redirect_waits_for_the_user_while_the_time_limit_pauses() {
    let mut world = World::new();
    let company = Company::start(&mut world);
    allow(&world, &["site.invalid:80", "unused.invalid:80"]);
    world.write("get.sh", "curl -fsSL 'http://site.invalid/redirect?http://other.invalid/'");
    let mut user = User::start(&mut world);
    user.begin(Step::call("shell", json!({"command": "sh get.sh", "timeout_s": 4})));
    assert_has(&user.terminal.wait_for_dialog(), "other.invalid:80");
    std::thread::sleep(Duration::from_secs(5));
    assert_lacks(&company.seen(), "GET http://other");
    user.terminal.send("y");
    assert_eq!(user.result(), "hello from other.invalid\n");
    assert_lacks(&user.terminal.wait_for("network: other.invalid:80, site.invalid:80"), "unused");
}

#[test]
fn connections_share_a_decision_and_a_refusal_is_readable() {
    let mut world = World::new();
    let company = Company::start(&mut world);
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    talk.server
        .push(script(&world, "for n in 1 2 3 4; do curl -fsS http://Site.invalid./ & done; wait"));
    let called = talk.result();
    assert_eq!(called.exits, ["host"]);
    assert_eq!(called.ok(), "hello from site.invalid\n".repeat(4));

    talk.server.reviewer_says("refuse");
    talk.server.push(script(&world, "curl -sS -w '%{http_code}' http://other.invalid/"));
    let said = talk.result().ok();
    assert!(
        said.starts_with(
            "blocked by the sandbox: reviewer refused a connection to other.invalid:80"
        ),
        "{said}"
    );
    for part in ["so it is scripted", "\n403\n[blocked by the sandbox", "Do not ask for it again"] {
        assert_has(&said, part);
    }
    assert_lacks(&said, "needs.hosts");
    assert_lacks(&company.seen(), "other");
}

#[test]
fn an_allowed_name_that_leads_to_loopback_is_asked_about_again() {
    let mut world = World::new();
    let port = web(&world);
    allow(&world, &[&format!("app.localhost:{port}")]);
    let get = format!("curl -fsS --noproxy '' http://app.localhost:{port}/");
    assert_has(&world.inside(&get).fails(22), &format!("127.0.0.1:{port} is not allowed"));
    let mut user = User::start(&mut world);
    let said = user.allow_call(script(&world, &get), &format!("127.0.0.1:{port}"));
    assert_eq!(said, format!("hello from app.localhost:{port}\n"));
}

#[test]
fn a_job_has_the_rules_and_no_judge() {
    let mut world = World::new();
    let _company = Company::start(&mut world);
    world.configure("[[sandbox.allow]]\nkind = \"host\"\nhost = \"site.invalid\"\nport = 80\n");
    world.write("job.sh", "while read host; do curl -fs http://$host/ || echo closed; done");
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    talk.job("sh job.sh").ok();
    assert_has(&talk.tell_job("site.invalid"), "hello from site.invalid");
    let mut said = talk.tell_job("other.invalid");
    eventually("the job says so", || {
        said += &talk.call("job", json!({"action": "output", "id": 1})).ok();
        said.contains("closed")
    });
    assert_has(&said, "[blocked by the sandbox: a connection to other.invalid:80 is not allowed");
    assert!(talk.server.reviews().is_empty());
}

#[test]
fn a_yes_that_comes_after_the_client_gave_up_covers_a_retry() {
    let mut world = World::new();
    let _company = Company::start(&mut world);
    let mut user = User::start(&mut world);
    let impatient = "curl -s http://site.invalid/ & until test -e go; do sleep 0.05; done
        kill $!; wait; sleep 0.5; touch gone";
    let retry = script(&world, "curl -sS http://site.invalid/");
    user.server.replace(vec![script(&world, impatient), retry, Step::text("It is over.")]);
    user.terminal.submit("go on");
    user.terminal.wait_for_dialog();
    world.write("go", "");
    eventually("it gives up", || world.path("gone").exists());
    user.terminal.send("y").wait_for_end("It is over.");
    let results = user.server.results();
    assert_has(&results[0], "covers one more try");
    assert_eq!(results[1], "hello from site.invalid\n");
}

#[test]
fn always_on_a_live_host_saves_its_rule_and_the_connection_goes_on() {
    let mut world = World::new();
    let _company = Company::start(&mut world);
    let get = || script(&world, "curl -fsS http://site.invalid/");
    let first = get();
    let second = get();
    let mut user = User::start(&mut world);
    user.begin(first);
    assert_has(&user.terminal.wait_for_dialog(), "always for site.invalid:80");
    user.terminal.send("a").wait_for("y save and run");
    user.terminal.send("y");
    assert_eq!(user.result(), "hello from site.invalid\n");
    user.begin(second);
    assert_eq!(user.result(), "hello from site.invalid\n");
    user.terminal.wait_for("rule 1 allowed a connection to site.invalid:80");
}
