//! `integrations/ci/make-patch`, and the JSON lines on which it and the adapter for Harbor rest.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::container::Container;
use super::{events, fields};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::world::{Ran, World, assert_has};

const PRICE: &str = "[[model.prices]]\nmodel = \"scripted\"\ninput = 1000.0\noutput = 0.0\n";
const CHECKOUT: &str = r"echo one >edited; echo x >deleted; echo x >script; printf 'a\0b' >binary";
const WORK: &str = r"echo two >>edited; rm deleted; chmod +x script; printf 'c\0\377' >binary; \
    mkdir 'new folder'; echo new >'new folder/é'; printf '\0' >new-binary; ln -s edited link";

fn script() -> PathBuf {
    Path::new("integrations/ci/make-patch").canonicalize().unwrap()
}

/// A committed checkout, with Backstay on the search path.
fn checkout(steps: Vec<Step>) -> (World, ModelServer) {
    let mut world = World::unregistered();
    let server = ModelServer::start(Api::Chat, steps);
    server.attach(&mut world);
    world.configure(PRICE);
    world.outside(CHECKOUT).ok();
    world.init_git();
    (world, server)
}

fn make_patch(world: &World, arguments: &str) -> Ran {
    let binary = crate::support::world::binary();
    let programs = binary.parent().unwrap().display();
    world.outside(&format!("PATH='{programs}':$PATH '{}' {arguments}", script().display()))
}

/// Asserts that `~/result/change.patch` does to a clean checkout just what the line does.
#[track_caller]
fn assert_patch_does(world: &World, line: &str) {
    let tree = |name: &str, change: &str| {
        let clean = "git checkout -q $(git rev-list --max-parents=0 HEAD)";
        let clone = format!("git clone -q . ~/{name} && cd ~/{name} && {clean}");
        world.outside(&format!("set -e; {clone}; {change}; git add -A; git write-tree")).ok()
    };
    assert_eq!(tree("patched", "git apply ~/result/change.patch"), tree("expected", line));
}

#[test]
fn the_patch_holds_every_kind_of_change_even_if_the_model_commits() {
    let steps = vec![Step::shell(WORK), Step::shell("git commit -qam work"), Step::text("done")];
    let (world, server) = checkout(steps);
    let stdout = make_patch(&world, "~/result 500 10 '--do it'").ok();
    assert_eq!(world.read("~/result/events.jsonl"), stdout);
    assert_eq!(fields(&events(&stdout), "result", "status"), ["ok", "ok"]);
    assert_patch_does(&world, WORK);

    server.push(Step::text("nothing to do"));
    make_patch(&world, "~/result 500 10 again").ok();
    assert_eq!(world.read("~/result/change.patch"), "");
    assert_has(&make_patch(&world, "result 500 10 go").fails(2), "lies in the checkout");
    assert_has(&make_patch(&world, "~/result plenty 10 go").fails(2), "an amount above 0");
}

#[test]
fn either_budget_stops_the_run_and_leaves_the_work_so_far() {
    for (budget, flag) in [("0.5 10", "--max-cost 0.5"), ("500 1", "--max-steps 1")] {
        let steps = vec![Step::shell("echo two >>edited").prompt_tokens(1000), Step::shell("rm *")];
        let (world, server) = checkout(steps);
        let ran = make_patch(&world, &format!("~/result {budget} go"));
        let events = events(&ran.stdout);
        ran.fails(1);
        assert_has(fields(&events, "error", "message")[0], &format!("stopped at {flag}"));
        assert_eq!(events.last().unwrap()["cost"], 1.0);
        assert_eq!(server.requests().len(), 1);
        assert_patch_does(&world, "echo two >>edited");
    }
}

#[test]
fn it_works_in_a_container_with_no_sandbox_and_no_git() {
    let container = Container::with(&[&script()]);
    container.server.replace(vec![Step::shell(WORK), Step::text("done")]);
    let config =
        format!("mkdir -p ~/.config/backstay; echo '{PRICE}' >~/.config/backstay/config.toml");
    container.shell(&format!("{config}; cd /app; {CHECKOUT}")).ok();
    container.shell("cd /app && bash make-patch /result 500 10 go --profile disposable").ok();
    let (world, _) = checkout(Vec::new());
    world.write("~/result/change.patch", container.shell("cat /result/change.patch").ok());
    assert_patch_does(&world, WORK);
}

#[test]
fn requests_are_listed_on_demand_and_a_turn_reports_its_own_cost() {
    let step = Step::shell("true").thinking("hm").call_id("first").prompt_tokens(1000);
    let (world, server) = checkout(vec![step, Step::text("done").prompt_tokens(2000)]);
    let first = events(&world.run(&["exec", "--json", "--requests", "go"]).ok());
    assert_eq!(fields(&first, "request", "reasoning"), ["hm", ""]);
    let request = first.iter().find(|event| event["type"] == "request").unwrap();
    assert_eq!(request["calls"], json!(fields(&first, "call", "id")));
    assert_eq!((&request["purpose"], &request["usage"]["input"]), (&json!("step"), &json!(1000)));
    assert_eq!(first.last().unwrap()["cost"], 3.0);

    for (config, cost) in [(PRICE, json!(4.0)), ("", json!(null))] {
        world.configure(config);
        server.push(Step::text("done").prompt_tokens(4000));
        let next = events(&world.run(&["exec", "--json", "--continue", "more"]).ok());
        assert_eq!(next.last().unwrap()["cost"], cost);
    }
}
