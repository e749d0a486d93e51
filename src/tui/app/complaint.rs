//! Why a key or a slash command did nothing. The sentence appears in the status row, and the user
//! keeps the draft.

use crate::tui::keys::{self, Action};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Complaint {
    #[error("answer the question first")]
    QuestionIsOpen,
    #[error("no command {0} · /help lists them · a space before it sends it")]
    UnknownCommand(String),
    /// With the command as `/help` lists it.
    #[error("usage: {0}")]
    Usage(&'static str),
    #[error("{0} waits for the turn's end · {stop} stops it", stop = keys::name(Action::Interrupt))]
    TurnIsRunning(&'static str),
    #[error("your last command still runs · {} stops it", keys::name(Action::Interrupt))]
    OwnCommandIsRunning,
    #[error("no command of the model's is running")]
    NoCommandIsRunning,
    #[error("no !command has output to share")]
    NothingToShare,
    #[error("there is no earlier prompt yet")]
    NoEarlierPrompt,
    #[error("there is nothing to browse yet")]
    NothingToBrowse,
    #[error("there is no {0} to copy yet")]
    NothingToCopy(&'static str),
}
