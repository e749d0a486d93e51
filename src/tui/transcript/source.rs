//! The text behind an entry, for a search or a copy.

use super::entry::TranscriptItem;
use crate::protocol::FileDiff;
use crate::tui::layout::{diff, markdown};

impl TranscriptItem {
    /// All that it could show, as it came.
    pub fn sources(&self) -> Vec<&str> {
        match self {
            Self::Prompt(text)
            | Self::Answer(text)
            | Self::Reasoning(text)
            | Self::Notice(_, text)
            | Self::Listing(text)
            | Self::Guide(text)
            | Self::Undone(text) => vec![text],
            Self::Error { message, fix } => {
                [message].into_iter().chain(fix).map(|it| &**it).collect()
            }
            Self::Exit(exit) => vec![&exit.summary],
            Self::TurnEnd(end) => end.names().collect(),
            Self::Call(call) => {
                let mut texts = vec![&*call.title, &call.live.text];
                texts.extend(call.exits.iter().map(|exit| &*exit.summary));
                texts.extend(call.plan.iter().map(|step| &*step.step));
                if let Some(result) = &call.result {
                    texts.extend([&*result.output].into_iter().chain(sides(&result.diffs)));
                }
                texts
            }
        }
    }

    /// What can be copied of it, each with its name.
    pub fn parts(&self) -> Vec<(&'static str, String)> {
        let mut parts = match self {
            Self::Answer(text) | Self::Prompt(text) | Self::Reasoning(text) => {
                let blocks = markdown::code_blocks(text).into_iter().map(|it| ("code block", it));
                [("message", text.clone())].into_iter().chain(blocks).collect()
            }
            Self::Call(call) => {
                let diffs = call.result.as_ref().map_or(&[][..], |result| &result.diffs);
                vec![
                    (if call.is_command() { "command" } else { "call" }, call.title.clone()),
                    ("output", call.output().trim_end().to_owned()),
                    ("diff", diff::diff_text(diffs, false)),
                ]
            }
            other => vec![("text", other.sources().join("\n"))],
        };
        parts.retain(|part| !part.1.trim().is_empty());
        parts
    }
}

fn sides(diffs: &[FileDiff]) -> impl Iterator<Item = &str> {
    diffs.iter().flat_map(|diff| {
        let hunks = diff.hunks.iter().flat_map(|hunk| [&*hunk.old, &hunk.new]);
        [&*diff.path].into_iter().chain(hunks)
    })
}
