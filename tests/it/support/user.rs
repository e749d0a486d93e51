//! A user at the full screen.

use std::process::Command;

use serde_json::{Value, json};

use super::server::{Api, ModelServer, Step};
use super::terminal::Terminal;
use super::world::{World, assert_has};

/// A conversation on the full screen, with one call in each turn.
pub struct User {
    pub terminal: Terminal,
    pub server: ModelServer,
    turns: usize,
}

impl User {
    pub fn start(world: &mut World) -> Self {
        Self::start_by(world, |world| world.backstay(&[]))
    }

    pub fn start_by(world: &mut World, command: impl Fn(&World) -> Command) -> Self {
        let server = ModelServer::start(Api::Chat, Vec::new());
        server.attach(world);
        let terminal = Terminal::start(world, &command(world), 160, 100);
        terminal.wait_for("~/app");
        Self { terminal, server, turns: 0 }
    }

    pub fn begin(&mut self, call: Step) {
        self.turns += 1;
        self.server.replace(vec![call, Step::text(&format!("Turn {} is over.", self.turns))]);
        self.terminal.submit("go on");
    }

    /// A turn of these steps and a last word.
    #[track_caller]
    pub fn turn(&mut self, prompt: &str, mut steps: Vec<Step>) -> String {
        let end = format!("Over {}.", fastrand::u32(..));
        steps.push(Step::text(&end));
        self.server.replace(steps);
        self.terminal.submit(prompt).wait_for_end(&end)
    }

    /// What the model was told of the call.
    #[track_caller]
    pub fn result(&self) -> String {
        self.terminal.wait_for_end(&format!("Turn {} is over.", self.turns));
        self.server.results().pop().unwrap()
    }

    /// A command that must run with no question.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        self.begin(Step::shell(command));
        self.result()
    }

    /// Presses a key in the next dialog that shows `asked`, and waits until that is gone.
    #[track_caller]
    pub fn answer(&mut self, asked: &str, key: &str) -> String {
        let is_asked =
            |screen: &str| screen.split_once('╭').is_some_and(|(_, dialog)| dialog.contains(asked));
        self.terminal.wait_until(asked, is_asked);
        let screen = self.terminal.wait_for_dialog();
        self.terminal.send(key).wait_until("the answer to be taken", |screen| !is_asked(screen));
        screen
    }

    /// Allows a call, whose dialog must show `asked`.
    #[track_caller]
    pub fn allow_call(&mut self, call: Step, asked: &str) -> String {
        self.begin(call);
        assert_has(&self.terminal.wait_for_dialog(), asked);
        self.terminal.send("y");
        self.result()
    }

    #[track_caller]
    pub fn allow(&mut self, command: &str, needs: Value, asked: &str) -> String {
        self.allow_call(needing(command, needs), asked)
    }

    #[track_caller]
    pub fn allow_write(&mut self, command: &str, path: &str) -> String {
        self.allow(command, json!({"write": [path]}), ", for writing, this call only")
    }
}

pub fn needing(command: &str, needs: Value) -> Step {
    Step::call("shell", json!({"command": command, "needs": needs}))
}
