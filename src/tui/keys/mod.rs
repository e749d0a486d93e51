//! The one table of keys and slash commands. Dispatch, hints, completion and `/help` all read it.

mod map;

pub use map::{action, keys_of, remap};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Send,
    Newline,
    Complete,
    Up,
    Down,
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
    Backspace,
    Delete,
    DeleteOrQuit,
    CutWordLeft,
    CutWordRight,
    CutToStart,
    CutToEnd,
    Yank,
    Editor,
    History,
    Search,
    Browse,
    PageUp,
    PageDown,
    LineUp,
    LineDown,
    Top,
    Bottom,
    Unfold,
    Redraw,
    Interrupt,
    Cancel,
    Suspend,
    NextMode,
    Help,
    Mode,
    Jobs,
    Ports,
    Mcp,
    Diff,
    Allow,
    Permissions,
    Status,
    Trust,
    New,
    Resume,
    Fork,
    Compact,
    Export,
    Model,
    Effort,
    Undo,
    Redo,
    Rewind,
    Rehearse,
    Copy,
    Find,
    Theme,
    Quit,
}

const NO_KEY: &str = "(no key)";

pub struct Binding {
    pub action: Action,
    /// The names of its usual keys, or one slash command with its usage.
    pub triggers: &'static [&'static str],
    pub help: &'static str,
}

const fn bind(action: Action, triggers: &'static [&'static str], help: &'static str) -> Binding {
    Binding { action, triggers, help }
}

#[rustfmt::skip]
pub const GROUPS: &[(&str, &[Binding])] = &[
    ("Commands", &[
        bind(Action::Help, &["/help"], "show keys and commands"),
        bind(Action::Mode, &["/mode [auto|cautious|plan]"], "show or set the mode"),
        bind(Action::Diff, &["/diff [--all|--turns N] [PATH]"], "review the last turn's changes, or more"),
        bind(Action::Allow, &["/allow"], "override the reviewer's last refusal"),
        bind(Action::Permissions, &["/permissions"], "list and drop what you allowed for this conversation"),
        bind(Action::Trust, &["/trust"], "clear an injection hit: approvals are as before"),
        bind(Action::Undo, &["/undo [--all|--turns N] [PATH]"], "take back files, conversation or both"),
        bind(Action::Redo, &["/redo"], "reverse the last undo"),
        bind(Action::Rehearse, &["/rehearse PROMPT"], "try a turn on a copy, then apply or drop it"),
        bind(Action::Rewind, &["/rewind"], "go back to before any turn"),
        bind(Action::New, &["/new"], "start another conversation"),
        bind(Action::Resume, &["/resume"], "go on with an earlier conversation"),
        bind(Action::Fork, &["/fork"], "branch off from before one of your messages"),
        bind(Action::Compact, &["/compact [FOCUS]"], "shorten the conversation to a summary"),
        bind(Action::Export, &["/export [FILE]"], "write the conversation as Markdown"),
        bind(Action::Model, &["/model [NAME]"], "list the models, or switch to one"),
        bind(Action::Effort, &["/effort [LEVEL]"], "set how hard the model thinks"),
        bind(Action::Status, &["/status"], "show the model, the sandbox and who judges exits"),
        bind(Action::Jobs, &["/jobs [output|input|stop N]"], "list background jobs, or act on one"),
        bind(Action::Ports, &["/ports [publish|unpublish N]"], "let your browser reach a job's port"),
        bind(Action::Mcp, &["/mcp"], "show the state of the MCP servers"),
        bind(Action::Copy, &["/copy [answer|code|command]"], "copy the last one from its source"),
        bind(Action::Find, &["/find [TEXT]"], "search the conversation"),
        bind(Action::Theme, &["/theme [NAME]"], "try the themes, and keep one"),
        bind(Action::Quit, &["/quit"], "leave"),
    ]),
    ("Conversation", &[
        bind(Action::Send, &["enter"], "send; during a turn, steer it"),
        bind(Action::Interrupt, &["esc"], "stop the turn and its command"),
        bind(Action::NextMode, &["shift-tab"], "next mode: auto, cautious, plan"),
        bind(Action::Cancel, &["ctrl-c"], "clear the draft, else stop; twice to leave"),
        bind(Action::DeleteOrQuit, &["ctrl-d"], "delete; with no draft, leave"),
        bind(Action::Suspend, &["ctrl-z"], "suspend to the shell"),
    ]),
    ("Reading", &[
        bind(Action::Unfold, &["ctrl-o"], "unfold a paste, else all output"),
        bind(Action::Browse, &["ctrl-t"], "choose a block, to fold, unfold or copy it"),
        bind(Action::Search, &["ctrl-s"], "search, in folded output too"),
        bind(Action::PageUp, &["pgup"], "scroll up a page; the wheel works too"),
        bind(Action::PageDown, &["pgdn"], "scroll down a page"),
        bind(Action::LineUp, &["shift-up"], "scroll up a line"),
        bind(Action::LineDown, &["shift-down"], "scroll down a line"),
        bind(Action::Top, &["ctrl-home"], "go to the start"),
        bind(Action::Bottom, &["ctrl-end"], "go to the end and follow it"),
        bind(Action::Redraw, &["ctrl-l"], "draw the screen again"),
    ]),
    ("Writing", &[
        bind(Action::Newline, &["ctrl-j", "alt-enter", "shift-enter"], "new line; so is \\ then enter"),
        bind(Action::Editor, &["ctrl-g"], "edit the draft in $VISUAL or $EDITOR"),
        bind(Action::History, &["ctrl-r"], "search your earlier prompts"),
        bind(Action::Complete, &["tab"], "complete; during a turn, queue for the next"),
        bind(Action::Up, &["up", "ctrl-p"], "row above, then earlier prompts"),
        bind(Action::Down, &["down", "ctrl-n"], "row below, then later prompts"),
        bind(Action::Left, &["left", "ctrl-b"], "back a character"),
        bind(Action::Right, &["right", "ctrl-f"], "forward a character"),
        bind(Action::WordLeft, &["alt-b", "ctrl-left", "alt-left"], "back a word"),
        bind(Action::WordRight, &["alt-f", "ctrl-right", "alt-right"], "forward a word"),
        bind(Action::LineStart, &["home", "ctrl-a"], "start of the line"),
        bind(Action::LineEnd, &["end", "ctrl-e"], "end of the line"),
        bind(Action::Backspace, &["backspace", "ctrl-h"], "delete back"),
        bind(Action::Delete, &["delete"], "delete forward"),
        bind(Action::CutWordLeft, &["ctrl-w", "alt-backspace"], "cut the word before"),
        bind(Action::CutWordRight, &["alt-d"], "cut the word after"),
        bind(Action::CutToStart, &["ctrl-u"], "cut to the start of the line"),
        bind(Action::CutToEnd, &["ctrl-k"], "cut to the end of the line"),
        bind(Action::Yank, &["ctrl-y"], "put back what was last cut"),
    ]),
];

fn bindings() -> impl Iterator<Item = &'static Binding> {
    GROUPS.iter().flat_map(|group| group.1)
}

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

/// Whether a command's name can hold it.
pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_".contains(character)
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
