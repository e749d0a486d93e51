//! The things that a transcript holds, kept as source text, and how each looks.

use std::path::Path;

use super::call::{CallBlock, fold};
use crate::agent::protocol::{ExitRecord, Level};
use crate::tui::layout::{Flow, Para, Rich, count, markdown, output};
use crate::tui::theme::{PLAIN, THEME};

const FOLDED_PROMPT: usize = 12;
const FOLDED_REASONING: usize = 3;
const FOLDED_PATHS: usize = 6;

pub enum Entry {
    Prompt(String),
    Answer(String),
    Reasoning(String),
    Call(Box<CallBlock>),
    Exit(ExitRecord),
    Notice(Level, String),
    Error {
        message: String,
        fix: Option<String>,
    },
    /// A slash command's answer, with its spacing kept.
    Listing(String),
    /// Our own Markdown, which is not an answer to copy.
    Guide(String),
    Changed(Vec<String>),
}

impl Entry {
    /// Roughly the bytes that it holds.
    pub fn size(&self) -> usize {
        256 + match self {
            Self::Prompt(text) | Self::Answer(text) | Self::Reasoning(text) => text.len(),
            Self::Notice(_, text) | Self::Listing(text) | Self::Guide(text) => text.len(),
            Self::Error { message, .. } => message.len(),
            Self::Call(call) => call.size(),
            Self::Exit(exit) => exit.summary.len(),
            Self::Changed(paths) => paths.iter().map(String::len).sum(),
        }
    }

    /// Calls and dim lines stack closely; all else has a blank line above.
    pub fn follows_closely(&self, earlier: &Self) -> bool {
        matches!(
            (earlier, self),
            (Self::Call(_) | Self::Exit(_), Self::Call(_) | Self::Exit(_))
                | (Self::Notice(..), Self::Notice(..) | Self::Changed(_))
        )
    }

    pub fn paras(&self, unfolded: bool) -> Vec<Para> {
        match self {
            Self::Prompt(text) => {
                let mut paras =
                    Para::text(Rich::new("› ", THEME.accent.bold()), text, THEME.prompt);
                if !unfolded && paras.len() > FOLDED_PROMPT + 1 {
                    let hidden = paras.split_off(FOLDED_PROMPT).len();
                    paras.push(fold(2, hidden, "more line"));
                }
                paras
            }
            Self::Answer(text) | Self::Guide(text) => markdown::paras(text, 2, PLAIN),
            Self::Reasoning(text) => {
                let mut paras = markdown::paras(text, 2, THEME.reasoning);
                if !unfolded && paras.len() > FOLDED_REASONING + 1 {
                    let hidden = paras.len() - FOLDED_REASONING;
                    paras.splice(..hidden, [fold(2, hidden, "more line")]);
                }
                if let Some(para) = paras.first_mut().filter(|para| para.first.width() == 2) {
                    para.first = Rich::new("~ ", THEME.dim);
                }
                paras
            }
            Self::Call(call) => call.paras(unfolded),
            Self::Exit(exit) => exit_paras(exit),
            Self::Notice(Level::Info, text) => Para::text(Rich::blank(2), text, THEME.dim),
            Self::Notice(Level::Warning, text) => {
                Para::text(Rich::new("! ", THEME.warning.bold()), text, PLAIN)
            }
            Self::Error { message, fix } => {
                let mut paras =
                    Para::text(Rich::new("✗ error: ", THEME.bad.bold()), message, PLAIN);
                if let Some(fix) = fix {
                    paras.extend(Para::text(Rich::new("    fix: ", THEME.strong), fix, PLAIN));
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
            Self::Changed(paths) => changed(paths, unfolded),
        }
    }
}

pub fn exit_paras(exit: &ExitRecord) -> Vec<Para> {
    vec![Para::new(Rich::blank(2), Rich::exact(&exit.summary, THEME.dim), Flow::Prose)]
}

fn changed(paths: &[String], unfolded: bool) -> Vec<Para> {
    let shown = if unfolded { paths.len() } else { paths.len().min(FOLDED_PATHS) };
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let short = |path: &String| {
        let inside = home.as_ref().and_then(|home| Path::new(path).strip_prefix(home).ok());
        inside.map_or_else(|| path.clone(), |rest| format!("~/{}", rest.display()))
    };
    let names: Vec<_> = paths[..shown].iter().map(short).collect();
    let line = Rich::new(&format!("changed {}: ", count(paths.len(), "file")), PLAIN)
        .then(&Rich::exact(&names.join(", "), THEME.dim));
    let mut paras = Vec::new();
    Para::new(Rich::blank(2), line, Flow::Prose).add_to(&mut paras);
    paras.extend((shown < paths.len()).then(|| fold(2, paths.len() - shown, "more file")));
    paras
}
