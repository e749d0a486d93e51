//! Finds the paths that the user's own words name, with `@` or without.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::call::filter::path_aliases::PathAliases;
use crate::protocol::ToolCall;
use crate::tools::knowledge::{mention_forms, mentions};
use crate::workspace::Workspace;

/// The files and folders outside the project that these messages name, with or without an `@`. Commands can read them.
pub fn named_paths(messages: &[&str], workspace: &Workspace) -> Vec<PathBuf> {
    let sentences =
        messages.iter().rev().flat_map(|text| text.lines()).flat_map(|line| line.split(". "));
    // "Never read ~/Documents" names a path too. Where this errs, the reviewer decides.
    let sentences = sentences.filter(|sentence| !rules_out(sentence));
    let attached = messages.iter().rev().flat_map(|text| mentions(text));
    let words = sentences.flat_map(|text| {
        let quoted =
            ['"', '\'', '`'].into_iter().flat_map(|quote| text.split(quote).skip(1).step_by(2));
        text.split(|c: char| c.is_whitespace() || "@\"'`()[]<>=".contains(c)).chain(quoted)
    });
    let forms = attached.chain(words).flat_map(|word| {
        [
            word,
            word.trim_end_matches(|c| ".,;:!?".contains(c)),
            word.split(':').next().unwrap_or(word),
        ]
    });
    workspace.paths_named(forms)
}

fn rules_out(sentence: &str) -> bool {
    const PHRASES: [&str; 12] = [
        "never ",
        "do not ",
        "don't ",
        "don’t ",
        "dont ",
        "must not ",
        "avoid ",
        "except ",
        "stay out",
        "keep out",
        "off limits",
        "off-limits",
    ];
    let lower = sentence.to_lowercase();
    PHRASES.iter().any(|phrase| lower.contains(phrase))
}

/// The call that reads what `@mention` names, from `base`. `None` for a person's or a package's name.
pub fn call_for(
    mention: &str,
    base: &Path,
    workspace: &Workspace,
    aliases: &PathAliases,
) -> Option<ToolCall> {
    let place = |path: &str| base.join(workspace.dirs.expand(path));
    let written = mention_forms(mention).find(|it| place(it).exists())?;
    let path = match base == workspace.folder {
        true => written.to_owned(),
        false => workspace.inside(&place(written)).display().to_string(),
    };
    // The call stands among the model's own words, which are not covered later.
    Some(reading(&aliases.cover(&path), place(written).is_dir()))
}

/// The call that attaches a file, or a folder's names.
pub fn reading(path: &str, is_dir: bool) -> ToolCall {
    match is_dir {
        true => ToolCall::for_attachment("list_files", &json!({"pattern": "*", "path": path})),
        false => ToolCall::for_attachment("read_file", &json!({"path": path})),
    }
}
