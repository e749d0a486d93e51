//! `backstay wrap`, with a stand-in for the other assistant. `make test-wrap` runs the real ones.

mod console;
mod state;

use crate::support::terminal::Terminal;
use crate::support::world::{Ran, World};

/// Runs its last argument, or else each line that it is sent, as a command.
const MATE: &str = r#"#!/bin/bash
[[ $1 == --sandbox=off ]] || exit 9
(($# == 1)) || exec bash -c "${!#}"
turn=0
while read -erp "mate $((++turn))> " line; do eval "$line"; done
"#;

const ENTRY: &str = r#"
[[wrap.programs]]
name = "mate"
state = ["~/.mate"]
floors = ["settings.json", "*.profile.json", "hooks/", "snapshots/log-in.json"]
barred = ["other.json"]
settings = ["settings.json"]
private = ["snapshots/"]
mixed = { path = "~/.mate.json", floor_keys = ["servers"], private_keys = ["trusted"] }
arguments = ["--sandbox=off"]
keys = [{ variables = ["MATE_API_KEY"], host = "model.invalid", moved_by = ["MATE_URL"] }]
"#;

/// `more` continues the program's entry in the config.
fn with_mate(more: &str) -> World {
    let world = World::new();
    world.write("~/bin/mate", MATE);
    world.outside("chmod +x ~/bin/mate").ok();
    world.configure(&format!("{ENTRY}{more}"));
    world
}

fn headless(world: &World, line: &str) -> Ran {
    world.run(&["wrap", "--", "../bin/mate", line])
}

/// A user at the program's prompt.
struct AtMate {
    terminal: Terminal,
    turn: u32,
}

impl AtMate {
    fn start(world: &World) -> Self {
        let terminal = Terminal::start(world, &world.backstay(&["wrap", "../bin/mate"]), 120, 50);
        terminal.wait_for("mate 1>");
        Self { terminal, turn: 1 }
    }

    /// Gives the screen once the program waits for the next prompt.
    #[track_caller]
    fn wait(&mut self) -> String {
        self.turn += 1;
        self.terminal.wait_for(&format!("mate {}>", self.turn))
    }

    #[track_caller]
    fn run(&mut self, line: &str) -> String {
        self.terminal.submit(line);
        self.wait()
    }

    /// Gives the dialog's text.
    #[track_caller]
    fn answer(&mut self, asked: &str, key: &str) -> String {
        self.terminal.wait_for(asked);
        let dialog = self.terminal.wait_for_dialog();
        self.terminal.send(key).wait_until("the answer to be taken", |it| !it.contains(asked));
        dialog
    }
}
