//! `@path` and `@SERVER:URI` in the user's words, the inline parts of a command, and the output that the user shares. Each becomes an ordinary call, so
//! what it brings is a tool's output in every way.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::mentions::{call_for, named_paths};
use crate::agent::batch;
use crate::agent::commands::sharing;
use crate::agent::mcp::prompts;
use crate::agent::progress::Progress;
use crate::agent::session::Session;
use crate::call::Pending;
use crate::problem::Problem;
use crate::protocol::{CallResult, Event, Level, Reply, ToolCall};
use crate::tools::given::Given;
use crate::tools::knowledge::{mention_forms, mentions};

const MAX_ATTACHED: usize = 16;

/// Attaches what the user has mentioned since the last time. False if that is nothing.
pub async fn attach(session: &Session, progress: &mut Progress) -> Result<bool, Problem> {
    let workspace = session.workspace();
    let log = &session.log;
    let said = std::mem::take(&mut progress.unattached).join("\n");
    if named_paths(&[&said], &workspace).iter().any(|path| !workspace.opened.contains(path)) {
        session.refresh().await?;
    }
    let shared = session.shared.take();
    let has_shared = !shared.is_empty();
    if has_shared {
        sharing::learn_secrets(session).await?;
    }
    for given in shared {
        attach_given(session, given).await;
    }
    let aliases = log.history.borrow().path_aliases.clone();
    let mut calls = session.extensions.inline_calls.take();
    let most = calls.len() + MAX_ATTACHED;
    for mention in mentions(&said) {
        let file = call_for(mention, &workspace.folder, &workspace, &aliases);
        let file = file.or_else(|| in_scratch(mention, &session.scratch));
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
        return Ok(has_shared);
    }
    log.record(Event::Reply { reply: Reply::of_calls(&calls) }).await;
    batch::run(session, &calls, None, progress).await?;
    Ok(true)
}

/// Makes a call in the model's name, whose result is this text.
pub async fn attach_given(session: &Session, given: Given) -> Option<CallResult> {
    let call = ToolCall::for_attachment(given.name, &json!({}));
    let pending = Pending::new(&call.id, given.name, json!({}), Ok(Arc::new(given)));
    session.log.record(Event::Reply { reply: Reply::of_calls(&[call]) }).await;
    Some(session.call(&pending, None).await?.result)
}

/// As the clipboard's images are mentioned.
fn in_scratch(mention: &str, scratch: &Path) -> Option<ToolCall> {
    let is_there = |form: &&str| {
        form.strip_prefix("$SCRATCH/").is_some_and(|name| scratch.join(name).is_file())
    };
    Some(ToolCall::for_attachment(
        "read_file",
        &json!({"path": mention_forms(mention).find(is_there)?}),
    ))
}
