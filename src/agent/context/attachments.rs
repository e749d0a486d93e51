//! `@path` in the user's words. It becomes a call of `read_file`, so what it holds is a tool's output in every way.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent::batch::{self, Progress};
use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Block, Event, Level, Reply, ToolCall};
use crate::workspace::Site;

const MAX_ATTACHED: usize = 16;

/// Attaches what the user has mentioned since the last time. False if that is nothing.
pub async fn attach(session: &Session, progress: &mut Progress) -> Result<bool, Problem> {
    let (site, log) = (session.site(), &session.log);
    let said = std::mem::take(&mut progress.unattached).join("\n");
    if named_paths(&[&said], &site).iter().any(|path| !site.opened.contains(path)) {
        session.refresh().await?;
    }
    let mut wanted: Vec<(&str, Value)> = Vec::new();
    for mention in mentions(&said) {
        let place = |path: &str| site.folder.join(site.dirs.expand(path));
        let forms = [mention, mention.trim_end_matches(|c| ".,;:!?)]}'\"`".contains(c))];
        // The call stands among the model's own words, which are not covered later.
        let shown = |path: &str| log.history.borrow().veil.cover(path);
        let call = match forms.into_iter().find(|it| !it.is_empty() && place(it).exists()) {
            Some(path) if place(path).is_dir() => {
                ("list_files", json!({"pattern": "*", "path": shown(path)}))
            }
            Some(path) => ("read_file", json!({"path": shown(path)})),
            // A person's or a package's name, most likely.
            None => continue,
        };
        if wanted.contains(&call) {
            continue;
        }
        if wanted.len() == MAX_ATTACHED {
            let text = format!("only the first {MAX_ATTACHED} files of a message are attached");
            log.notice(Level::Warning, text).await;
            break;
        }
        wanted.push(call);
    }
    let call = |(name, arguments): (&str, Value)| ToolCall {
        id: ToolCall::fresh_id(),
        name: name.to_owned(),
        arguments: arguments.to_string(),
        provider: Value::Null,
    };
    let calls: Vec<ToolCall> = wanted.into_iter().map(call).collect();
    if calls.is_empty() {
        return Ok(false);
    }
    let blocks = calls.iter().cloned().map(Block::ToolCall).collect();
    log.record(Event::Reply { reply: Reply { blocks, ..Reply::default() } }).await;
    batch::run(session, &calls, None, progress).await?;
    Ok(true)
}

/// The files and folders outside the project that these messages name, with or without an `@`. Commands can read them.
pub fn named_paths(messages: &[&str], site: &Site) -> Vec<PathBuf> {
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
    site.paths_named(forms)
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

/// What follows each `@` that starts a word: the word, or all up to the closing quote.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| {
        let before = text[..at].chars().next_back();
        let rest = &text[at + 1..];
        let path = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?.0,
            None => rest.split(char::is_whitespace).next()?,
        };
        before.is_none_or(|it| it.is_whitespace() || "([".contains(it)).then_some(path)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word() {
        let text = "@a.rs, mail me@example.com (@é) and @\"b c.txt\" or @\"open";
        assert!(super::mentions(text).eq(["a.rs,", "é)", "b c.txt"]));
    }
}
