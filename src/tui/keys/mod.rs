//! Keys and slash commands. `table` lists each action once, and dispatch, hints, completion and
//! `/help` all read it; start there. `map` lays the user's changes over it, and this file names
//! actions and keys for hints.

mod layouts;
mod map;
pub mod table;

pub use map::{action, keys_of, remap};
use table::bindings;
pub use table::{Action, Binding};

const NO_KEY: &str = "(no key)";

impl Action {
    /// What the config calls it: `page_up` for `PageUp`.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }
}

impl Binding {
    pub fn is_command(&self) -> bool {
        self.triggers[0].starts_with('/')
    }

    /// Its command, and the keys that it has now.
    pub fn label(&self) -> String {
        let command = self.is_command().then(|| self.triggers[0].to_owned());
        let all: Vec<String> = command.into_iter().chain(keys_of(self.action)).collect();
        if all.is_empty() { NO_KEY.to_owned() } else { all.join(", ") }
    }

    /// `/jobs` for `/jobs [output|input|stop N]`.
    pub fn word(&self) -> &'static str {
        self.triggers[0].split(' ').next().unwrap_or_default()
    }
}

/// The slash commands that start with `start`.
pub fn commands(start: &str) -> impl Iterator<Item = &'static Binding> {
    bindings().filter(move |binding| start.starts_with('/') && binding.word().starts_with(start))
}

/// Whether the screen has a command of just this name, which is given with its slash.
pub fn has_command(word: &str) -> bool {
    commands(word).any(|command| command.word() == word)
}

/// What a hint calls the action.
pub fn name(action: Action) -> String {
    let command = commands("/").find(|binding| binding.action == action).map(Binding::word);
    keys_of(action).into_iter().next().unwrap_or_else(|| command.unwrap_or(NO_KEY).to_owned())
}

/// What a hint calls the keys that move through a list.
pub fn up_and_down() -> String {
    format!("{} {}", name(Action::Up), name(Action::Down)).replace("up down", "↑↓")
}
