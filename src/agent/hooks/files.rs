//! The hooks that get the changed files: after an edit, and at the end of a turn.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use crate::agent::context::side_results::{ID, has_failed};
use crate::agent::progress::Progress;
use crate::agent::session::Session;
use crate::call::Pending;
use crate::config::Hook;
use crate::policy::patterns::Paths;
use crate::problem::Problem;
use crate::protocol::{CallResult, Level, Mode, ToolCall};
use crate::tools::shell;

/// At this failure in a turn, a hook rests for the rest of it. A change in several steps fails a linter on the way.
const AFTER_EDIT_FAILURES: usize = 10;
const TURN_END_FAILURES: usize = 3;

/// After all the calls of one answer, so that a formatter cannot spoil the later ones.
pub async fn after_edit(
    session: &Session,
    edited: &BTreeSet<PathBuf>,
    task: Option<&str>,
    progress: &mut Progress,
) -> Result<Vec<CallResult>, Problem> {
    let mut ran = Vec::new();
    for hook in session.workspace().settings.hooks.after_edit.iter().filter(|_| !edited.is_empty())
    {
        ran.extend(run(session, hook, AFTER_EDIT_FAILURES, edited, task, progress).await?);
    }
    Ok(ran)
}

/// Tells whether one failed, and the model is to go on. Then those after it wait for the turn's real end.
pub async fn at_turn_end(session: &Session, progress: &mut Progress) -> Result<bool, Problem> {
    for hook in &session.workspace().settings.hooks.turn_end {
        let changed = progress.reach.changed.clone();
        let ran = run(session, hook, TURN_END_FAILURES, &changed, None, progress).await?;
        let failures = progress.hook_failures.get(&(TURN_END_FAILURES, hook.command.clone()));
        if ran.is_some_and(|result| has_failed(&result)) && failures < Some(&TURN_END_FAILURES) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn run(
    session: &Session,
    hook: &Hook,
    limit: usize,
    changed: &BTreeSet<PathBuf>,
    task: Option<&str>,
    progress: &mut Progress,
) -> Result<Option<CallResult>, Problem> {
    let workspace = session.workspace();
    let wanted = Paths::new(&hook.paths, &workspace.project.path, &workspace.dirs.home)
        .map_err(|error| Problem::usage(format!("a hook's paths are wrong: {error}")))?;
    let files = changed.iter().filter(|file| hook.paths.is_empty() || wanted.covers(file, false));
    let files: Vec<PathBuf> = files.cloned().collect();
    let key = (limit, hook.command.clone());
    let changes_nothing = session.is_rehearsing() || session.mode() == Mode::Plan;
    if (files.is_empty() && !hook.paths.is_empty())
        || progress.hook_failures.get(&key) >= Some(&limit)
        || (hook.outside && changes_nothing)
    {
        return Ok(None);
    }
    // The files of a rehearsal, or of a task's copy, are not on the disk.
    let has_copy = session.tasks.find(task).is_some_and(|it| it.copy.borrow().is_some());
    let is_there = |file: &&PathBuf| session.is_rehearsing() || has_copy || file.exists();
    let place = |file: &PathBuf| if hook.outside { file.clone() } else { workspace.inside(file) };
    let files: Vec<PathBuf> = files.iter().filter(is_there).map(place).collect();
    let id = format!("{ID}{}", ToolCall::fresh_id());
    let request = Arc::new(shell::Hook::new(hook, &files));
    let mut pending =
        Pending::new(&id, "hook", json!({"command": hook.command}), Ok(request)).within(task);
    // The model did not write a hook's line, and so does not know it.
    pending.if_it_fails = Some(pending.call.title.clone());
    let Some(ended) = session.call(&pending, None).await else { return Ok(None) };
    progress.reach.extend(ended.reach);
    let failures = progress.hook_failures.entry(key).or_default();
    *failures += usize::from(has_failed(&ended.result));
    if *failures == limit {
        let text = format!(
            "a hook has failed {limit} times, and rests until the next turn: {}",
            hook.command
        );
        session.log.notice(Level::Warning, text).await;
    }
    Ok(Some(ended.result))
}
