//! The end of a turn: its receipt, and the one reminder for a model that has not checked its work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::record::TurnRecord;
use crate::agent::session::Session;
use crate::diagnostics::OrLog;
use crate::planner::Scope;
use crate::policy::checks::files::{self, Tests};
use crate::protocol::{Check, Event, Level, Receipt, Weakened};
use crate::text::listed;
use crate::tools::Toolbox;
use crate::undo::Moment;
use crate::workspace::Workspace;

/// A turn that has changed more files has not written them by hand.
const MAX_COMPARED: usize = 500;

/// Scans the project. A rehearsal has no snapshots.
fn look(tools: &Toolbox) -> Option<Moment> {
    let view = tools.sandbox.view(Scope::default()).or_log().filter(|it| it.overlays.is_none())?;
    tools.undo.now(&view, tools.has_jobs())
}

/// For each run, the files that have changed since. `looked` is a scan that has just been made.
fn changes_since(
    record: &TurnRecord,
    looked: Option<Moment>,
    tools: &Toolbox,
    workspace: &Workspace,
) -> Vec<Option<BTreeSet<PathBuf>>> {
    if record.runs.is_empty() {
        return Vec::new();
    }
    let now = looked.or_else(|| look(tools));
    record
        .runs
        .iter()
        .map(|run| run.changed_since(now, &tools.undo, &workspace.project.path))
        .collect()
}

fn changed_code<'a>(record: &'a TurnRecord, workspace: &Workspace) -> BTreeSet<&'a Path> {
    record
        .changed_files()
        .filter(|it| files::is_code(it) && it.starts_with(&workspace.project.path))
        .collect()
}

/// Gives the scan that this took, if it took one.
async fn add_changes_of_jobs(session: &Session) -> Option<Moment> {
    if !session.runner.tools.jobs.has_had_any() || session.is_rehearsing() {
        return None;
    }
    let found = session.with_tools(|tools| Some((look(tools)?, tools.undo.changes_so_far()?)));
    let (now, changes) = found.await.or_warn()??;
    session.record.borrow_mut().set_changes(changes);
    Some(now)
}

/// The code that the turn has changed since the last of its checks ran.
pub async fn unchecked_code(session: &Session) -> Vec<String> {
    let looked = add_changes_of_jobs(session).await;
    let record = session.record.borrow().clone();
    let workspace = session.workspace();
    if changed_code(&record, &workspace).is_empty() {
        return Vec::new();
    }
    let unchecked = session.with_tools(move |tools| {
        let mut code = changed_code(&record, &workspace);
        for since in changes_since(&record, looked, tools, &workspace).into_iter().flatten() {
            code.retain(|path| since.contains(*path));
        }
        code.into_iter().map(|path| workspace.show(path)).collect()
    });
    unchecked.await.or_warn().unwrap_or_default()
}

/// Tells the model, and the user why it goes on. False if it could not act on that.
pub async fn remind(session: &Session, unchecked: &[String]) -> bool {
    let workspace = session.workspace();
    let can_run =
        workspace.settings.tools.has("shell") && (session.is_contained() || session.attached);
    if unchecked.is_empty() || !workspace.settings.checks.remind || !can_run {
        return false;
    }
    // A file's name is not ours, and could pose as the end of the remark.
    let names = listed(unchecked).replace(['<', '\n'], " ");
    let text = format!(
        "<backstay>No test, build or linter has run since you changed {names}. Run the project's own check now, unless it has none or the user wants none. Then give your whole answer again, with what the check showed.</backstay>"
    );
    session.log.record(Event::Remark { text }).await;
    session
        .log
        .notice(Level::Info, "the changed code is unchecked, so the model is asked to check it")
        .await;
    true
}

/// `None` for a turn that neither changed code nor ran a check.
pub async fn take(session: &Session) -> Option<Receipt> {
    let looked = add_changes_of_jobs(session).await;
    let record = session.record.take();
    let workspace = session.workspace();
    if record.runs.is_empty() && changed_code(&record, &workspace).is_empty() {
        return None;
    }
    let receipt = session.with_tools(move |tools| {
        let runs = record.runs.iter().zip(changes_since(&record, looked, tools, &workspace));
        let checks = runs.map(|(run, since)| Check {
            command: run.check.command.clone(),
            kind: run.check.kind,
            folder: within(&run.check.folder, &workspace).display().to_string(),
            passed: run.check.passed,
            stale: since.as_ref().is_none_or(|files| !files.is_empty()),
            changed_since: since.map_or(0, |files| files.len()),
        });
        Receipt { checks: checks.collect(), weakened: weakened(&record, tools, &workspace) }
    });
    receipt.await.or_warn()
}

pub fn within<'a>(path: &'a Path, workspace: &Workspace) -> &'a Path {
    path.strip_prefix(&workspace.project.path).unwrap_or(path)
}

fn weakened(record: &TurnRecord, tools: &Toolbox, workspace: &Workspace) -> Vec<Weakened> {
    let may_hold_tests = |path: &Path| {
        files::is_code(path)
            && (files::is_test(within(path, workspace))
                || path.extension().is_some_and(|it| it == "rs"))
    };
    let rewrites = record.rewrites().filter(|it| may_hold_tests(&it.path)).take(MAX_COMPARED);
    // A file that is too large to read has not lost its text.
    let text =
        |version: Option<_>| version.map_or(Some(String::new()), |_| tools.undo.text_of(version));
    let texts: Vec<_> =
        rewrites.filter_map(|it| Some((&it.path, text(it.before)?, text(it.after)?))).collect();
    let tests = texts.iter().map(|(path, before, after)| {
        let [before, after] =
            [before, after].map(|text| files::split(within(path, workspace), text).1);
        Tests { before, after }
    });
    let counts = texts.iter().zip(files::weakening(&tests.collect::<Vec<_>>()));
    let weaker = counts.filter(|(_, counts)| *counts != (0, 0));
    weaker
        .map(|((path, ..), (lost_assertions, new_skips))| Weakened {
            path: workspace.show(path),
            lost_assertions,
            new_skips,
        })
        .collect()
}
