//! What the core asks the user. Each kind of dialog has a type of its own.

use super::changes::{FileDiff, Review};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Question {
    pub id: u64,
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
    /// If there are any, the question is only which of them, and `Command::Pick` answers it.
    pub options: Vec<Pick>,
    /// What `y` and `n` mean, such as `allow` and `deny`. With options, `yes` may say what picking one does.
    pub yes: String,
    pub no: String,
    /// Whether a note can go to the model with the answer.
    pub takes_note: bool,
    /// A run outside is asking this on its terminal. The line that the user types is the answer's
    /// note. The call's `Result` closes the question.
    pub prompt: Option<TerminalPrompt>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pick {
    pub label: String,
    pub detail: String,
    /// More text by which a search finds it.
    pub hidden: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TerminalPrompt {
    pub text: String,
    pub echoes: bool,
}
