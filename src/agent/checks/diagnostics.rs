//! The errors that a language server found too late for their call's result.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::agent::context::side_results::LATE_ERRORS;
use crate::agent::session::Session;
use crate::call::Pending;
use crate::protocol::{CallResult, Event, ToolCall};
use crate::tools::given::Given;

/// How long the end of a turn waits for a server, when no check has looked at the last changes.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// Makes a call of them, if there are any. `task` is the id of the call within which it is made.
pub async fn report(session: &Session, task: Option<&str>) -> Option<CallResult> {
    // They are about the real files, which the conversation hears of once its tasks have ended.
    if session.tasks.find(task).is_some_and(|it| it.is_beside_others() && !it.hold.initialized()) {
        return None;
    }
    let findings = session.runner.tools.lsp.take_findings(&session.workspace());
    if findings.lines.is_empty() {
        return None;
    }
    let given = Given {
        name: "diagnostics",
        title: "new errors in the earlier changes".to_owned(),
        text: findings.text(),
        diagnostics: findings.lines,
        ..Given::default()
    };
    let id = format!("{LATE_ERRORS}{}", ToolCall::fresh_id());
    let pending = Pending::new(&id, given.name, json!({}), Ok(Arc::new(given))).within(task);
    Some(session.call(&pending, None).await?.result)
}

/// For a model that is about to finish.
pub async fn wait_for_last(session: &Session) {
    if session.runner.tools.lsp.is_busy() {
        session.log.show(Event::Activity("waiting for a language server".into())).await;
        let stop = session.stop();
        let _ = session.with_tools(move |tools| tools.lsp.wait_for_answers(LAST_WAIT, &stop)).await;
    }
}

/// What came after the last turn's end may have been undone or mended since.
pub fn forget(session: &Session) {
    session.runner.tools.lsp.take_findings(&session.workspace());
}
