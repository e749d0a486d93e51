//! What the app is in the middle of: a `!command`, a list that is open, or a search.

use crate::problem::Problem;
use crate::tui::composer::{Field, Sent};
use crate::tui::theme::Theme;
use crate::tui::transcript::Sought;

pub(super) struct OwnCommand {
    /// The number of its entry in the transcript.
    pub block: usize,
    pub was_stopped: bool,
}

/// What the open picker is for, and so what taking a row does.
pub(super) enum Purpose {
    /// The core asks, with this id.
    Question(u64),
    History(Vec<Sent>),
    Copy(Vec<(&'static str, String)>),
    Theme {
        themes: Vec<(String, Result<Theme, Problem>)>,
        before: Box<Theme>,
    },
}

#[derive(Default)]
pub(super) struct Search {
    pub query: Field,
    pub sought: Option<Sought>,
    /// Which match it is at, of how many.
    pub tally: String,
    /// Why the last step found nothing.
    pub miss: &'static str,
}
