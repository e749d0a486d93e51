//! Opening, loading and closing sessions, their options, and the client's MCP servers.

use serde_json::json;

use super::editor::{Editor, done, each, write};
use crate::mcp::Listening;
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::{is_running, marker};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn a_stored_session_is_listed_replayed_and_goes_on() {
    let mut world = World::new();
    let mut first = Editor::open(&mut world);
    let plan = Step::call("plan", json!({"steps": [{"step": "write"}]})).thinking("Hm.");
    first.turn("write a file", vec![plan, write("a.txt", "a\n"), done()]);
    let id = first.session.clone();
    assert_eq!(first.disconnect(), 0);

    let mut editor = Editor::connect(&mut world);
    let listed = editor.ok("session/list", json!({}));
    assert_eq!(each(&listed["sessions"], "sessionId"), id);
    assert_eq!(each(&listed["sessions"], "title"), "write a file");
    assert_eq!(editor.ok("session/list", json!({"cwd": world.root()}))["sessions"], json!([]));
    editor.fails("session/load", json!({"sessionId": "../unknown"}), -32002);
    editor.session = id;
    assert_has(&editor.fails("session/load", json!({"cwd": world.root()}), -32603), "~/app");

    // The second time it is open already.
    for _ in 0..2 {
        editor.ok("session/load", json!({}));
        assert_eq!(editor.text("user_message_chunk"), "write a file");
        assert_eq!(editor.text("agent_thought_chunk"), "Hm.");
        assert!(editor.said().starts_with("Done.\n\n> changed 1 file"), "{}", editor.said());
        assert_eq!(editor.calls()[1]["content"][0]["newText"], "a\n");
        assert_eq!(each(&editor.updates("plan")[0]["entries"], "content"), "write");
    }
    editor.ok("session/close", json!({}));
    editor.fails("session/set_mode", json!({"modeId": "plan"}), -32002);
    editor.ok("session/resume", json!({}));
    assert_eq!(editor.text("user_message_chunk") + &editor.said(), "");
    assert_eq!(editor.turn("and now?", vec![done()]), "Done.");
    assert_has(&editor.server.last_request(), "write a file");
}

#[test]
fn each_session_has_its_own_folder_and_jobs_and_a_signal_ends_them_all() {
    let mut world = World::new();
    let other = world.write("~/other/readme", "").parent().unwrap().to_owned();
    world.run(&["project", "add", "-C", other.to_str().unwrap()]).ok();
    let mut editor = Editor::connect(&mut world);
    let start_job = |editor: &mut Editor, folder| {
        editor.new_session(folder, json!([]));
        let marker = marker();
        let line = format!("touch here; sleep {marker}");
        editor.turn(
            "go",
            vec![Step::call("shell", json!({"command": line, "background": true})), done()],
        );
        eventually("the job runs", || is_running(&marker));
        assert!(folder.join("here").exists());
        marker
    };
    let staying = start_job(&mut editor, &world.project);
    let closed = start_job(&mut editor, &other);
    editor.ok("session/close", json!({}));
    assert!(!is_running(&closed) && is_running(&staying));
    editor.order(json!({"signal": "SIGTERM"}));
    assert_eq!(editor.exit(), 0);
    assert!(!is_running(&staying));
}

#[test]
fn two_sessions_work_in_one_project_at_once_and_each_undoes_only_its_own() {
    let mut world = World::new();
    let mut editor = Editor::open(&mut world);
    let first = editor.session.clone();
    let waiting = Step::shell("touch first; until test -e second; do sleep 0.02; done");
    let first_prompt = editor.begin("go", vec![waiting]);
    eventually("the first command runs", || world.path("first").exists());
    editor.new_session(&world.project, json!([]));
    editor.begin("go", vec![write("second", ""), done(), done()]);
    for _ in 0..2 {
        let response = editor.until(|report| report["id"].as_u64() >= Some(first_prompt));
        assert_eq!(response["result"]["stopReason"], "end_turn");
    }
    editor.session = first;
    editor.begin("/undo", vec![]);
    editor.answer("y");
    editor.end();
    assert!(!world.path("first").exists() && world.path("second").exists());
}

#[test]
fn the_mode_the_model_and_the_effort_are_options() {
    let mut world = World::new();
    let models = json!({"data": [{"id": "scripted"}, {"id": "second"}]});
    let server = ModelServer::start(Api::Chat, Vec::new())
        .beside(move |request| (request.target() == "/v1/models").then(|| (200, models.clone())));
    server.attach(&mut world);
    let listless = format!("name = 'listless'\nbase_url = '{}/listless'", server.url());
    world.configure(&format!("[[model.providers]]\n{listless}"));
    let mut editor = Editor::with(&world, server);
    let opened = editor.new_session(&world.project, json!([]));
    assert_eq!(each(&opened["modes"]["availableModes"], "id"), "auto cautious plan");
    assert_eq!(each(&opened["configOptions"], "category"), "mode model thought_level");
    assert_eq!(each(&opened["configOptions"][1]["options"], "value"), "scripted second");

    let mut set = |id: &str, value: &str| {
        let all = editor.ok("session/set_config_option", json!({"configId": id, "value": value}));
        each(&all["configOptions"], "currentValue")
    };
    assert_eq!(set("model", "second"), "auto second default");
    assert_eq!(set("effort", "high"), "auto second high");
    assert_eq!(set("mode", "cautious"), "cautious second high");
    editor.fails(
        "session/set_config_option",
        json!({"configId": "sandbox", "value": "local"}),
        -32602,
    );
    editor.fails("session/set_mode", json!({"modeId": "anything"}), -32602);
    let modelless = json!({"configId": "model", "value": "listless"});
    assert_has(&editor.fails("session/set_config_option", modelless, -32603), "listless");

    editor.ok("session/set_mode", json!({"modeId": "plan"}));
    editor.begin("plan it", vec![Step::text("The plan."), write("a.txt", "a\n"), done()]);
    let offer = editor.answer("2");
    assert_eq!(offer["options"][1]["name"], "in cautious mode");
    let edit = editor.answer("y");
    assert_eq!(edit["toolCall"]["content"][1]["newText"], "a\n");
    assert_eq!(editor.end(), "end_turn");
    assert_eq!(editor.updates("current_mode_update").pop().unwrap()["currentModeId"], "cautious");
    assert_eq!(world.read("a.txt"), "a\n");
    let request = editor.server.requests().pop().unwrap();
    assert_eq!([&request["model"], &request["reasoning_effort"]], ["second", "high"]);
}

#[test]
fn the_clients_servers_are_contained_and_not_saved() {
    let mut world = World::new();
    world.configure("mcp.wait_s = 120\n");
    let tools = world.visible_tools("target/tools/mcp".as_ref());
    let program = tools.join("node_modules/.bin/mcp-server-filesystem").canonicalize().unwrap();
    let readme = world.write("readme.txt", "made-up words");
    let mut editor = Editor::connect(&mut world);
    let files = json!({"name": "files", "command": program, "args": [world.project], "env": []});
    let old = json!({"type": "sse", "name": "old", "url": "http://127.0.0.1:1/", "headers": []});
    let listening = Listening::everything(&world, 0);
    let url = format!("http://127.0.0.1:{}/mcp", listening.port);
    let web = json!({"type": "http", "name": "web", "url": url, "headers": []});
    editor.new_session(&world.project, json!([files, old, web]));
    let steps = vec![
        Step::call("mcp__files__read_text_file", json!({"path": readme})),
        Step::call("mcp__files__write_file", json!({"path": readme, "content": "changed"})),
        Step::call("mcp__web__echo", json!({"message": "hello"})),
        done(),
    ];
    assert_has(&editor.turn("go", steps), "MCP server old is left out: the old SSE transport");
    assert_has(&editor.calls()[0]["content"].to_string(), "made-up words");
    assert_has(&editor.calls()[1]["content"].to_string(), "EROFS");
    assert_has(&editor.calls()[2]["content"].to_string(), "Echo: hello");
    assert_eq!(world.read("readme.txt"), "made-up words");

    editor.new_session(&world.project, json!([]));
    assert_has(&editor.turn("/mcp", vec![]), "no MCP server");
    assert_lacks(&world.read("~/.config/backstay/config.toml"), "files");
}
