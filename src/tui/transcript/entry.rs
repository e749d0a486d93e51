//! The things that a transcript holds, kept as source text, and how each looks.

use super::call::{CallBlock, exit_paras, fold};
use super::turn_end::TurnEnd;
use crate::protocol::{ExitRecord, Level};
use crate::tui::layout::{Flow, Para, Rich, markdown, output};
use crate::tui::theme::{PLAIN, theme};

const FOLDED_PROMPT: usize = 12;
const FOLDED_REASONING: usize = 3;

pub enum TranscriptItem {
    Prompt(String),
    Answer(String),
    Reasoning(String),
    Call(Box<CallBlock>),
    Exit(Box<ExitRecord>),
    Notice(Level, String),
    Error {
        message: String,
        fix: Option<String>,
    },
    /// A slash command's answer, with its spacing kept.
    Listing(String),
    /// Our own Markdown, which is not an answer to copy.
    Guide(String),
    TurnEnd(Box<TurnEnd>),
    Undone(String),
}

impl TranscriptItem {
    /// Roughly the bytes that it holds.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Prompt(text) | Self::Answer(text) | Self::Reasoning(text) => text.len(),
                Self::Notice(_, text) | Self::Listing(text) | Self::Guide(text) => text.len(),
                Self::Error { message, .. } => message.len(),
                Self::Call(call) => size_of::<CallBlock>() + call.size(),
                Self::Exit(exit) => size_of::<ExitRecord>() + exit.summary.len(),
                Self::TurnEnd(end) => {
                    size_of::<TurnEnd>() + end.names().map(str::len).sum::<usize>()
                }
                Self::Undone(text) => text.len(),
            }
    }

    /// Calls and dim lines stack closely; all else has a blank line above.
    pub fn follows_closely(&self, earlier: &Self) -> bool {
        let is_own = |entry: &Self| matches!(entry, Self::Call(call) if call.is_own());
        !is_own(self)
            && !is_own(earlier)
            && matches!(
                (earlier, self),
                (Self::Call(_) | Self::Exit(_), Self::Call(_) | Self::Exit(_))
                    | (Self::Notice(..), Self::Notice(..) | Self::TurnEnd(_))
            )
    }

    pub fn can_fold(&self) -> bool {
        matches!(self, Self::Prompt(_) | Self::Reasoning(_) | Self::Call(_) | Self::TurnEnd(_))
    }

    pub fn paras(&self, unfolded: bool) -> Vec<Para> {
        match self {
            Self::Prompt(text) => {
                let mut paras =
                    Para::text(Rich::new("› ", theme().accent.bold()), text, theme().prompt);
                if !unfolded && paras.len() > FOLDED_PROMPT + 1 {
                    let hidden = paras.split_off(FOLDED_PROMPT).len();
                    paras.push(fold(2, hidden, "more line"));
                }
                paras
            }
            Self::Answer(text) | Self::Guide(text) => markdown::paras(text, 2, PLAIN),
            Self::Reasoning(text) => {
                let mut paras = markdown::paras(text, 2, theme().reasoning);
                if !unfolded && paras.len() > FOLDED_REASONING + 1 {
                    let hidden = paras.len() - FOLDED_REASONING;
                    paras.splice(..hidden, [fold(2, hidden, "more line")]);
                }
                if let Some(para) = paras.first_mut().filter(|para| para.first.width() == 2) {
                    para.first = Rich::new("~ ", theme().dim);
                }
                paras
            }
            Self::Call(call) => call.paras(unfolded),
            Self::Exit(exit) => exit_paras(exit),
            Self::Notice(Level::Info, text) => Para::text(Rich::blank(2), text, theme().dim),
            Self::Notice(Level::Warning, text) => {
                Para::text(Rich::new("! ", theme().warning.bold()), text, PLAIN)
            }
            Self::Error { message, fix } => {
                let mut paras =
                    Para::text(Rich::new("✗ error: ", theme().bad.bold()), message, PLAIN);
                if let Some(fix) = fix {
                    paras.extend(Para::text(Rich::new("    fix: ", theme().strong), fix, PLAIN));
                }
                paras
            }
            Self::Listing(text) => {
                let lines = text.lines().map(output::settled);
                Para::marked(
                    Rich::blank(2),
                    lines.map(|line| Rich::new(&line, PLAIN)),
                    Flow::Verbatim,
                )
            }
            Self::TurnEnd(end) => end.paras(unfolded),
            Self::Undone(text) => Para::text(Rich::new("↶ ", theme().accent.bold()), text, PLAIN),
        }
    }
}
