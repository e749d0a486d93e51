//! One headless turn whose calls the test makes one at a time, acting on the host in between.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::server::{Api, ModelServer, Step};
use super::world::World;

pub struct Talk {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    pub server: ModelServer,
    /// Every line so far.
    pub events: Vec<Value>,
}

#[derive(Debug)]
pub struct Called {
    pub status: String,
    pub output: String,
    /// The kind of each exit.
    pub exits: Vec<String>,
}

impl Talk {
    pub fn start(world: &mut World) -> Self {
        Self::with(world, &[])
    }

    pub fn with(world: &mut World, flags: &[&str]) -> Self {
        Self::about(world, "go", flags)
    }

    pub fn about(world: &mut World, prompt: &str, flags: &[&str]) -> Self {
        Self::run(world, &[flags, &["exec", "--json", prompt]].concat())
    }

    /// The next turn of the last conversation.
    pub fn resumed(world: &mut World) -> Self {
        Self::run(world, &["exec", "--json", "--continue", "go on"])
    }

    fn run(world: &mut World, arguments: &[&str]) -> Self {
        let server = ModelServer::start(Api::Chat, Vec::new()).patient();
        server.attach(world);
        let mut child = world.backstay(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines, server, events: Vec::new() }
    }

    #[track_caller]
    pub fn until(&mut self, kind: &str) -> Value {
        loop {
            let Some(line) = self.lines.next() else {
                panic!("no {kind} after {:#?}", self.events)
            };
            let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
            self.events.push(event.clone());
            if event["type"] == kind {
                return event;
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Called {
        self.server.push(Step::call(tool, arguments));
        self.result()
    }

    #[track_caller]
    pub fn result(&mut self) -> Called {
        let from = self.events.len();
        // A language server's late errors are a result too, of no call of the test's.
        let is_late = |result: &Value| result["id"].as_str().unwrap().starts_with("errors#");
        let result =
            std::iter::repeat_with(|| self.until("result")).find(|it| !is_late(it)).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let exits = self.events[from..].iter().filter(|event| event["type"] == "exit");
        Called {
            status: text(&result["status"]),
            output: text(&result["output"]),
            exits: exits.map(|exit| text(&exit["kind"])).collect(),
        }
    }

    #[track_caller]
    pub fn shell(&mut self, command: &str) -> Called {
        self.call("shell", json!({"command": command}))
    }

    /// A command in which no exit can be found, so that it meets the kernel.
    #[track_caller]
    pub fn unread(&mut self, command: &str) -> Called {
        self.shell(&opaque(command))
    }

    #[track_caller]
    pub fn job(&mut self, command: &str) -> Called {
        self.call("shell", json!({"command": command, "background": true}))
    }

    /// Sends a line to job 1, and gives its next output.
    #[track_caller]
    pub fn tell_job(&mut self, line: &str) -> String {
        self.call("job", json!({"action": "input", "id": 1, "text": line})).ok();
        self.call("job", json!({"action": "output", "id": 1, "wait_s": 120})).ok()
    }

    #[track_caller]
    pub fn read(&mut self, path: &str) -> Called {
        self.call("read_file", json!({"path": path}))
    }

    #[track_caller]
    pub fn write(&mut self, path: &str, content: &str) -> Called {
        self.call("write_file", json!({"path": path, "content": content}))
    }

    #[track_caller]
    pub fn edit(&mut self, path: &str, old: &str, new: &str) -> Called {
        self.call("edit_file", json!({"path": path, "old": old, "new": new}))
    }

    /// Ends the turn, and gives its `turn_finished`.
    #[track_caller]
    pub fn finish(&mut self) -> Value {
        self.server.push(Step::text("done"));
        let finished = self.until("turn_finished");
        assert_eq!(self.child.wait().unwrap().code(), Some(0), "{:#?}", self.events);
        finished
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn notices(&self) -> String {
        let notices = self.events.iter().filter(|event| event["type"] == "notice");
        notices.map(|notice| format!("{}\n", notice["text"].as_str().unwrap())).collect()
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Called {
    #[track_caller]
    pub fn ok(self) -> String {
        self.is("ok")
    }

    /// Asserts the status, and gives the output.
    #[track_caller]
    pub fn is(self, status: &str) -> String {
        assert_eq!(self.status, status, "{}", self.output);
        self.output
    }

    /// Asserts a refusal as an exit of this kind.
    #[track_caller]
    pub fn refused(self, kind: &str) -> String {
        assert_eq!(self.exits, [kind], "{}", self.output);
        self.is("refused")
    }
}

/// The same line, which the analysis cannot read.
pub fn opaque(line: &str) -> String {
    format!("eval '{}'", line.replace('\'', r"'\''"))
}

/// A duration for `sleep` that no other process has, by which to find its processes.
pub fn marker() -> String {
    format!("9999.{}", fastrand::u64(1 << 40..))
}

pub fn is_running(marker: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.into_iter().any(|process| {
        std::fs::read(process.path().join("cmdline"))
            .is_ok_and(|line| line == format!("sleep\0{marker}\0").as_bytes())
    })
}
