//! `/review`: a fresh context, which has seen nothing of the conversation, reviews its change.

use crate::agent::commands::changes;
use crate::agent::progress::Progress;
use crate::agent::session::Session;
use crate::agent::task;
use crate::call::Pending;
use crate::planner::Scope;
use crate::problem::Problem;
use crate::protocol::ToolCall;
use crate::tools::gates::Readable;
use crate::tools::given::Given;
use crate::tools::{self, Toolbox};
use crate::undo::Rewrite;

/// The status names the new files, which have no diff.
const UNCOMMITTED: &str = "git status --short && git diff HEAD";

/// Gives the review. It is of the conversation's changes, or else of all that is uncommitted.
pub async fn run(
    session: &Session,
    brief: &str,
    progress: &mut Progress,
) -> Result<String, Problem> {
    let rewrites = changes::rewrites(session, None).await?;
    let diff = session.with_tools(move |tools| unified(&rewrites, tools)).await??;
    let workspace = session.workspace();
    let id = ToolCall::fresh_id();
    let attachment = if !diff.is_empty() {
        let given = Given {
            name: "change",
            title: "read the conversation's change".into(),
            text: diff,
            ..Given::default()
        };
        Pending::new(&id, given.name, serde_json::json!({}), Ok(std::sync::Arc::new(given)))
    } else if workspace.branch().is_some() && workspace.settings.tools.has("shell") {
        let arguments = serde_json::json!({"command": UNCOMMITTED});
        Pending::new(&id, "shell", arguments.clone(), tools::parse("shell", &arguments))
    } else {
        return Err(Problem::failed(
            "this conversation has changed nothing, and git cannot be asked what is uncommitted",
        ));
    };
    session.is_reviewing.set(true);
    let report = task::review(session, brief, attachment, progress).await;
    session.is_reviewing.set(false);
    report
}

fn unified(rewrites: &[Rewrite], tools: &Toolbox) -> Result<String, Problem> {
    let view = tools.sandbox.view(Scope::default())?;
    let readable = Readable::new("read_file", &view);
    let of_file = |rewrite: &Rewrite| {
        let name = view.workspace.show(&rewrite.path);
        let text = |version: Option<_>| {
            version.map_or(Some(String::new()), |_| {
                tools.undo.text_of(version).filter(|it| !it.contains('\0'))
            })
        };
        let label = |version: Option<_>| version.map_or("/dev/null", |_| &name);
        let Some((old, new)) = text(rewrite.before).zip(text(rewrite.after)) else {
            return format!("{name} has changed, and is binary or large\n");
        };
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_millis(300))
            .diff_lines(&old, &new);
        diff.unified_diff().header(label(rewrite.before), label(rewrite.after)).to_string()
    };
    Ok(rewrites.iter().filter(|it| readable.has(&it.path)).map(of_file).collect())
}
