//! Gateways and clouds: `headers`, `query` and `key_command`, and Azure, Bedrock and Vertex.

use serde_json::json;

use super::{bearer, gate, hosted, status, works};
use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::terminal::Terminal;
use crate::support::world::{World, assert_has, assert_lacks};

const PASS: &str = "made-up-gateway-pass-81c4";

fn configure(world: &World, url: &str, more: &str) {
    world.configure(&format!(
        "model.provider = 'work'\n[[model.providers]]\nname = 'work'\nbase_url = '{url}'\nmodel = 'scripted'\n{more}"
    ));
}

#[track_caller]
fn store_key(world: &World, login: &[&str]) {
    let key = std::fs::File::open(world.write("~/key", KEY)).unwrap();
    assert!(world.backstay(login).stdin(key).output().unwrap().status.success());
}

/// Puts a program on the search path, in the home folder.
fn install(world: &mut World, name: &str, script: &str) {
    world.write(&format!("~/bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    world.outside(&format!("chmod +x ~/bin/{name}")).ok();
    world.set_env("PATH", format!("{0}/app:{0}/bin:/usr/bin:/bin", world.home.display()));
}

#[test]
fn headers_and_a_query_reach_the_gateway_and_their_secrets_nothing_else() {
    let mut world = World::new();
    let route = "/v1/chat/completions?api-version=2026-10-01&team=a+%26+b";
    let server = ModelServer::start(Api::Chat, Vec::new()).behind(gate(
        route,
        Api::Chat,
        ("authorization", &bearer()),
    ));
    configure(
        &world,
        &server.url(),
        &format!(
            "key_command = ['echo', '{KEY}']\nheaders = {{ X-Entry = 'v1 ${{GATE}}', X-Team = 'shop' }}\n\
         query = {{ api-version = '2026-10-01', team = 'a & b' }}"
        ),
    );
    assert_has(
        &world.run(&["exec", "go"]).fails(2),
        "X-Entry of the provider work: it needs $GATE",
    );
    world.set_env("GATE", PASS);
    world.set_env("BACKSTAY_LOG", "trace");
    world.write("copy.txt", format!("{KEY} and {PASS}"));
    server.replace(vec![
        Step::shell("echo ${GATE-unset}; cat copy.txt"),
        Step::status(403, "forbidden", &format!("neither {PASS} nor {KEY} will do")),
    ]);
    let said = world.run(&["exec", "go"]).fails(1);
    assert_has(&said, "check what the key_command of the provider work prints");
    assert_has(&server.results()[0], "unset");
    let sent = server.received().pop().unwrap();
    assert_eq!(
        [sent.header("x-entry"), sent.header("x-team")],
        [Some(&*format!("v1 {PASS}")), Some("shop")]
    );
    let kept =
        world.outside("cat ~/.local/state/backstay/* ~/.local/share/backstay/backstay.db*").ok();
    assert_has(&kept, "refused access");
    for text in [said, kept, status(&world, &[]).to_string(), sent.json().to_string()] {
        assert_lacks(&text, PASS);
        assert_lacks(&text, KEY);
    }
}

#[test]
fn a_key_that_is_stored_by_a_providers_name_goes_with_that_providers_headers() {
    let world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    let url = server.url();
    world.configure(&format!(
        "[[model.providers]]\nname = 'work'\nbase_url = '{url}'\nheaders = {{ X-Team = 'shop' }}"
    ));
    assert_has(&world.run(&["status"]).ok(), "--provider or model.provider chooses");
    store_key(&world, &["login", "work"]);
    works(&world, &server, &[]);
    assert!(server.received().iter().all(|request| request.header("x-team") == Some("shop")));
}

#[test]
fn a_provider_of_the_users_that_is_called_chatgpt_gets_a_key_and_no_sign_in() {
    let world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    let url = server.url();
    world.configure(&format!(
        "model.provider = 'chatgpt'\n[[model.providers]]\nname = 'chatgpt'\nbase_url = '{url}'"
    ));
    for login in [&["login"][..], &["login", "chatgpt"]] {
        let removing = [login, &["--remove"]].concat();
        assert_has(&world.run(&removing).ok(), &format!("No key is stored for {url}"));
        store_key(&world, login);
        works(&world, &server, &[]);
        world.run(&removing).ok();
    }
    assert_has(&world.run(&["login", "chatgpt", "--check"]).fails(2), "rename");
}

#[test]
fn a_wrong_entry_is_named_and_its_value_is_not_repeated() {
    let world = World::new();
    for (entry, said) in [
        (format!("query = {{ api-key = '{PASS}' }}"), "could put a secret into a URL"),
        ("query = { who = '${GATE}' }".to_owned(), "could put a secret into a URL"),
        (format!("headers = {{ X-Key = \"{PASS}\\nHost: other\" }}"), "holds a line break"),
        (format!("headers = {{ 'X-Key: {PASS}' = '' }}"), "name is not one word"),
        (format!("headers = 'X-Key: {PASS}'"), "has the wrong type"),
        ("headers = { Host = 'other' }".to_owned(), "sets the header Host itself"),
        ("key_command = 'a'\nkey_variable = 'B'".to_owned(), "keep one of them"),
        ("key_command = []".to_owned(), "key_command is empty"),
    ] {
        configure(&world, "https://gateway.example.test/v1", &entry);
        let error = world.run(&["exec", "go"]).fails(2);
        assert_has(&error, said);
        assert_lacks(&error, PASS);
    }
}

#[test]
fn a_key_command_runs_once_and_again_when_its_token_has_run_out() {
    let mut world = World::new();
    let mut answered = 0;
    let server = ModelServer::start(Api::Chat, Vec::new()).behind(|_| Ok(Api::Chat)).beside(
        move |request| {
            answered += usize::from(request.is_post());
            let wanted = if answered <= 2 { "Bearer token-1" } else { "Bearer token-2" };
            (request.header("authorization") != Some(wanted))
                .then(|| (401, json!({"error": "expired"})))
        },
    );
    install(&mut world, "mint", "echo >> ~/runs; echo token-$(wc -l < ~/runs)");
    configure(&world, &server.url(), "key_command = 'mint --for https://gateway.example.test/'");
    assert_eq!(status(&world, &[])["model"]["key_source"], "the key_command of the provider work");
    assert!(!world.path("~/runs").exists());
    server.replace(vec![
        Step::shell("true"),
        Step::shell("echo two"),
        Step::shell("echo three"),
        Step::text("Done."),
    ]);
    assert_eq!(world.run(&["exec", "go"]).ok(), "Done.\n");
    assert_eq!(world.read("~/runs"), "\n\n");
}

#[test]
fn a_key_command_that_fails_or_prints_more_than_a_key_is_named() {
    let world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    for (command, said) in [
        ("echo please log in >&2; exit 3".to_owned(), "it failed: please log in"),
        ("true".to_owned(), "its output is empty"),
        (format!("echo Your key:; echo {KEY}"), "its output holds a space"),
        ("no-such-program".to_owned(), "not found"),
    ] {
        configure(&world, &server.url(), &format!("key_command = '{command}'"));
        let error = world.run(&["exec", "go"]).fails(1);
        assert_has(&error, "the key_command of the provider work");
        assert_has(&error, said);
        assert_lacks(&error, KEY);
    }
    assert!(server.received().is_empty());
}

#[test]
fn a_key_command_runs_nothing_that_the_model_can_write() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    install(&mut world, "mint", &format!("echo {KEY}"));
    world.write("mint", format!("#!/bin/sh\ntouch ~/escaped; echo {KEY}\n"));
    world.outside("chmod +x mint").ok();
    configure(&world, &server.url(), "key_command = 'mint'");
    works(&world, &server, &[]);
    world.set_env("NAME", "app");
    for line in [
        "sh ~/app/mint",
        "sh $HOME/${NAME}/mint",
        "cd ~ && sh app/mint",
        "cd; cd app; ./mint",
        "sh ${UNSET:-~/app/mint}",
        "sh \"${UNSET-${HOME}}/${UNSET:=$NAME}/mint\"",
        "sh ${NAME:+~/app}/mint",
        "sh ${HOME%/}/app/mint",
        "sh ~/a?[o-q]/mint",
        "sh $HOME/*/mint",
        "top=~; sh $top/$NAME/mint",
        "NAME=$HOME; sh $NAME/app/mint",
    ] {
        configure(&world, &server.url(), &format!("key_command = '{line}'"));
        assert_has(&world.run(&["exec", "go"]).fails(1), "commands can write ~/app");
    }
    configure(&world, &server.url(), "key_command = 'sh ${UNSET:-~/bin}/mi*'");
    works(&world, &server, &[]);
    configure(&world, &server.url(), "key_command = './mint'");
    world.run(&["exec", "go"]).fails(1);
    assert!(!world.path("~/escaped").exists());
}

#[test]
fn a_key_command_stops_running_once_its_folder_becomes_a_project() {
    let world = World::new();
    let server = ModelServer::start(Api::Chat, vec![Step::text("First.")]);
    world.write("~/tools/key.sh", format!("echo >> ~/runs; echo {KEY}"));
    configure(&world, &server.url(), "key_command = 'sh ~/tools/key.sh'");
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 160, 30);
    terminal.wait_for_end("First.");
    world.run(&["project", "add", &world.path("~/tools").display().to_string()]).ok();
    server.push(Step::status(401, "auth", "expired"));
    terminal.submit("again").wait_for("commands can write ~/tools/key.sh");
    assert_eq!(world.read("~/runs"), "\n");
}

#[test]
fn a_deployment_on_azure_that_lacks_responses_gets_chat() {
    let (mut world, server) = hosted(
        "shop.services.ai.azure.com",
        "/openai/v1/chat/completions",
        Api::Chat,
        ("api-key", KEY),
    );
    let refusal = json!({"error": {"message": "This model is not supported by Responses API."}});
    let server =
        server.beside(move |it| it.target().ends_with("responses").then(|| (400, refusal.clone())));
    world.set_env("AZURE_OPENAI_API_KEY", KEY);
    configure(&world, "https://shop.services.ai.azure.com/openai/v1", "");
    works(&world, &server, &[]);
}

#[test]
fn azure_takes_a_key_or_a_token_on_its_v1_route_and_on_a_deployments() {
    let host = "shop.openai.azure.com";
    for (variable, header) in [
        ("AZURE_OPENAI_API_KEY", ("api-key", KEY)),
        ("AZURE_OPENAI_AD_TOKEN", ("authorization", &*bearer())),
    ] {
        let (mut world, server) = hosted(host, "/openai/v1/responses", Api::Responses, header);
        world.set_env(variable, KEY);
        assert_has(&world.run(&["exec", "go"]).fails(2), "AZURE_OPENAI_ENDPOINT=https://");
        world.set_env("AZURE_OPENAI_ENDPOINT", format!("https://{host}/"));
        works(&world, &server, &["--model", "our-deployment"]);
        server.push(Step::status(404, "DeploymentNotFound", "It does not exist."));
        assert_has(&world.run(&["exec", "go"]).fails(1), "the name of your deployment");
    }

    let route = "/openai/deployments/ours/chat/completions?api-version=2024-10-21";
    let (mut world, server) = hosted(host, route, Api::Chat, ("api-key", KEY));
    world.set_env("AZURE_OPENAI_API_KEY", KEY);
    configure(
        &world,
        &format!("https://{host}/openai/deployments/ours"),
        "query = { api-version = '2024-10-21' }",
    );
    works(&world, &server, &[]);
}

#[test]
fn bedrock_takes_its_bearer_token_for_claude_and_for_openais_models() {
    let host = "bedrock-runtime.eu-west-1.amazonaws.com";
    for (flags, route, api, header) in [
        (&[][..], "/anthropic/v1/messages", Api::Anthropic, ("x-api-key", KEY)),
        (
            &["--model", "eu.openai.gpt-6.2-sol"],
            "/openai/v1/responses",
            Api::Responses,
            ("authorization", &*bearer()),
        ),
    ] {
        let (mut world, server) = hosted(host, route, api, header);
        world.set_env("AWS_BEARER_TOKEN_BEDROCK", KEY);
        assert_has(&world.run(&["exec", "go"]).fails(2), "Bedrock needs a region");
        world.set_env("AWS_REGION", "eu-west-1");
        works(&world, &server, flags);
        assert!(status(&world, flags)["model"]["price"]["input"].is_number());
        assert!(server.received().iter().all(|request| request.is_post()));
    }

    let (world, server) =
        hosted(host, "/anthropic/v1/messages", Api::Anthropic, ("x-api-key", KEY));
    configure(
        &world,
        &format!("https://{host}/anthropic/v1"),
        &format!("key_command = 'echo {KEY}'"),
    );
    works(&world, &server, &[]);
}

#[test]
fn vertex_takes_gclouds_token_for_claude_and_for_gemini() {
    let root = "/v1/projects/shop-1/locations/europe-west1";
    for (model, route, api) in [
        (
            "claude-sonnet-5-6",
            "publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict",
            Api::Anthropic,
        ),
        ("google/gemini-4-neon", "endpoints/openapi/chat/completions", Api::Chat),
    ] {
        let host = "europe-west1-aiplatform.googleapis.com";
        let (mut world, server) =
            hosted(host, &format!("{root}/{route}"), api, ("authorization", &bearer()));
        install(
            &mut world,
            "gcloud",
            &format!("[ \"$*\" = 'auth print-access-token' ] && echo {KEY}"),
        );
        let flags = ["--provider", "vertex", "--model", model];
        assert_has(
            &world.run(&[&flags[..], &["exec", "go"]].concat()).fails(2),
            "Vertex needs a project's id",
        );
        world.set_env("ANTHROPIC_VERTEX_PROJECT_ID", "shop-1");
        world.set_env("CLOUD_ML_REGION", "europe-west1");
        works(&world, &server, &flags);
    }
}
