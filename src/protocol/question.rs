//! What the core asks the user. Each kind of dialog has a type of its own, so that a front end with
//! dialogs of its own need not read ours.

use super::changes::{FileDiff, Review};
use super::exit_kind::ExitKind;

#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    /// The answer names it.
    pub id: u64,
    pub ask: Ask,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ask {
    /// May this call go ahead? In cautious mode it may have no exit.
    Permission { call: String, exits: Vec<ExitView>, dialog: Confirm },
    /// Any other yes or no. `Command::Answer` or `Command::Choose` answers this, and `Permission`.
    Confirm(Confirm),
    /// `Command::Pick` answers it.
    Pick(PickList),
    /// The line that the user types is the note of a `Command::Answer`. The call's `Result` closes it.
    Terminal(TerminalPrompt),
}

#[derive(Debug, Clone, PartialEq)]
pub struct ExitView {
    pub kind: ExitKind,
    /// The path, host or command, as a user would write it.
    pub resource: String,
}

/// The content of a yes-or-no dialog.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Confirm {
    /// Such as `Allow a write outside the project?`.
    pub title: String,
    /// The whole command, path or folder. Never shortened.
    pub action: String,
    /// Labelled rows that our code found, such as `("opens", "~/notes/report.md, this call only")`.
    pub facts: Vec<(String, String)>,
    /// The model's own reason: a claim, to be shown apart from the facts.
    pub claim: Option<String>,
    pub warning: Option<String>,
    /// What a yes would change.
    pub diffs: Vec<FileDiff>,
    /// The same in full, for the user to look through first.
    pub review: Option<Box<Review>>,
    /// Other ways to say yes: a key, and what it means.
    pub choices: Vec<(char, String)>,
    /// What `y` and `n` mean, such as `allow` and `deny`.
    pub yes: String,
    pub no: String,
    /// Whether a note can go to the model with the answer.
    pub takes_note: bool,
    /// It asks for a line of text, which starts as this. Enter says yes, with the line as the note.
    pub input: Option<String>,
    /// Answers that the user can pick, by `Command::Pick`. With no `input`, what they type goes to their draft.
    pub options: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PickList {
    pub title: String,
    /// What becomes of the one that is picked, such as `drop`.
    pub verb: Option<String>,
    pub options: Vec<Pick>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pick {
    pub label: String,
    pub detail: String,
    /// More text by which a search finds it.
    pub hidden: String,
}

/// What a run outside is asking on its terminal.
#[derive(Debug, Clone, PartialEq)]
pub struct TerminalPrompt {
    pub call: String,
    pub command: String,
    pub text: String,
    /// False for a password.
    pub echoes: bool,
}

/// The user's answer to a question of any kind.
#[derive(Default)]
pub struct Answer {
    pub allow: bool,
    pub choice: Option<char>,
    pub note: Option<String>,
    pub option: Option<usize>,
}
