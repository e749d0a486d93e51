//! What no SDK would send, and what stdout holds.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::server::{Api, ModelServer, Step};
use crate::support::user::needing;
use crate::support::world::{World, assert_has};

struct Raw {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Raw {
    fn start(world: &World) -> Self {
        let mut command = world.backstay(&["acp"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn send(&mut self, line: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    /// The next response or request. Every line on the way must be the protocol's.
    #[track_caller]
    fn exchange(&mut self, line: &[u8]) -> Value {
        self.send(line);
        loop {
            let message: Value =
                serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    #[track_caller]
    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params});
        self.exchange(request.to_string().as_bytes())
    }

    fn finish(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

#[test]
fn a_malformed_message_gets_an_error_and_ends_nothing() {
    let world = World::new();
    let mut raw = Raw::start(&world);
    let new = json!({"cwd": world.project, "mcpServers": []});
    assert_eq!(raw.request("session/new", new.clone())["error"]["code"], -32600);
    let huge = vec![b' '; 33 << 20];
    let deep = "[".repeat(100_000);
    let lines: [(&[u8], i32); 7] = [
        (b"{\"jsonrpc\":", -32700),
        (b"\"\xff\xfe\"", -32700),
        (&huge, -32700),
        (deep.as_bytes(), -32700),
        (b"42", -32600),
        (b"[]", -32600),
        (b"{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": 5}", -32600),
    ];
    for (line, code) in lines {
        assert_eq!(raw.exchange(line)["error"]["code"], code);
    }
    // These cannot have an answer.
    raw.send(b"");
    raw.send(br#"{"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": 5}}"#);
    raw.send(br#"{"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "x"}}"#);
    raw.send(br#"{"jsonrpc": "2.0", "method": "made/up"}"#);
    raw.send(br#"{"jsonrpc": "2.0", "id": 99, "result": {}}"#);
    let initialized = raw.request("initialize", json!({"protocolVersion": 99}));
    assert_eq!(initialized["result"]["protocolVersion"], 1, "{initialized}");

    for (method, params, code) in [
        ("made/up", json!({"sessionId": "x"}), -32601),
        ("_made/up", json!({}), -32601),
        ("session/new", json!({"cwd": 5}), -32602),
        ("session/new", json!({"cwd": "app", "mcpServers": []}), -32602),
        ("session/new", json!({"cwd": world.path("gone"), "mcpServers": []}), -32603),
        ("session/list", json!({"cursor": "x"}), -32602),
        ("session/prompt", json!({"sessionId": "x", "prompt": []}), -32002),
    ] {
        let response = raw.request(method, params);
        assert_eq!(
            [&response["id"], &response["error"]["code"]],
            [7, code],
            "{method}: {response}"
        );
    }
    let no_model = raw.request("session/new", new);
    assert_eq!(no_model["error"]["code"], -32000);
    assert_has(no_model["error"]["message"].as_str().unwrap(), "backstay login");
    raw.finish();
}

#[test]
fn only_the_protocol_has_the_streams_and_an_error_is_no_consent() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, Vec::new());
    server.attach(&mut world);
    let mut raw = Raw::start(&world);
    raw.request("initialize", json!({"protocolVersion": 1}));
    let stream =
        |number| std::fs::read_link(format!("/proc/{}/fd/{number}", raw.child.id())).unwrap();
    assert_eq!([stream(0), stream(1)], ["/dev/null".into(), stream(2)]);

    let opened = raw.request("session/new", json!({"cwd": world.project, "mcpServers": []}));
    let session = &opened["result"]["sessionId"];
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "go"}]});
    world.write(
        "ask.sh",
        "echo ran | tee log; printf 'Name? ' > /dev/tty; read < /dev/tty && rm log",
    );
    let line = "bash ask.sh";
    let yes = json!({"outcome": {"outcome": "selected", "optionId": "y"}});
    for (key, value) in [("error", json!({"code": -32603, "message": "broken"})), ("result", yes)] {
        assert!(!world.path("log").exists());
        server.replace(vec![needing(line, json!({"outside": true})), Step::text("Done.")]);
        let question = raw.request("session/prompt", prompt.clone());
        assert_eq!(question["method"], "session/request_permission", "{:?}", server.results());
        let answer = json!({"jsonrpc": "2.0", "id": question["id"], key: value});
        assert_eq!(raw.exchange(answer.to_string().as_bytes())["result"]["stopReason"], "end_turn");
    }
    assert_eq!(world.read("log"), "ran\n");

    server.replace(vec![Step::text_then_hang("Well")]);
    let request = json!({"jsonrpc": "2.0", "id": 8, "method": "session/prompt", "params": prompt});
    raw.send(request.to_string().as_bytes());
    let cancel = br#"{"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 8}}"#;
    assert_eq!(raw.exchange(cancel)["result"]["stopReason"], "cancelled");
    raw.finish();
}
