//! A test's editor: `client.mjs` with `backstay acp` behind it, and a scripted model behind that.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::server::{Api, ModelServer, Step};
use crate::support::world::{World, binary};

pub struct Editor {
    node: Child,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    project: PathBuf,
    pub server: ModelServer,
    /// The session that prompts go to.
    pub session: String,
    /// All that the SDK has reported since the last request.
    pub seen: Vec<Value>,
}

impl Editor {
    /// With a new session.
    pub fn open(world: &mut World) -> Self {
        let mut editor = Self::connect(world);
        editor.new_session(&world.project, json!([]));
        editor
    }

    pub fn connect(world: &mut World) -> Self {
        let server = ModelServer::start(Api::Chat, Vec::new());
        server.attach(world);
        Self::with(world, server)
    }

    pub fn with(world: &World, server: ModelServer) -> Self {
        let script = world.write("~/client/client.mjs", include_str!("client.mjs"));
        let packages = script.with_file_name("node_modules");
        if !packages.exists() {
            std::os::unix::fs::symlink(super::packages(), packages).unwrap();
        }
        let mut node = world.program("node");
        // An editor starts its agent anywhere.
        node.arg(script).arg(binary()).arg("acp").current_dir(world.root());
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut editor = Self {
            lines: BufReader::new(node.stdout.take().unwrap()).lines(),
            node,
            last_id: 0,
            project: world.project.clone(),
            server,
            session: String::new(),
            seen: Vec::new(),
        };
        // It offers its files and its terminal, and `next` fails if either is used.
        let offers = json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true});
        editor.ok("initialize", json!({"protocolVersion": 1, "clientCapabilities": offers}));
        editor
    }

    pub fn new_session(&mut self, folder: &Path, servers: Value) -> Value {
        let opened = self.ok("session/new", json!({"cwd": folder, "mcpServers": servers}));
        self.session = opened["sessionId"].as_str().unwrap().to_owned();
        opened
    }

    pub fn order(&mut self, order: Value) {
        writeln!(self.node.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    /// The parameters get the session's id and folder, unless they have their own.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        let mut whole = json!({"sessionId": self.session, "cwd": self.project, "mcpServers": []});
        whole.as_object_mut().unwrap().extend(params.as_object().unwrap().clone());
        self.last_id += 1;
        self.seen.clear();
        self.order(json!({"request": method, "params": whole, "id": self.last_id}));
        self.last_id
    }

    #[track_caller]
    pub fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            let Some(line) = self.lines.next() else { panic!("it ended after {:#?}", self.seen) };
            let report: Value = serde_json::from_str(&line.unwrap()).unwrap();
            self.seen.push(report.clone());
            if is_it(&report) {
                return report;
            }
            let is_expected = ["question", "unexpected"].iter().all(|key| report[key].is_null());
            assert!(is_expected, "{report:#}");
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.until(|report| report["id"] == id)
    }

    #[track_caller]
    pub fn ok(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.response(id);
        assert!(response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    /// Asserts the error's code, and gives its message.
    #[track_caller]
    pub fn fails(&mut self, method: &str, params: Value, code: i32) -> String {
        let id = self.send(method, params);
        let response = self.response(id);
        assert_eq!(response["error"]["code"], code, "{response}");
        response["error"]["message"].as_str().unwrap().to_owned()
    }

    /// Sends a prompt, to which the model answers with these steps.
    pub fn begin(&mut self, text: &str, steps: Vec<Step>) -> u64 {
        self.server.replace(steps);
        self.send("session/prompt", prompt(text))
    }

    /// Waits for the last prompt's end, and gives its stop reason.
    #[track_caller]
    pub fn end(&mut self) -> String {
        let response = self.response(self.last_id);
        response["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("{response}")).to_owned()
    }

    /// A whole prompt with no question. Gives its messages.
    #[track_caller]
    pub fn turn(&mut self, text: &str, steps: Vec<Step>) -> String {
        self.begin(text, steps);
        assert_eq!(self.end(), "end_turn");
        self.said()
    }

    #[track_caller]
    pub fn question(&mut self) -> Value {
        let report = self.until(|it| it["question"].is_object() || it["id"].is_number());
        assert!(report["question"].is_object(), "no question came: {:#?}", self.seen);
        report["question"].clone()
    }

    pub fn choose(&mut self, option: &str) {
        self.order(json!({"answer": {"outcome": "selected", "optionId": option}}));
    }

    /// Answers the next question, and gives it.
    #[track_caller]
    pub fn answer(&mut self, option: &str) -> Value {
        let question = self.question();
        self.choose(option);
        question
    }

    pub fn cancel(&mut self) {
        self.order(json!({"notify": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Closes Backstay's input, and gives its exit status.
    pub fn disconnect(&mut self) -> Value {
        drop(self.node.stdin.take());
        self.exit()
    }

    pub fn exit(&mut self) -> Value {
        self.until(|report| report["exit"].is_object())["exit"]["status"].clone()
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.seen.iter().map(|report| &report["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    pub fn said(&self) -> String {
        self.text("agent_message_chunk")
    }

    /// Each call with all its updates laid over it, as an editor shows it.
    pub fn calls(&self) -> Vec<Value> {
        let mut calls: Vec<Value> = self.updates("tool_call").into_iter().cloned().collect();
        for update in self.updates("tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]);
            let call = call.unwrap_or_else(|| panic!("it was never announced: {update}"));
            call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.node.stdin.take());
        self.lines.by_ref().count();
        self.node.wait().ok();
    }
}

pub fn prompt(text: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": text}]})
}

/// One field of each item, as in `y c a n`.
pub fn each(items: &Value, field: &str) -> String {
    let values = items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or("-"));
    values.collect::<Vec<_>>().join(" ")
}

pub fn done() -> Step {
    Step::text("Done.")
}

pub fn write(path: &str, content: &str) -> Step {
    Step::call("write_file", json!({"path": path, "content": content}))
}
