//! The slash commands that stand for a `Command`, and so mean the same in every front end. A front end
//! adds those that are about its own screen.

use super::changes::Extent;
use super::command::{Command, JobAction, PortAction};
use super::status::Mode;

pub struct Slash {
    /// Such as `/jobs [output|input|stop N]`.
    pub usage: &'static str,
    pub help: &'static str,
    /// Reads what follows the command's word. `None` if that does not fit the usage.
    pub read: fn(&str) -> Option<Command>,
}

pub const MODE: Slash = Slash {
    usage: "/mode [auto|cautious|plan]",
    help: "show or set the mode",
    read: |name| Mode::named(name).map(Command::SetMode),
};
pub const DIFF: Slash = Slash {
    usage: "/diff [--all|--turns N] [PATH]",
    help: "review the last turn's changes, or more",
    read: |rest| extent(rest).map(Command::Diff),
};
pub const ALLOW: Slash = Slash {
    usage: "/allow",
    help: "override the reviewer's last refusal",
    read: |rest| rest.is_empty().then_some(Command::Override),
};
pub const PERMISSIONS: Slash = Slash {
    usage: "/permissions",
    help: "list and drop what you allowed for this conversation",
    read: |rest| rest.is_empty().then_some(Command::Permissions),
};
pub const TRUST: Slash = Slash {
    usage: "/trust",
    help: "clear an injection hit: approvals are as before",
    read: |rest| rest.is_empty().then_some(Command::Trust),
};
pub const UNDO: Slash = Slash {
    usage: "/undo [--all|--turns N] [PATH]",
    help: "take back files, conversation or both",
    read: |rest| extent(rest).map(Command::Undo),
};
pub const REDO: Slash = Slash {
    usage: "/redo",
    help: "reverse the last undo",
    read: |rest| rest.is_empty().then_some(Command::Redo),
};
pub const REHEARSE: Slash = Slash {
    usage: "/rehearse PROMPT",
    help: "try a turn on a copy, then apply or drop it",
    read: |prompt| (!prompt.is_empty()).then(|| Command::Rehearse(prompt.to_owned())),
};
pub const REWIND: Slash = Slash {
    usage: "/rewind",
    help: "go back to before any turn",
    read: |rest| rest.is_empty().then_some(Command::Rewind),
};
pub const COMPACT: Slash = Slash {
    usage: "/compact [FOCUS]",
    help: "shorten the conversation to a summary",
    read: |focus| Some(Command::Compact(focus.to_owned())),
};
pub const EXPORT: Slash = Slash {
    usage: "/export [FILE]",
    help: "write the conversation as Markdown",
    read: |file| Some(Command::Export(file.to_owned())),
};
pub const MODEL: Slash = Slash {
    usage: "/model [NAME]",
    help: "list the models, or switch to one",
    read: |name| Some(Command::Model(name.to_owned())),
};
pub const EFFORT: Slash = Slash {
    usage: "/effort [LEVEL]",
    help: "set how hard the model thinks",
    read: |level| Some(Command::Effort(level.to_owned())),
};
pub const COST: Slash = Slash {
    usage: "/cost",
    help: "show where the money went",
    read: |rest| rest.is_empty().then_some(Command::Cost),
};
pub const CONTEXT: Slash = Slash {
    usage: "/context",
    help: "show what fills the model's window",
    read: |rest| rest.is_empty().then_some(Command::Context),
};
pub const STATUS: Slash = Slash {
    usage: "/status",
    help: "show the model, the sandbox and who judges exits",
    read: |rest| rest.is_empty().then_some(Command::Status),
};
pub const JOBS: Slash = Slash {
    usage: "/jobs [output|input|stop N]",
    help: "list background jobs, or act on one",
    read: |rest| job_action(rest).map(Command::Job),
};
pub const PORTS: Slash = Slash {
    usage: "/ports [publish|unpublish N]",
    help: "let your browser reach a job's port",
    read: |rest| port_action(rest).map(Command::Ports),
};
pub const MCP: Slash = Slash {
    usage: "/mcp",
    help: "show the state of the MCP servers",
    read: |rest| rest.is_empty().then_some(Command::Mcp),
};

#[rustfmt::skip]
pub const ALL: &[Slash] = &[
    MODE, DIFF, ALLOW, PERMISSIONS, TRUST, UNDO, REDO, REHEARSE, REWIND, COMPACT, EXPORT, MODEL,
    EFFORT, COST, CONTEXT, STATUS, JOBS, PORTS, MCP,
];

/// `word` has its slash.
pub fn find(word: &str) -> Option<&'static Slash> {
    ALL.iter().find(|slash| split(slash.usage).0 == word)
}

/// The first word, and the rest.
pub fn split(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Whether a prompt's first word has the form of a command. A path such as `/etc/hosts` or `/notes.txt`
/// has not, so a name with a dot runs only if it is known.
pub fn is_command_word(word: &str) -> bool {
    word.strip_prefix('/').is_some_and(|name| {
        name.chars().all(is_name_character) && !name.contains('.') && !name.ends_with(':')
    })
}

/// Whether a command's name can hold it.
pub fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "-_.:".contains(character)
}

/// Reads `[--all | --turns N] [PATH…]`, with a shell's quoting.
fn extent(arguments: &str) -> Option<Extent> {
    let mut extent = Extent::default();
    let mut words = shlex::split(arguments)?.into_iter();
    let count = |word: &str| word.parse().ok().filter(|count| *count > 0);
    while let Some(word) = words.next() {
        match word.split_once('=').unwrap_or((&word, "")) {
            ("--all", "") => extent.turns = None,
            ("--turns", "") => extent.turns = Some(count(&words.next()?)?),
            ("--turns", number) => extent.turns = Some(count(number)?),
            ("--", "") => extent.paths.extend(words.by_ref().map(Into::into)),
            _ if word.starts_with('-') => return None,
            // As the menu completes a path.
            _ => extent.paths.push(word.strip_prefix('@').unwrap_or(&word).into()),
        }
    }
    Some(extent)
}

fn job_action(arguments: &str) -> Option<JobAction> {
    let (verb, rest) = split(arguments);
    let (id, text) = split(rest);
    match (verb, id.parse(), text) {
        ("" | "list", _, _) if rest.is_empty() => Some(JobAction::List),
        ("output", Ok(id), "") => Some(JobAction::Output { id }),
        ("stop", Ok(id), "") => Some(JobAction::Stop { id }),
        ("input", Ok(id), text) => Some(JobAction::Input { id, text: format!("{text}\n") }),
        _ => None,
    }
}

fn port_action(arguments: &str) -> Option<PortAction> {
    match split(arguments.trim_end()) {
        ("" | "list", "") => Some(PortAction::List),
        ("publish", port) | (port, "") => port.parse().ok().map(PortAction::Publish),
        ("unpublish", port) => port.parse().ok().map(PortAction::Unpublish),
        _ => None,
    }
}
