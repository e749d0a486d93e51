//! Why an exit goes to the user or to nobody, and what a refused one tells the command and the model.
//! Code branches on the variant, and only people read the sentence.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    PlanMode,
    CautiousMode,
    /// Text with an injection hit is in the model's context.
    Tainted,
    NotNamed,
    NoDeleteAsked,
    HoldsSecretValue,
    MaskCouldLeave,
    ReviewerOff,
    ReviewerPaused,
    DeniedEarlier,
    /// A reason that steers nothing, such as one from `assets/programs.toml`.
    Stated(&'static str),
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PlanMode => "plan mode changes nothing",
            Self::CautiousMode => "the mode is cautious",
            Self::Tainted => "the model has read what may be a prompt injection",
            Self::NotNamed => "your messages do not name it",
            Self::NoDeleteAsked => "your messages ask for no delete",
            Self::HoldsSecretValue => "the command holds a secret's value",
            Self::MaskCouldLeave => "programs can read a masked file, and could send it there",
            Self::ReviewerOff => "the reviewer is switched off",
            Self::ReviewerPaused => "the reviewer is paused, after too many refusals",
            Self::DeniedEarlier => "you denied it earlier in this turn",
            Self::Stated(text) => text,
        })
    }
}

impl From<&'static str> for Why {
    fn from(text: &'static str) -> Self {
        Self::Stated(text)
    }
}

/// The answer to an exit that was not allowed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Denial {
    /// Only the cause, such as `the user denied it`.
    #[error("{0}")]
    Because(String),
    /// Whole sentences, which name the exit too.
    #[error("{0}")]
    Naming(String),
    /// Whole sentences that also tell how to ask in another form.
    #[error("{0}")]
    WithWayOn(String),
    #[error("the turn was interrupted")]
    Interrupted,
    #[error("the wrapped program works without it, so the user was not asked")]
    Unneeded,
}

impl Denial {
    pub fn names_exit(&self) -> bool {
        matches!(self, Self::Naming(_) | Self::WithWayOn(_))
    }

    /// This denial, with `words` in front.
    pub fn after(self, words: &str) -> Self {
        let text = format!("{words}{self}");
        if self.names_exit() { Self::Naming(text) } else { Self::Because(text) }
    }
}

impl From<crate::problem::Problem> for Denial {
    fn from(problem: crate::problem::Problem) -> Self {
        Self::Because(problem.message)
    }
}
