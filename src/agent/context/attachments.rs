//! `@path` and `@SERVER:URI` in the user's words, and the inline parts of a command. Each becomes an ordinary call, so
//! what it brings is a tool's output in every way.

use super::mentions::{call_for, named_paths};
use crate::agent::batch;
use crate::agent::mcp::prompts;
use crate::agent::progress::Progress;
use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Event, Level, Reply, ToolCall};
use crate::tools::knowledge::mentions;

const MAX_ATTACHED: usize = 16;

/// Attaches what the user has mentioned since the last time. False if that is nothing.
pub async fn attach(session: &Session, progress: &mut Progress) -> Result<bool, Problem> {
    let workspace = session.workspace();
    let log = &session.log;
    let said = std::mem::take(&mut progress.unattached).join("\n");
    if named_paths(&[&said], &workspace).iter().any(|path| !workspace.opened.contains(path)) {
        session.refresh().await?;
    }
    let aliases = log.history.borrow().path_aliases.clone();
    let mut calls = session.extensions.inline_calls.take();
    let most = calls.len() + MAX_ATTACHED;
    for mention in mentions(&said) {
        let file = call_for(mention, &workspace.folder, &workspace, &aliases);
        let Some(call) = file.or_else(|| prompts::call_for(session, mention)) else {
            continue;
        };
        if calls.iter().any(|known: &ToolCall| {
            (&known.name, &known.arguments) == (&call.name, &call.arguments)
        }) {
            continue;
        }
        if calls.len() == most {
            let text = format!("only the first {MAX_ATTACHED} files of a message are attached");
            log.notice(Level::Warning, text).await;
            break;
        }
        calls.push(call);
    }
    if calls.is_empty() {
        return Ok(false);
    }
    log.record(Event::Reply { reply: Reply::of_calls(&calls) }).await;
    batch::run(session, &calls, None, progress).await?;
    Ok(true)
}
