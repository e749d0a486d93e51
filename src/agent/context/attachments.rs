//! `@path` in the user's words. It becomes a call of `read_file`, so what it holds is a tool's output in every way.

use serde_json::{Value, json};

use super::mentions::{mentions, named_paths};
use crate::agent::batch;
use crate::agent::progress::Progress;
use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Block, Event, Level, Reply, ToolCall};

const MAX_ATTACHED: usize = 16;

/// Attaches what the user has mentioned since the last time. False if that is nothing.
pub async fn attach(session: &Session, progress: &mut Progress) -> Result<bool, Problem> {
    let workspace = session.workspace();
    let log = &session.log;
    let said = std::mem::take(&mut progress.unattached).join("\n");
    if named_paths(&[&said], &workspace).iter().any(|path| !workspace.opened.contains(path)) {
        session.refresh().await?;
    }
    let mut wanted: Vec<(&str, Value)> = Vec::new();
    for mention in mentions(&said) {
        let place = |path: &str| workspace.folder.join(workspace.dirs.expand(path));
        let forms = [mention, mention.trim_end_matches(|c| ".,;:!?)]}'\"`".contains(c))];
        // The call stands among the model's own words, which are not covered later.
        let shown = |path: &str| log.history.borrow().path_aliases.cover(path);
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
    let calls: Vec<ToolCall> =
        wanted.iter().map(|(name, arguments)| ToolCall::for_attachment(name, arguments)).collect();
    if calls.is_empty() {
        return Ok(false);
    }
    let blocks = calls.iter().cloned().map(Block::ToolCall).collect();
    log.record(Event::Reply { reply: Reply { blocks, ..Reply::default() } }).await;
    batch::run(session, &calls, None, progress).await?;
    Ok(true)
}
