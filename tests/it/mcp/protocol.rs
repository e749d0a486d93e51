//! The parts of the protocol: tools, instructions, resources, prompts, elicitation and progress.

use serde_json::{Value, json};

use super::{Listening, PATIENT, fickle, own, packages};
use crate::daily::last_request;
use crate::support::server::{Api, ModelServer, Step, tool_names};
use crate::support::talk::Talk;
use crate::support::terminal::{ENTER, ESC};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

/// With the official SDK, and only in the protocol that has no `initialize`.
const NEWEST: &str = "
    const sdk = process.argv[2] + '/@modelcontextprotocol/server/dist';
    const { McpServer, createMcpHandler, inputRequired } = require(sdk + '/index.cjs');
    const say = text => ({ content: [{ type: 'text', text }] });
    const make = () => {
        const server = new McpServer({ name: 'newest', version: '1' }, { instructions: 'Greet first.' });
        server.registerTool('grow', {}, () => (server.registerTool('grown', {}, () => say('new')), say('grew')));
        server.registerTool('deploy', {}, context => {
            const answer = context.mcpReq.inputResponses?.sure;
            const requestedSchema = { type: 'object', properties: {} };
            const sure = inputRequired.elicit({ message: 'Deploy now?', requestedSchema });
            return answer ? say(answer.action) : inputRequired({ inputRequests: { sure } });
        });
        return server;
    };
    if (!process.env.PORT) {
        require(sdk + '/stdio.cjs').serveStdio(make, { legacy: 'reject' });
    } else {
        const handler = createMcpHandler(make, { legacy: 'reject' });
        require('http').createServer(async (request, response) => {
            const { method, headers } = request, body = method == 'POST' ? request : undefined;
            const answer = await handler.fetch(new Request('http://127.0.0.1/mcp', { method, headers, body, duplex: 'half' }));
            response.writeHead(answer.status, Object.fromEntries(answer.headers));
            for await (const chunk of answer.body ?? []) response.write(chunk);
            response.end();
        }).listen(process.env.PORT);
    }";

/// Runs the test with `server-everything` over pipes, and then over HTTP.
fn over_both(test: fn(&mut World)) {
    let mut world = World::new();
    world.configure(&own(&world, "everything", ""));
    test(&mut world);
    let server = Listening::everything(&world, 0);
    world.configure(&server.config());
    test(&mut world);
}

#[test]
fn each_tool_and_resource_of_the_reference_server_works() {
    over_both(|world| {
        let mut talk = Talk::about(world, "see @everything:demo://resource/dynamic/text/7.", &[]);
        assert_has(&talk.result().ok(), "Resource 7: This is a plaintext resource");
        let data = "data:text/plain;base64,aGk=";
        let calls = [
            ("echo", json!({"message": "hi"}), "Echo: hi"),
            (
                "get-annotated-message",
                json!({"messageType": "success", "includeImage": true}),
                "completed successfully",
            ),
            ("get-env", json!({}), "PATH"),
            (
                "get-resource-links",
                json!({"count": 2}),
                "a link to the resource demo://resource/dynamic/",
            ),
            (
                "get-resource-reference",
                json!({"resourceType": "Blob", "resourceId": 2}),
                "Resource 2: This is a base64 blob",
            ),
            ("get-structured-content", json!({"location": "Chicago"}), "temperature"),
            ("get-sum", json!({"a": 40, "b": 2}), "42"),
            ("get-tiny-image", json!({}), "MCP logo"),
            (
                "gzip-file-as-resource",
                json!({"name": "hi.gz", "data": data}),
                "demo://resource/session/hi.gz",
            ),
            ("simulate-research-query", json!({"topic": "tides"}), "Research Report: tides"),
            ("toggle-simulated-logging", json!({}), "Started"),
            ("toggle-subscriber-updates", json!({}), "Started"),
            ("trigger-long-running-operation", json!({"duration": 0.1, "steps": 2}), "completed"),
            ("trigger-elicitation-request", json!({}), "nobody is attached"),
            (
                "trigger-url-elicitation",
                json!({"url": "https://example.test/"}),
                "nobody is attached",
            ),
        ];
        for (tool, arguments, expected) in &calls {
            let output = talk.call(&format!("mcp__everything__{tool}"), arguments.clone()).ok();
            assert_has(&output, expected);
            assert!(*tool != "get-structured-content" || output.matches(expected).count() == 1);
        }
        let first = &talk.server.requests()[0];
        let mut offered: Vec<&str> = tool_names(first)
            .iter()
            .filter_map(|it| it.strip_prefix("mcp__everything__"))
            .collect();
        offered.retain(|name| calls.iter().all(|call| call.0 != *name));
        assert_eq!(offered, [""; 0]);
        assert_has(&first["messages"].to_string(), "Everything Server");

        let listed = talk.call("read_mcp_resource", json!({"server": "everything"})).ok();
        assert_has(&listed, "demo://resource/dynamic/text/{resourceId}");
        assert_has(&listed, "demo://resource/session/hi.gz");
        for uri in listed
            .lines()
            .filter_map(|line| line.split(' ').next())
            .filter(|uri| !uri.contains('{'))
        {
            assert!(
                !talk
                    .call("read_mcp_resource", json!({"server": "everything", "uri": uri}))
                    .ok()
                    .is_empty()
            );
        }
        talk.call("read_mcp_resource", json!({"server": "everything", "uri": "demo://none"}))
            .is("failed");
        talk.finish();
    });
}

#[test]
fn a_prompt_is_a_slash_command_whose_text_is_a_tools_output() {
    over_both(|world| {
        for (typed, expected) in [
            ("/everything:simple-prompt", "a simple prompt"),
            ("/mcp__everything__args-prompt 'New York' New York", "weather in New York, New York?"),
            (
                "/everything:completable-prompt name=Al Sales",
                "promote Al to the head of the Sales team",
            ),
            ("/everything:resource-prompt Text 3", "Resource 3"),
        ] {
            let mut talk = Talk::about(world, typed, &[]);
            talk.finish();
            assert_has(&talk.server.results()[0], expected);
        }
        assert_has(
            &world.run(&["exec", "/everything:args-prompt"]).fails(1),
            "write /everything:args-prompt city [state]",
        );
        assert_has(&world.run(&["exec", "/everything:none"]).fails(1), "it has simple-prompt");
    });
}

#[test]
fn the_screen_offers_prompts_and_resources_shows_progress_and_asks_for_a_form() {
    over_both(|world| {
        let mut user = User::start(world);
        user.terminal.send("/everything:ar").wait_for("city [state] · A prompt with two");
        user.terminal
            .send("\x15@everything:archit")
            .wait_for("▸ everything:demo://resource/static/document/architecture.md");
        user.terminal.send("\x15");

        user.begin(Step::call("mcp__everything__trigger-elicitation-request", json!({})));
        user.answer("Answer the MCP server everything?", "y");
        user.terminal.wait_for("Your full, legal name");
        user.terminal.send(ENTER).wait_for("It needs an answer.");
        user.terminal.submit("made-up name");
        let form = "Send this to everything";
        user.pick(form, "Integer");
        user.terminal.wait_for("answer  42");
        user.terminal.submit("0").wait_for("must be <=100");
        user.terminal.send("\x15").submit("7");
        user.pick(form, "Boolean");
        user.terminal.wait_for("Agree to the terms");
        user.terminal.send(ENTER);
        user.terminal.wait_for(form);
        user.terminal.send(ENTER);
        let sent = user.result();
        for part in [r#""name": "made-up name""#, r#""integer": 7"#, r#""check": true"#] {
            assert_has(&sent, part);
        }

        user.begin(Step::call(
            "mcp__everything__trigger-url-elicitation",
            json!({"url": "https://example.test/a"}),
        ));
        assert_has(&user.answer("https://example.test/a", "n"), "Open this address");
        assert_has(&user.result(), "declined");

        let slow = json!({"duration": 1000, "steps": 10_000});
        user.begin(Step::call("mcp__everything__trigger-long-running-operation", slow));
        user.terminal.wait_for("1 of 10000");
        user.terminal.send(ESC);
    });
}

#[test]
fn a_server_that_speaks_only_the_newest_protocol_is_used_and_its_changes_are_followed() {
    let mut world = World::new();
    let script = world.write("newest.cjs", NEWEST).display().to_string();
    let packages = packages(&world).display().to_string();
    world.configure(&format!(
        "{PATIENT}[mcp.servers.everything]\ncommand = 'node'\nargs = ['{script}', '{packages}']"
    ));
    let mut user = User::start(&mut world);
    let deploy = || Step::call("mcp__everything__deploy", json!({}));
    assert_eq!(user.allow_call(deploy(), "Deploy now?"), "accept");
    assert_has(&last_request(&user.server), "Greet first.");
    let grown = Step::call("call_mcp_tool", json!({"name": "mcp__everything__grown"}));
    user.turn("more", vec![Step::call("mcp__everything__grow", json!({})), grown]);
    assert_eq!(user.server.results()[1..], ["grew", "new"]);
    assert_has(&last_request(&user.server), "These MCP tools are new or changed");

    let server = Listening::start(&world, &[&script, &packages], &[("PORT", 0)]);
    world.configure(&server.config());
    assert_eq!(user.allow_call(deploy(), "Deploy now?"), "accept");
}

#[test]
fn any_schema_and_name_suits_each_provider() {
    let mut world = World::new();
    let by = |key: &str| json!({"properties": {key: {"type": "string"}}, "required": [key]});
    let tools = json!([
        {"name": "find", "inputSchema": {"type": "object", "anyOf": [by("id"), by("title")]}},
        {"name": "files/read.all", "inputSchema": {"oneOf": [by("path")]}},
        {"name": "odd", "inputSchema": {"type": "object", "properties": {"a[]": {"type": "text"}}}},
    ]);
    world.write("tools.json", tools.to_string());
    fickle(&world, "tools.json", "");
    for api in Api::ALL {
        let odd =
            Step::call("call_mcp_tool", json!({"name": "mcp__odd__odd", "arguments": {"a[]": 1}}));
        let server = ModelServer::start(
            api,
            vec![Step::call("mcp__odd__find", json!({"id": "7"})), odd, Step::text("done")],
        );
        server.attach(&mut world);
        world.run(&["exec", "go"]).ok();
        let results = server.results();
        assert!(
            results[0].starts_with("called\n{") && results[0].contains(r#""id":"7""#),
            "{results:?}"
        );
        assert_has(&results[1], r#""a[]":1"#);
        let declared = server.requests()[0]["tools"].to_string();
        assert_has(&declared, r#""title":{"type":"string"}"#);
        assert_lacks(&declared, "a[]");
        assert_has(&server.last_request(), "odd: odd");
    }
}

#[test]
fn three_hundred_tools_add_under_4_kb_and_each_can_be_loaded_and_called() {
    let mut world = World::new();
    let size = |talk: &Talk| talk.server.requests()[0].to_string().len();
    let mut bare = Talk::start(&mut world);
    bare.finish();
    for stem in ["tool_", "list_all_the_repository_records_"] {
        let schema = json!({"type": "object", "properties": {"id": {"type": "string", "description": "Which one."}}});
        let tool = |at| json!({"name": format!("{stem}{at:03}"), "description": format!("Handles topic{at}x."), "inputSchema": schema});
        world.write("tools.json", Value::from_iter((0..300).map(tool)).to_string());
        fickle(&world, "tools.json", "");
        let mut talk = Talk::start(&mut world);
        let last = format!("mcp__odd__{stem}299");
        for query in ["topic299x", &last] {
            let loaded = talk.call("load_mcp_tools", json!({"query": query})).ok();
            assert!(
                loaded.contains(&last)
                    && loaded.contains("Which one.")
                    && loaded.lines().count() == 1,
                "{loaded}"
            );
        }
        assert_has(
            &talk.call("call_mcp_tool", json!({"name": last, "arguments": {"id": "a"}})).ok(),
            "called",
        );
        talk.finish();
        assert!(size(&talk) - size(&bare) <= 4000, "{} bytes more", size(&talk) - size(&bare));
        let first = talk.server.requests()[0].to_string();
        assert_has(&first, if stem == "tool_" { "tool_298 tool_299" } else { " more)" });
    }
}
