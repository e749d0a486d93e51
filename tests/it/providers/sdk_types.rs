//! Our requests fit the types that the providers' own SDKs publish.

use serde_json::{Value, json};

use super::{built_in, picture, plan};
use crate::support::server::{ModelServer, Step};
use crate::support::world::{Ran, World, assert_has};

/// The requests of a conversation with reasoning, calls side by side, a failure, an image and a second turn.
fn requests(world: &World, server: &ModelServer, reasons: bool) -> Vec<Value> {
    world.configure("[model]\nreasoning_effort = 'high'\nmax_output_tokens = 9000\nimages = true");
    let first = Step::text("Looking.").and_call("shell", json!({"command": "false"}));
    let first = first.and_call("read_file", picture(world, 0, 8).1);
    // The scripted server writes reasoning on Chat Completions only as OpenRouter does.
    let first = if reasons { first.thinking("hm") } else { first };
    server.replace(vec![first, Step::text("Done."), Step::text("Yes.")]);
    world.run(&["exec", "go"]).ok();
    world.run(&["exec", "--continue", "sure?"]).ok();
    server.requests()
}

/// Tests start in the package's folder.
fn check(cases: &[Value]) -> Ran {
    let world = World::new();
    let sdks = std::fs::canonicalize("target/tools/sdks")
        .expect("`scripts/install-missing test` installs it");
    world.write("cases.json", json!(cases).to_string());
    world.write("check.py", include_str!("sdk_types.py"));
    let mut python = world.program("python3");
    python.env("PYTHONPATH", sdks).args(["check.py", "cases.json"]).output().unwrap().into()
}

#[test]
fn each_request_fits_its_sdks_type_and_a_wrong_one_does_not() {
    let mut cases = Vec::new();
    let mut add = |sdk: &str, requests: Vec<Value>| {
        cases.extend(requests.into_iter().map(|body| json!({"sdk": sdk, "body": body})));
    };
    for (provider, sdk, reasons) in [
        ("anthropic", "anthropic", true),
        ("openai", "responses", true),
        ("xai", "responses", true),
        ("openrouter", "openrouter", true),
        ("mistral", "mistral", false),
        ("groq", "groq", false),
    ] {
        let (world, server) = built_in(provider);
        add(sdk, requests(&world, &server, reasons));
    }
    let (world, server, _service) = plan::signed_in();
    add("responses", requests(&world, &server, true));
    let mut world = World::new();
    let server = ModelServer::start(crate::support::server::Api::Chat, Vec::new());
    server.attach(&mut world);
    add("chat", requests(&world, &server, false));

    let sound = cases.len();
    let mut wrong = [cases[1].clone(), cases[1].clone(), cases[1].clone()];
    wrong[0]["body"]["output_config"]["effort"] = "minimal".into();
    wrong[1]["body"]["messages"][1]["content"][0]["made_up"] = true.into();
    wrong[2]["body"].as_object_mut().unwrap().remove("max_tokens");
    cases.extend(wrong);
    let said = check(&cases).ok();
    let numbers: Vec<usize> =
        said.lines().map(|line| line.split(':').next().unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, [sound, sound + 1, sound + 2], "{said}");
    assert_has(&said, "made_up is no field");
}
